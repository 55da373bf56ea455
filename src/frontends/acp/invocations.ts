import type { Sink } from '../../core/feed.ts';
import type { TraceContext } from '../../core/trace-context.ts';
import type { AskPermission, PermissionRequest } from '../../engines/native/context.ts';
import type { RunEvent } from '../../protocol/events.ts';
import type { Failure } from '../../protocol/failure.ts';
import type { Reason } from '../../protocol/reasons.ts';
import { type Invocation, invoke, type Root, withDeadline } from '../../runner/invoke.ts';
import type { Setup } from '../../runner/setup.ts';
import type { ClientChannel } from './channel.ts';
import { safeMessage } from './ending.ts';
import { UpdateSink } from './update-sink.ts';

/** Where events and messages go, apart from the client. */
export interface AcpOutputs {
  /** They get the events of every invocation. */
  sinks: Sink[];
  /** Takes the messages that must not be sent to the client. */
  log(message: string): void;
}

/** A running invocation, with the sink that turns its events into updates for the client. */
export interface OpenInvocation extends Invocation {
  updates: UpdateSink;
}

/** The open invocations of one session: its foreground work, and one for each background call. */
export class SessionInvocations {
  readonly #open = new Set<OpenInvocation>();
  readonly #setup: Setup;
  readonly #channel: ClientChannel;
  readonly #outputs: AcpOutputs;
  /** The questions that the user answered with "always reject". The policy remembers those for "always allow". */
  readonly #refused = new Set<string>();

  constructor(setup: Setup, channel: ClientChannel, outputs: AcpOutputs) {
    this.#setup = setup;
    this.#channel = channel;
    this.#outputs = outputs;
  }

  start(
    work: (root: Root) => Promise<void>,
    { traceContext, backgroundCallID }: { traceContext?: TraceContext; backgroundCallID?: string },
  ): OpenInvocation {
    const { env, secrets, spec } = this.#setup;
    const updates = new UpdateSink(this.#channel, backgroundCallID);
    const sinks = [...this.#outputs.sinks, updates, { write: (event: RunEvent) => this.#logWithheld(event) }];
    const invocation = invoke({ command: 'acp', env, secrets, sinks, ...traceContext }, async (root) => {
      // Wait one tick, so that `start` has returned before the work begins.
      await Promise.resolve();
      root.signal.throwIfAborted();
      await withDeadline(root, spec.timeout, () => work(root));
    });
    const run: OpenInvocation = {
      ...invocation,
      updates,
      result: invocation.result.finally(() => this.#open.delete(run)),
    };
    this.#open.add(run);
    return run;
  }

  async ask(request: PermissionRequest): ReturnType<AskPermission> {
    const { sessionID, callID, permission, patterns } = request;
    const question = JSON.stringify([permission, patterns]);
    if (this.#refused.has(question)) return 'reject';
    const run = [...this.#open].find(({ updates }) => updates.calls.find(sessionID, callID));
    const kind = await run?.updates.ask(request);
    if (kind === 'reject_always') this.#refused.add(question);
    return kind === 'allow_once' ? 'once' : kind === 'allow_always' ? 'always' : 'reject';
  }

  isRunning(callID: string): boolean {
    return [...this.#open].some(({ updates }) => updates.calls.find(this.#channel.sessionId, callID));
  }

  async abort(cause: Failure): Promise<void> {
    const runs = [...this.#open];
    for (const run of runs) run.abort(cause);
    await Promise.all(runs.map(({ result }) => result));
  }

  /** A message that the client gets only in a safe form goes to the log as it is. */
  #logWithheld(event: RunEvent): void {
    const [reason, message] = findErrorMessage(event);
    if (message && safeMessage(reason, message) !== message) this.#outputs.log(message);
  }
}

function findErrorMessage(event: RunEvent): [reason?: Reason, message?: string | null] {
  switch (event.type) {
    case 'invocation_complete':
      return [event.terminalReason, event.error?.message];
    case 'subagent_complete':
      return [event.terminalReason, event.error];
    case 'tool_use':
      return [undefined, event.terminalReason === 'tool_error' ? event.part.state.error : null];
    case 'retry':
      return [event.reason, event.message];
    case 'warning':
      return [undefined, event.message];
    default:
      return [];
  }
}
