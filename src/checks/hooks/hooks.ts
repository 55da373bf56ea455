// The hooks of one conversation: what each event tells them, and what their answers do.
import type { SessionFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Secrets } from '../../core/secrets.ts';
import type { Answer, Engine } from '../../engines/engine.ts';
import type { AgentHooks, HookedCall, ToolVerdict } from '../../engines/hooks.ts';
import type { Environment } from '../../environment/environment.ts';
import type { HookEvent } from '../../options/config/hooks.ts';
import type { RunSpec } from '../../options/spec.ts';
import type { Access } from '../../permissions/access.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Session } from '../../session/session.ts';
import type { ToolResult } from '../../tools/tool.ts';
import { type Judge, runRounds } from '../rounds.ts';
import type { HookAnswer } from './answer.ts';
import { fromClaudeInput, listAgentNames, listToolNames, toClaudeInput, toClaudeResponse } from './claude-tools.ts';
import { HookDispatcher } from './dispatcher.ts';
import { matches, meetsCondition } from './matchers.ts';
import type { Hook } from './sources.ts';

export interface HooksOptions {
  hooks: Hook[];
  spec: RunSpec;
  environment: Environment;
  /** The root session. */
  session: Session;
  secrets: Secrets;
}

export class Hooks implements AgentHooks {
  readonly #options: HooksOptions;
  readonly #dispatcher: HookDispatcher;
  #hasStarted = false;

  constructor(options: HooksOptions) {
    this.#options = options;
    this.#dispatcher = new HookDispatcher(options.environment, options.session, options.secrets);
  }

  /** Whether `endSession` has anything to run. */
  get awaitsEnd(): boolean {
    return this.#hasStarted && this.#select('SessionEnd', ['other']).length > 0;
  }

  /** Gives notes for the model. Only the first call does anything. It throws if the hooks need a sandbox and get none. */
  async startSession(scope: Scope): Promise<string[]> {
    if (this.#hasStarted) return [];
    const { hooks, environment, session } = this.#options;
    if (hooks.some(({ sandbox }) => sandbox !== false)) await environment.prepare();
    this.#hasStarted = true;
    const source = session.entries.some(({ type }) => type === 'message') ? 'resume' : 'startup';
    const answers = await this.#dispatcher.dispatch(this.#select('SessionStart', [source]), {
      scope,
      fields: { source },
    });
    return listNotes('SessionStart', answers);
  }

  /** It runs after a failure too, and cannot fail the run. */
  async endSession(scope: Scope): Promise<void> {
    if (!this.awaitsEnd) return;
    await this.#dispatcher.dispatch(this.#select('SessionEnd', ['other']), { scope, fields: { reason: 'other' } });
  }

  close(): Promise<void> {
    return this.#dispatcher.close();
  }

  async beforePrompt(scope: Scope, prompt: string): Promise<string[]> {
    const fields = { ...this.#describeAgent(this.#options.session, scope.sessionPosition.session.agent), prompt };
    const answers = await this.#dispatcher.dispatch(this.#select('UserPromptSubmit'), { scope, fields });
    const reason = joinReasons(answers, 'block');
    if (reason)
      throw new Failure('check_failed', `A UserPromptSubmit hook refused the prompt: ${reason}`, 'HOOK_BLOCKED');
    return listNotes('UserPromptSubmit', answers);
  }

  async beforeTool(call: HookedCall): Promise<ToolVerdict> {
    const answers = await this.#dispatchCall('PreToolUse', call);
    const [denied, asked] = [joinReasons(answers, 'block'), joinReasons(answers, 'ask')];
    const notes = listNotes('PreToolUse', answers);
    if (denied) return { decision: 'deny', reason: `A hook refused this call: ${denied}`, notes };
    const updated = answers.findLast(({ updatedInput }) => updatedInput)?.updatedInput;
    const input = updated && fromClaudeInput(call.tool.name, updated, call.input);
    if (asked) return { decision: 'ask', reason: `A hook wants a person to approve this call: ${asked}`, input, notes };
    return {
      decision: answers.some(({ decision }) => decision === 'allow') ? 'allow' : undefined,
      reason: '',
      input,
      notes,
    };
  }

  async afterTool(call: HookedCall, result: ToolResult): Promise<string[]> {
    const answers = await this.#dispatchCall('PostToolUse', call, result);
    const objection = joinReasons(answers, 'block');
    const about = `Your ${call.tool.name} call ran, but a PostToolUse hook objects:`;
    return [...(objection ? [`${about}\n${objection}`] : []), ...listNotes('PostToolUse', answers)];
  }

  superviseChild(scope: Scope<SessionFacts>, session: Session, child: Engine): Promise<Answer> {
    const judges = [this.createJudge(session)];
    return runRounds(scope, child, { judges, maxRepairs: this.#options.spec.checkRounds, judgesAtTurnLimit: false });
  }

  /** Judges the answers to one prompt by the Stop hooks, or a child's by the SubagentStop hooks. */
  createJudge(child?: Session): Judge {
    let hasBlocked = false;
    return async (scope, { answer }) => {
      const { agent } = scope.facts;
      const hooks = child ? this.#select('SubagentStop', listAgentNames(agent)) : this.#select('Stop');
      const fields = {
        ...this.#describeAgent(child ?? this.#options.session, agent),
        stop_hook_active: hasBlocked,
        last_assistant_message: answer?.text ?? '',
      };
      const reason = joinReasons(await this.#dispatcher.dispatch(hooks, { scope, fields, child }), 'block');
      hasBlocked = reason !== undefined;
      if (!hasBlocked) return undefined;
      return {
        feedback: `A hook does not let you stop yet:\n${reason}\n\nDeal with this, or call give_up if that cannot be done.`,
        summary: `A hook still blocks the answer after the last round: ${reason}`,
      };
    };
  }

  async #dispatchCall(event: HookEvent, call: HookedCall, result?: ToolResult): Promise<HookAnswer[]> {
    const { span, session, agent, tool, input } = call;
    const { dir } = this.#options.environment;
    const names = [...listToolNames(tool), ...(call.partOf ? [call.partOf] : [])];
    const matching = this.#select(event, names);
    if (matching.length === 0) return [];
    const findAccess = async (): Promise<Access[]> => tool.access(await tool.parse(input), dir);
    const access = matching.some((hook) => hook.if) ? await findAccess().catch(() => undefined) : undefined;
    const hooks = matching.filter((hook) => !hook.if || meetsCondition(hook.if, names, access, dir));
    const fields = {
      ...this.#describeAgent(session, agent),
      tool_name: names[0],
      tool_input: toClaudeInput(tool.name, input, dir),
      tool_response: result && toClaudeResponse(tool.name, input, result),
      tool_use_id: span.facts.callID,
    };
    return this.#dispatcher.dispatch(hooks, { scope: span, fields });
  }

  /** Without `names`, the event has nothing to match, and matchers are ignored. */
  #select(event: HookEvent, names?: string[]): Hook[] {
    return this.#options.hooks.filter((hook) => hook.event === event && (!names || matches(hook.matcher, names)));
  }

  #describeAgent(session: Session, agent: string): Record<string, string> {
    const child = session !== this.#options.session && { agent_id: session.id, agent_type: listAgentNames(agent)[0]! };
    return { permission_mode: agent === 'plan' ? 'plan' : 'default', ...child };
  }
}

/** Undefined if no hook gave this decision. */
function joinReasons(answers: HookAnswer[], decision: HookAnswer['decision']): string | undefined {
  const given = answers.filter((answer) => answer.decision === decision);
  return given.length > 0 ? given.map(({ reason }) => reason ?? 'It gave no reason.').join('\n') : undefined;
}

function listNotes(event: HookEvent, answers: HookAnswer[]): string[] {
  return answers.flatMap(({ context }) => (context ? `From a ${event} hook:\n${context}` : []));
}
