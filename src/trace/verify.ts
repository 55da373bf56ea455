import type { RunEvent, RunResult } from '../protocol/events.ts';
import { type Reason, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { oneLine, plural } from '../util/text.ts';
import { InvocationState } from './invocation-state.ts';
import { DAMAGED_EXIT_CODE, DamagedLineError, readEvents, type StreamSource } from './read.ts';
import { findLineFault } from './rules.ts';

/**
 * Whether a saved stream is whole and agrees with itself, and how its run ended. It rejects only when the source
 * cannot be read. `each` is given every event that can be read, so that one pass can serve another purpose too.
 */
export async function verify(
  source: StreamSource,
  each?: (event: RunEvent, line: number) => void,
  verifier: Verifier = new Verifier(),
): Promise<Report> {
  try {
    for await (const { event, line } of readEvents(source, (torn) => verifier.torn(torn))) {
      verifier.add(event, line);
      each?.(event, line);
    }
  } catch (error) {
    if (!(error instanceof DamagedLineError)) throw error;
    verifier.damaged(error);
  }
  return verifier.finish();
}

const MAX_MESSAGE = 1000;

/** The result of verifying a stream. */
export interface Report {
  /** `whole` describes the stream. The run in it may still have failed. */
  state: 'whole' | 'short' | 'damaged';
  /** The exit code of the first invocation that failed, or 65 for damage. One that stops short counts as `lost`. */
  exitCode: number;
  /** The reason behind the exit code. A damaged stream has none. */
  reason?: Reason;
  /** One printable line. */
  message: string;
  /** Where the damage is. */
  line?: number;
  events: number;
  spans: number;
  invocations: number;
}

interface Ended {
  line: number;
  exitCode: number;
  reason: Reason;
  message: string | undefined;
}

/** Checks a stream line by line. The events must fit the schema, as those from `readEvents` and from a run do. */
export class Verifier {
  readonly #invocations = new Map<string, InvocationState | Ended>();
  #events = 0;
  #spans = 0;
  #line = 0;
  #torn = false;
  #damage: DamagedLineError | undefined;

  /** Never throws: the first fault is kept for the report. */
  add(event: RunEvent, line: number = this.#line + 1): void {
    if (this.#damage) return;
    this.#line = line;
    const invocation = this.#invocations.get(event.invocationID) ?? new InvocationState();
    const fault =
      invocation instanceof InvocationState
        ? findLineFault(event, invocation)
        : `follows the invocation_complete on line ${invocation.line}, which must be its invocation's last`;
    if (fault) return this.damaged(new DamagedLineError(line, oneLine(`${event.type} ${fault}.`, MAX_MESSAGE)));
    this.#record(event, line, invocation as InvocationState);
  }

  /** Records a line that could not be read. */
  damaged(damage: DamagedLineError): void {
    this.#damage ??= damage;
  }

  /** Records a last line that its writer never finished. */
  torn(line: number): void {
    this.#torn = true;
    this.#line = line;
  }

  /** Whether no line so far has a fault. */
  get sound(): boolean {
    return !this.#damage;
  }

  /** The invocations that have not ended. */
  unfinished(): InvocationState[] {
    return [...this.#invocations.values()].filter((state) => state instanceof InvocationState);
  }

  /** The report if the stream ended here. More lines may still be added. */
  finish(): Report {
    const counts = { events: this.#events, spans: this.#spans, invocations: this.#invocations.size };
    if (this.#damage) {
      const { line, message } = this.#damage;
      return {
        state: 'damaged',
        exitCode: DAMAGED_EXIT_CODE,
        message: `The stream is damaged at ${message}`,
        line,
        ...counts,
      };
    }
    const all = [...this.#invocations];
    const short = this.#torn || all.length === 0 || all.some(([, state]) => state instanceof InvocationState);
    const [id, first] = all.find(([, state]) => state instanceof InvocationState || state.exitCode !== 0) ?? [];
    const ending = short ? `The stream ${this.#shortfall()}.` : 'The stream is whole and agrees with itself.';
    const run = all.length > 1 ? `Invocation ${oneLine(id ?? '', 60)}` : 'The run';
    const report = (exitCode: number, reason: Reason, verdict: string): Report => {
      return { state: short ? 'short' : 'whole', exitCode, reason, message: `${ending} ${verdict}`, ...counts };
    };
    if (first && !(first instanceof InvocationState)) {
      const { exitCode, reason, message } = first;
      return report(exitCode, reason, `${run} failed as ${reason} (exit ${exitCode}): ${message}`);
    }
    if (short) return report(TEMPORARY_FAILURE, 'lost', 'The run is lost, unless it is still being written.');
    return report(0, 'completed', `${all.length > 1 ? `All ${plural(all.length, 'invocation')}` : run} completed.`);
  }

  #record(event: RunEvent, line: number, invocation: InvocationState): void {
    const before = invocation.open.size;
    invocation.add(event, line);
    this.#events++;
    if (invocation.open.size > before) this.#spans++;
    this.#invocations.set(event.invocationID, event.type === 'invocation_complete' ? ended(event, line) : invocation);
  }

  #shortfall(): string {
    if (this.#line === 0) return 'is empty';
    return `stops short ${this.#torn ? 'in the middle of' : 'after'} line ${this.#line}, with no invocation_complete`;
  }
}

function ended({ exitCode, terminalReason, error }: RunResult, line: number): Ended {
  return { line, exitCode, reason: terminalReason, message: error && oneLine(error.message, MAX_MESSAGE) };
}
