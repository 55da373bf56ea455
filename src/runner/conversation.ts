import type { Checks } from '../checks/checks.ts';
import type { Hooks } from '../checks/hooks/hooks.ts';
import { Budget } from '../engines/budget.ts';
import { noteLostJobs, storeBackgroundResults } from '../engines/native/background.ts';
import { compact } from '../engines/native/compaction.ts';
import { type AgentContext, type AskPermission, type Detach, sessionFacts } from '../engines/native/context.ts';
import { NativeEngine } from '../engines/native/engine.ts';
import { Inbox } from '../engines/native/inbox.ts';
import { canBeAllowed } from '../engines/native/offered-tools.ts';
import type { StructuredResult } from '../engines/native/structured-result.ts';
import { type Model, parseEffort } from '../model/model.ts';
import { resolveModel } from '../model/resolve.ts';
import type { ModelChoice } from '../options/spec.ts';
import type { AddedRules } from '../permissions/rules.ts';
import type { RunResult } from '../protocol/events.ts';
import { Failure, unwrap } from '../protocol/failure.ts';
import type { Session } from '../session/session.ts';
import type { SessionStore } from '../session/store.ts';
import type { Tool } from '../tools/tool.ts';
import { unlessAborted } from '../util/abort.ts';
import { orUndefined } from '../util/errors.ts';
import { checkToolNames, refuseSandboxDenials } from './check-tool-names.ts';
import type { Root } from './invoke.ts';
import type { LateMessages } from './late-messages.ts';
import { findAgent, findNamedModel, keepStoredAgent, type Selection } from './selection.ts';
import { runEngine } from './session-span.ts';
import { openSession } from './sessions.ts';
import { recordSandbox, type Setup } from './setup.ts';
import { ToolRegistry } from './tool-registry.ts';

const MAX_TITLE_LENGTH = 80;

/** What holds for one prompt alone. Its agent and model outrank the conversation's selection. */
export interface PromptOptions extends Selection {
  result?: StructuredResult | undefined;
  /** Prepares the workspace, once the model is known to be usable and before any process starts. It gives the checks. */
  prepare?: (() => Promise<Checks | undefined>) | undefined;
  /** Gives a turn to the messages that come after the answer. */
  lateMessages?: LateMessages | undefined;
  /** Whatever the agent is, it may change nothing this time. */
  readOnly?: boolean | undefined;
  /** What a command allows and turns off. */
  rules?: AddedRules | undefined;
  /** Answers the rules that say `ask`, in place of the set-up's function. */
  ask?: AskPermission | undefined;
  /** With this set, background work outlives the prompt that started it. */
  detach?: Detach | undefined;
}

/** A root session of the native engine, with all that outlives one prompt: its tools, its inbox and the user's choices. */
export class Conversation {
  readonly setup: Setup;
  readonly session: Session;
  readonly tools: ToolRegistry;
  /** Put the user's message here, then call `answer`. One put while it runs joins at the next turn. */
  readonly inbox: Inbox = new Inbox();
  /** It starts as the spec says, and an editor may change it. */
  readonly selection: Selection;
  /** Set at the first prompt, if the run has any. */
  hooks: Hooks | undefined;
  readonly #store: SessionStore;
  readonly #budgets = new WeakMap<Root, Budget>();

  /** A new session that is a `draft` is stored only along with its first message. */
  constructor(setup: Setup, { draft = false }: { draft?: boolean } = {}) {
    this.setup = setup;
    this.selection = { agent: setup.spec.agent, model: setup.spec.model };
    [this.session, this.#store] = openSession(setup, draft);
    this.tools = new ToolRegistry(setup);
    noteLostJobs(this.session, this.inbox);
  }

  /** Runs the agent on what is in the inbox, in a session span beneath `root`. It throws the session's failure. */
  async answer(root: Root, options: PromptOptions = {}): Promise<void> {
    const { checks, ...context } = await this.#createContext(root, options);
    const engine = new NativeEngine(context);
    checkToolNames(root, this.setup, context, engine.tools, Object.keys(this.tools.mcpServers));
    await prepareForCommands(root, context, engine.tools.offered);
    for (const note of (await this.hooks?.startSession(root)) ?? []) this.inbox.note(note);
    this.#storeSettings(context);
    await runEngine(root, engine, this.setup.spec, {
      checks,
      stopHooks: this.hooks?.createJudge(),
      lateMessages: options.lateMessages,
    });
  }

  /** Summarises the history now. It resolves to false if there was none. */
  async compact(root: Root, options: PromptOptions = {}): Promise<boolean> {
    const context = await this.#createContext(root, options);
    root.facts.phase = 'session';
    const outcome = await root.child(sessionFacts(context), async (scope) => {
      const compacted = await compact(scope, context, 'manual');
      if (compacted) unwrap(compacted);
      return compacted !== undefined;
    });
    return unwrap(outcome);
  }

  /** Counts what a detached call uses in the session's totals. */
  recordBackground(root: Root): void {
    whenEnded(root, ({ usage }) => this.#store.addUsage(this.session, usage));
  }

  /** Ends every process and releases the session. */
  async close(): Promise<void> {
    await Promise.all([this.tools.close(), this.setup.environment.close()]);
    await this.hooks?.close();
    storeBackgroundResults(this.session, this.inbox);
    this.session.close();
  }

  async #createContext(root: Root, options: PromptOptions): Promise<AgentContext & { checks: Checks | undefined }> {
    const { setup, session, inbox, selection } = this;
    const { spec, config, project, environment, policy } = setup;
    recordSandbox(root, setup);
    const stored = session.settings;
    const selectedAgent = selection.agent;
    const agent = findAgent(setup, options.agent ?? selectedAgent ?? keepStoredAgent(setup, stored.agent));
    const effort = parseEffort(spec.variant ?? agent.variant);
    // One invocation may answer twice, as when a plan is carried out, and its limits cover both.
    if (!this.#budgets.has(root)) this.#recordRun(root);
    const budget = this.#budgets.get(root) ?? new Budget(spec, setup);
    this.#budgets.set(root, budget);
    const resolve = async (choice: ModelChoice): Promise<Model> => {
      setup.checkModel?.(choice);
      return budget.requirePrice(root, await resolveModel(choice, config, setup.env));
    };
    const model = await resolve(options.model ?? findNamedModel(setup, selection, agent) ?? stored.model ?? noModel());
    const fallbacks = await Promise.all(spec.fallbackModel.map(resolve));

    root.facts.phase = 'bootstrap';
    if ([spec.check, spec.setup, setup.hooks].some(({ length }) => length > 0)) refuseSandboxDenials(setup);
    const checks = await options.prepare?.();
    const tools = await this.tools.list(root);
    if (setup.hooks.length > 0) this.hooks ??= await this.#createHooks();
    root.signal.throwIfAborted();
    return {
      run: {
        spec,
        config,
        project,
        environment,
        store: this.#store,
        tools,
        refreshTools: (scope) => this.tools.refresh(scope),
        editJournal: this.tools.editJournal,
        budget,
        result: options.result,
        refuseEdit: checks?.refuseEdit.bind(checks),
        ask: options.ask ?? setup.ask,
        neverAsk: setup.neverAsk,
        detach: options.detach,
        hooks: this.hooks,
        turnedReadOnly: () => selection.agent !== selectedAgent && findAgent(setup, selection.agent).readOnly === true,
        resolveModel: resolve,
      },
      session,
      agent,
      policy: policy.withRules(options.rules ?? {}).forAgent(options.readOnly ? { ...agent, readOnly: true } : agent),
      models: [model, ...fallbacks],
      effort,
      inbox,
      depth: 0,
      checks,
    };
  }

  #recordRun(root: Root): void {
    const from = this.session.entries.length;
    whenEnded(root, (result) => this.#store.addRun(this.session, from, result));
  }

  async #createHooks(): Promise<Hooks> {
    const { Hooks } = await import('../checks/hooks/hooks.ts');
    const { hooks, spec, environment, policy, secrets } = this.setup;
    return new Hooks({ hooks, spec, secrets, environment: environment.withPolicy(policy), session: this.session });
  }

  /** Stores the title, model and agent if they are new, so that a continued session goes on as it was. */
  #storeSettings({ agent, models }: AgentContext): void {
    const stored = this.session.settings;
    const settings = {
      title: this.setup.spec.title ?? stored.title ?? this.#titleFromPrompt(),
      model: models[0].name,
      agent: agent.name,
    };
    if (settings.title === stored.title && settings.model === stored.model && settings.agent === stored.agent) return;
    this.session.append({ type: 'settings', ...settings });
  }

  #titleFromPrompt(): string {
    const [first] = this.inbox.messages;
    // It is masked before it is cut, since half of a key would not be recognised later.
    const text = this.setup.secrets.mask(first?.typed ?? first?.parts.find((part) => part.type === 'text')?.text ?? '');
    return text.trimStart().slice(0, MAX_TITLE_LENGTH).split('\n')[0]!.toWellFormed();
  }
}

/** The run's verdict is final by then, so a failure to store its totals changes nothing but the listing. */
function whenEnded(root: Root, record: (result: RunResult) => void): void {
  root.feed.subscribe({
    write(event) {
      if (event.type === 'invocation_complete') orUndefined(() => record(event));
    },
  });
}

/** A run that could start a command finds out before its first model call whether this machine lets it. */
async function prepareForCommands(root: Root, { run, policy }: AgentContext, tools: Tool[]): Promise<void> {
  if (!tools.some(({ kind, permission }) => kind === 'execute' && canBeAllowed(policy.best(permission), run))) return;
  await unlessAborted(root.signal, () => run.environment.withPolicy(policy).prepareInBackground());
}

function noModel(): never {
  const fix = 'Pass -m PROVIDER/MODEL, or set TRUERUN_MODEL or "model" in config. With no key, try -m script/demo.';
  throw new Failure('invalid_input', `No model was given. ${fix}`);
}
