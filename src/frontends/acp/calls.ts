import type { PermissionRequest } from '../../engines/native/context.ts';
import type { EventOf } from '../../protocol/events.ts';
import type { Channel } from './channel.ts';
import type { Call, Progress, Question } from './client.ts';
import { callOf, resultOf } from './tools.ts';

interface OpenCall {
  call: Call;
  /** The session under which the client shows it. */
  to: string;
  /** Said in place of the call's error, which repeats its child's own. */
  childError?: string | undefined;
}

const OPTIONS: Question['options'] = [
  { optionId: 'allow_once', name: 'Allow', kind: 'allow_once' },
  { optionId: 'allow_always', name: 'Always allow', kind: 'allow_always' },
  { optionId: 'reject_once', name: 'Reject', kind: 'reject_once' },
  { optionId: 'reject_always', name: 'Always reject', kind: 'reject_always' },
];

/** The open tool calls of one invocation, by the ids of their spans. */
export class Calls {
  /** Whether the background call got as far as a span here, whose end closes it. */
  tookOver = false;
  readonly #channel: Channel;
  /** The call that this invocation carries on in the background. The client has it already. */
  readonly #job: string | undefined;
  readonly #open = new Map<string, OpenCall & { sessionID: string; callID: string }>();

  constructor(channel: Channel, job: string | undefined) {
    this.#channel = channel;
    this.#job = job;
  }

  start({ spanID, part: { tool, callID, sessionID, state } }: EventOf<'tool_start'>): void {
    const { client, sessionId: root, dir } = this.#channel;
    // A client that cannot show children sees their calls among the parent's, so it can still be asked about them.
    const [to, toolCallId] =
      client.children || sessionID === root ? [sessionID, callID] : [root, `${sessionID}:${callID}`];
    const call = callOf(toolCallId, tool, state.input, dir);
    this.#open.set(spanID, { call, to, sessionID, callID });
    if (sessionID === root && callID === this.#job) this.tookOver = true;
    else this.#channel.send({ sessionUpdate: 'call', call, progress: { toolCallId, status: 'pending' } }, to);
  }

  progress(spanID: string, progress: Omit<Progress, 'toolCallId'>): void {
    const { call, to } = this.#open.get(spanID)!;
    this.#channel.send({ sessionUpdate: 'progress', progress: { ...progress, toolCallId: call.toolCallId } }, to);
  }

  childEnded(spanID: string, error: string | undefined): void {
    this.#open.get(spanID)!.childError = error;
  }

  end(event: EventOf<'tool_use'>): void {
    const { background, sessionId: child } = event.part.state.metadata as { background?: true; sessionId?: string };
    const result = resultOf(event);
    const text = this.#open.get(event.spanID)!.childError ?? result.text;
    // A call that went into the background stays open, for its own invocation to close.
    if (!background || this.#job) this.progress(event.spanID, { ...result, text, child });
    this.#open.delete(event.spanID);
  }

  find(sessionID: string, callID: string): OpenCall | undefined {
    return [...this.#open.values()].find((open) => open.sessionID === sessionID && open.callID === callID);
  }

  async ask({ sessionID, callID, permission, patterns, signal }: PermissionRequest): Promise<string | undefined> {
    const { call, to } = this.find(sessionID, callID)!;
    const title = `Allow ${permission}: ${patterns.join(', ')}?`;
    return (await this.#channel.ask({ call, title, options: OPTIONS }, signal, to))?.kind;
  }
}
