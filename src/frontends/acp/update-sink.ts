import type { Delta, Sink } from '../../core/feed.ts';
import type { PermissionRequest } from '../../engines/native/context.ts';
import { describeRefusal } from '../../environment/refusals.ts';
import type { EventOf, RunEvent, RunResult } from '../../protocol/events.ts';
import { addUsage, noUsage, type Usage } from '../../protocol/usage.ts';
import { findBuiltinTool } from '../../tools/registry.ts';
import { type CommandEnd, type CommandStart, describeCommand, describeHookProblem } from '../../trace/job-summary.ts';
import { fenced } from '../../util/text.ts';
import type { ClientChannel } from './channel.ts';
import { textBlock } from './client.ts';
import { type Ending, safeMessage, toEnding, toQuotaMeta } from './ending.ts';
import { FailureRecords } from './jetbrains.ts';
import { OpenToolCalls, toCallStatus } from './tool-calls.ts';

/** The id under which a message's reasoning is shown. */
export const thoughtID = (messageID: string): string => `${messageID}:thought`;

/** Turns the events of one invocation into session updates. A background invocation is given its call's id. */
export class UpdateSink implements Sink {
  readonly calls: OpenToolCalls;
  readonly #channel: ClientChannel;
  readonly #backgroundCallID: string | undefined;
  readonly #failureRecords = new FailureRecords();
  readonly #byModel = new Map<string, Usage>();
  /** The spans of the root session and of its compactions. An attempt under any other span is a child session's. */
  readonly #rootSpans = new Map<string | null, 'session' | 'compaction'>();
  /** The open spans that do work of their own, and how many of them wait for the user. */
  readonly #working = new Set<string>();
  #asking = 0;
  /** The messages that open attempts have streamed to. */
  readonly #streamed = new Set<string>();

  constructor(channel: ClientChannel, backgroundCallID?: string) {
    this.#channel = channel;
    this.#backgroundCallID = backgroundCallID;
    this.calls = new OpenToolCalls(channel, backgroundCallID);
  }

  write(event: RunEvent): void {
    if (
      event.type === 'step_start' ||
      (event.type === 'tool_start' && findBuiltinTool(event.part.tool)?.kind !== 'delegate')
    ) {
      this.#working.add(event.spanID);
    } else if ('terminalReason' in event) this.#working.delete(event.spanID);
    this.#project(event);
    this.#reportState();
  }

  delta({ kind, text, messageID, sessionID }: Delta): void {
    if (!this.#shows(sessionID)) return;
    const [sessionUpdate, messageId] =
      kind === 'text'
        ? (['agent_message_chunk', messageID] as const)
        : (['agent_thought_chunk', thoughtID(messageID)] as const);
    this.#streamed.add(messageId);
    this.#channel.send({ sessionUpdate, messageId, content: textBlock(text) }, sessionID);
  }

  drained(): Promise<void> {
    return this.#channel.drained();
  }

  async ask(request: PermissionRequest): Promise<string | undefined> {
    this.#asking++;
    this.#reportState();
    try {
      return await this.calls.ask(request);
    } finally {
      this.#asking--;
      this.#reportState();
    }
  }

  /** The outcome of the work, from its root span and nothing else. */
  ending(result: RunResult): Ending {
    const { invocationID, terminalReason, usage, error } = result;
    const ending = toEnding(result, error?.message);
    const recorded = this.#channel.client.wantsFailureRecords && ending.error && terminalReason !== 'auth';
    if (!recorded) this.#recover();
    const jetbrains = recorded
      ? this.#failureRecords.record(invocationID, 'error', terminalReason, ending.error!.message)
      : undefined;
    return { ...ending, _meta: { quota: toQuotaMeta(usage, this.#byModel), jetbrains } };
  }

  #project(event: RunEvent): void {
    switch (event.type) {
      case 'session_start':
        return void this.#rootSpans.set(event.spanID, 'session');
      case 'message_complete':
      case 'subagent_message_complete':
        return this.#attemptEnded(event);
      case 'tool_start':
        return this.calls.start(event);
      case 'permission_granted':
        return this.calls.progress(event.spanID, { status: 'in_progress' });
      case 'tool_use':
        return this.calls.end(event);
      case 'subagent_start':
      case 'subagent_complete':
        return this.#child(event);
      case 'compaction_start':
      case 'compaction_complete':
        return this.#compaction(event);
      case 'check_start':
      case 'setup_start':
        return this.#commandStarted(event);
      case 'check_complete':
      case 'setup_complete':
        return this.#commandEnded(event);
      case 'hook_complete': {
        const problem = describeHookProblem(event);
        return problem ? this.#warn(problem) : undefined;
      }
      case 'retry':
        return this.#retry(event);
      case 'network_refused':
        return this.#warn(describeRefusal(event));
      case 'warning':
        return this.#warn(safeMessage(undefined, event.message));
      default:
    }
  }

  #attemptEnded(event: EventOf<'message_complete' | 'subagent_message_complete'>): void {
    const channel = this.#channel;
    const { messageID, status, usage, tokens, context } = event;
    const model = `${event.providerID}/${event.modelID}`;
    this.#byModel.set(model, addUsage(this.#byModel.get(model) ?? noUsage, usage));
    channel.costUSD += usage.costUSD ?? 0;
    const to = 'subagentSessionID' in event ? event.subagentSessionID : channel.sessionId;
    for (const messageId of [thoughtID(messageID), messageID]) {
      if (!this.#streamed.delete(messageId) || status !== 'error') continue;
      channel.send({ sessionUpdate: 'whole', messageId, thought: messageId !== messageID, content: [] }, to);
    }
    const above = this.#rootSpans.get(event.span.parentSpanID);
    if (!above || status !== 'completed') return;
    this.#recover();
    if (above === 'compaction' || !tokens) return;
    const cost = usage.costUSD === null ? undefined : { amount: channel.costUSD, currency: 'USD' };
    channel.send({ sessionUpdate: 'context', used: tokens.total, size: context?.limit, cost });
  }

  #child(event: EventOf<'subagent_start' | 'subagent_complete'>): void {
    const { subagentSessionID: sessionId, parentSessionID: parent } = event;
    const taskSpan = event.span.parentSpanID!;
    const ending = event.type === 'subagent_complete' ? toEnding(event, event.error) : undefined;
    if (ending) this.calls.childEnded(taskSpan, ending.error?.message);
    if (!this.#channel.client.showsChildSessions) return;
    const title = event.type === 'subagent_start' ? event.title : undefined;
    if (!ending) this.#channel.send({ sessionUpdate: 'child', sessionId, title }, parent);
    this.#channel.send(
      { sessionUpdate: 'state', state: ending ? 'idle' : 'running', background: [], ending },
      sessionId,
    );
    if (ending) this.#channel.send({ sessionUpdate: 'child', sessionId, ending }, parent);
    else this.calls.progress(taskSpan, { status: 'in_progress', child: sessionId });
  }

  #compaction(event: EventOf<'compaction_start' | 'compaction_complete'>): void {
    const { spanID: compactionId, sourceSessionID: to } = event;
    if (to === this.#channel.sessionId) this.#rootSpans.set(compactionId, 'compaction');
    if (!this.#shows(to)) return;
    const update = { sessionUpdate: 'compaction_update', compactionId } as const;
    if (event.type === 'compaction_start') return this.#channel.send({ ...update, status: 'in_progress' }, to);
    const status = toCallStatus(event.terminalReason);
    const summary = event.summary === undefined ? undefined : [textBlock(event.summary)];
    const error = status === 'failed' ? safeMessage(event.terminalReason, event.error!.message) : undefined;
    this.#channel.send({ ...update, status, summary, error }, to);
  }

  /** ACP has no update for a check or a set-up command, so the editor shows each as a tool call. */
  #commandStarted(event: CommandStart): void {
    const { spanID: toolCallId, command } = event;
    const call = { toolCallId, kind: 'execute', title: describeCommand(event), rawInput: { command } } as const;
    this.#channel.send({ sessionUpdate: 'call', call, progress: { toolCallId, status: 'in_progress' } });
  }

  #commandEnded({ spanID: toolCallId, terminalReason, output, error }: CommandEnd): void {
    const text = output || (error && safeMessage(terminalReason, error.message));
    const progress = { toolCallId, status: toCallStatus(terminalReason), text: text && fenced(text) };
    this.#channel.send({ sessionUpdate: 'progress', progress });
  }

  #retry({ spanID, invocationID, reason, message, model }: EventOf<'retry'>): void {
    if (!this.#rootSpans.has(spanID)) return;
    const title = `Trying again with ${model}: ${safeMessage(reason, message)}`;
    if (!this.#channel.client.wantsFailureRecords) return this.#warn(title);
    const jetbrains = this.#failureRecords.record(invocationID, 'warning', reason, title);
    this.#channel.send({ sessionUpdate: 'session_info_update', _meta: { jetbrains } });
  }

  #recover(): void {
    if (this.#failureRecords.resolve()) this.#channel.send({ sessionUpdate: 'recovered' });
  }

  #warn(title: string): void {
    this.#channel.send({ sessionUpdate: 'notice', severity: 'warning', title });
  }

  #shows(sessionID: string): boolean {
    return this.#channel.client.showsChildSessions || sessionID === this.#channel.sessionId;
  }

  #reportState(): void {
    const state = this.#asking > 0 && this.#asking >= this.#working.size ? 'requires_action' : 'running';
    if (!this.#backgroundCallID && this.#channel.state !== state && this.#channel.state !== 'idle')
      this.#channel.reportState(state);
  }
}
