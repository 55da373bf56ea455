import type { Sink } from '../../core/feed.ts';
import type { AskPermission, PermissionRequest } from '../../engines/native/context.ts';
import type { RunEvent } from '../../protocol/events.ts';
import type { Failure } from '../../protocol/failure.ts';
import type { Reason } from '../../protocol/reasons.ts';
import { type Invocation, invoke, type Root, withDeadline } from '../../runner/invoke.ts';
import type { Setup } from '../../runner/setup.ts';
import type { Channel } from './channel.ts';
import { safeMessage } from './ending.ts';
import { Projection } from './projection.ts';

/** What the process around us offers. */
export interface Surroundings {
  /** They get the events of every invocation. */
  sinks: Sink[];
  /** For what must not be sent to the client. */
  log(message: string): void;
}

export interface Run extends Invocation {
  projection: Projection;
}

/** The open invocations of one session: its foreground work, and one for each background call. */
export class Runs {
  readonly #open = new Set<Run>();
  readonly #setup: Setup;
  readonly #channel: Channel;
  readonly #surroundings: Surroundings;
  /** The questions that the user has answered with "always reject". The policy keeps the opposite. */
  readonly #refused = new Set<string>();

  constructor(setup: Setup, channel: Channel, surroundings: Surroundings) {
    this.#setup = setup;
    this.#channel = channel;
    this.#surroundings = surroundings;
  }

  start(work: (root: Root) => Promise<void>, { traceparent, job }: { traceparent?: string; job?: string }): Run {
    const { env, secrets, spec } = this.#setup;
    const projection = new Projection(this.#channel, job);
    const sinks = [...this.#surroundings.sinks, projection, { write: (event: RunEvent) => this.#logWithheld(event) }];
    const invocation = invoke({ command: 'acp', env, secrets, sinks, traceparent }, async (root) => {
      // The work starts once the caller holds the run.
      await Promise.resolve();
      root.signal.throwIfAborted();
      await withDeadline(root, spec.timeout, () => work(root));
    });
    const run: Run = { ...invocation, projection, result: invocation.result.finally(() => this.#open.delete(run)) };
    this.#open.add(run);
    return run;
  }

  async ask(request: PermissionRequest): ReturnType<AskPermission> {
    const { sessionID, callID, permission, patterns } = request;
    const question = JSON.stringify([permission, patterns]);
    if (this.#refused.has(question)) return 'reject';
    const run = [...this.#open].find(({ projection }) => projection.calls.find(sessionID, callID));
    const kind = await run?.projection.ask(request);
    if (kind === 'reject_always') this.#refused.add(question);
    return kind === 'allow_once' ? 'once' : kind === 'allow_always' ? 'always' : 'reject';
  }

  isRunning(callID: string): boolean {
    return [...this.#open].some(({ projection }) => projection.calls.find(this.#channel.sessionId, callID));
  }

  async abort(cause: Failure): Promise<void> {
    const runs = [...this.#open];
    for (const run of runs) run.abort(cause);
    await Promise.all(runs.map(({ result }) => result));
  }

  /** A message that the client gets only in a safe form goes to the log as it is. */
  #logWithheld(event: RunEvent): void {
    const [reason, message] = troubleIn(event);
    if (message && safeMessage(reason, message) !== message) this.#surroundings.log(message);
  }
}

function troubleIn(event: RunEvent): [reason?: Reason, message?: string | null] {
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
