import { noteLostJobs, storeBackgroundResults } from '../engines/native/background.ts';
import { Budget } from '../engines/budget.ts';
import { compact } from '../engines/native/compaction.ts';
import { parseEffort } from '../model/reasoning.ts';
import { Inbox } from '../engines/native/inbox.ts';
import { runLoop } from '../engines/native/loop.ts';
import { Requirements } from './requirements.ts';
import type { StructuredResult } from '../engines/native/structured-result.ts';
import { type RunContext, type Detach, sessionFacts, type AgentContext } from '../engines/native/context.ts';
import { offerTools } from '../engines/native/offered-tools.ts';
import { unwrap } from '../protocol/failure.ts';
import type { Model } from '../model/model.ts';
import { type ModelChoice, resolveModel } from '../model/resolve.ts';
import { withoutKeys } from '../environment/credentials.ts';
import type { Session } from '../session/session.ts';
import type { SessionStore } from '../session/store.ts';
import { ToolRegistry } from './tool-registry.ts';
import type { Root } from './invoke.ts';
import { announce, checkToolNames, modelChoice, remember } from './preflight.ts';
import { refuseSkipped } from './request.ts';
import { openSession } from './sessions.ts';
import { findAgent, type Setup } from './setup.ts';

/** What may differ from one prompt to the next. Each outranks the conversation's options. */
export interface Choices {
  agent?: string | undefined;
  model?: ModelChoice | undefined;
  result?: StructuredResult | undefined;
  /** Whatever the agent is, it may change nothing this time. */
  readOnly?: boolean | undefined;
}

/** A root session with all that outlives one prompt: its tools, its inbox and what the user has allowed. */
export class Conversation {
  readonly setup: Setup;
  readonly session: Session;
  /** Put the user's message here, then call `answer`. One put while it runs joins at the next turn. */
  readonly inbox: Inbox = new Inbox();
  /** With this set, background work outlives the prompt that started it. */
  detach: Detach | undefined;
  readonly #store: SessionStore;
  readonly #equipment: ToolRegistry;
  readonly #budgets = new WeakMap<Root, Budget>();

  constructor(setup: Setup) {
    this.setup = setup;
    [this.session, this.#store] = openSession(setup);
    this.#equipment = new ToolRegistry(setup);
    noteLostJobs(this.session, this.inbox);
  }

  /** Runs the agent on what is in the inbox, in a session span beneath `root`. It throws the session's failure. */
  async answer(root: Root, choices: Choices = {}): Promise<void> {
    const seat = await this.#seat(root, choices);
    const toolbox = offerTools(seat);
    checkToolNames(this.setup, seat, toolbox);
    remember(seat, this.setup);
    root.facts.phase = 'session';
    const facts = sessionFacts(seat);
    const outcome = await root.child(facts, async (scope) => {
      announce(scope, seat, toolbox);
      await runLoop(scope, seat, toolbox);
      seat.crew.requirements.check(scope);
    });
    root.facts.text = facts.text;
    root.facts.output = choices.result?.accepted?.value;
    unwrap(outcome);
  }

  /** Summarises the history now. It resolves to false if there was none. */
  async compact(root: Root, choices: Choices = {}): Promise<boolean> {
    const seat = await this.#seat(root, choices);
    root.facts.phase = 'session';
    const outcome = await root.child(sessionFacts(seat), async (scope) => {
      const compacted = await compact(scope, seat, 'manual');
      if (compacted) unwrap(compacted);
      return compacted !== undefined;
    });
    return unwrap(outcome);
  }

  /** The next prompt stops the MCP servers that are running, and starts those that the config then names. */
  restartServers(): void {
    this.#equipment.stale = true;
  }

  /** Ends every process and releases the session. */
  async close(): Promise<void> {
    await this.#equipment.close();
    storeBackgroundResults(this.session, this.inbox);
    this.session.close();
  }

  async #seat(root: Root, choices: Choices): Promise<AgentContext> {
    const { options, config, env, secrets, dir, limits, workspace, policy } = this.setup;
    const stored = this.session.settings;
    refuseSkipped(workspace, 'agent', choices.agent ?? options.agent ?? stored.agent);
    const storedAgent = workspace.agents.has(stored.agent ?? '') ? stored.agent : undefined;
    const agent = findAgent(this.setup, choices.agent ?? options.agent ?? storedAgent);
    const chosen = options.agent;
    const effort = parseEffort(options.variant ?? agent.variant);
    // One invocation may answer twice, as when a plan is carried out, and its limits cover both.
    const budget = this.#budgets.get(root) ?? new Budget(limits);
    this.#budgets.set(root, budget);
    const modelNamed = async (choice: ModelChoice): Promise<Model> => {
      this.setup.checkModel?.(choice);
      return budget.admit(await resolveModel(choice, config, env));
    };
    const model = await modelNamed(choices.model ?? modelChoice(this.setup, agent, stored.model));
    const fallbacks = await Promise.all((options.fallbackModel ?? []).map(modelNamed));

    root.facts.phase = 'bootstrap';
    const toolEnv = withoutKeys(env, secrets);
    const crew: RunContext = {
      dir,
      env: toolEnv,
      workspace,
      workbench: this.#equipment.workbench,
      store: this.#store,
      tools: await this.#equipment.tools(root, toolEnv),
      onlyTools: options.tools ?? config.tool_allowlist,
      limits,
      budget,
      requirements: new Requirements(options.requireTool ?? [], options.failOnDenial ?? false, choices.result),
      appendSystemPrompt: options.appendSystemPrompt ?? [],
      autoCompact: config.compaction?.auto ?? true,
      thinking: options.thinking ?? false,
      deltas: options.deltas ?? false,
      ask: options.onPermission,
      detach: this.detach,
      turnedReadOnly: () => options.agent !== chosen && findAgent(this.setup, options.agent).readOnly === true,
      modelNamed,
    };
    root.signal.throwIfAborted();
    const { session, inbox } = this;
    return {
      crew,
      session,
      agent,
      policy: policy.forAgent(choices.readOnly ? { ...agent, readOnly: true } : agent),
      models: [model, ...fallbacks],
      effort,
      inbox,
      depth: 0,
    };
  }
}
