import type { RunEvent, RunResult } from '../protocol/events.ts';
import { type Reason, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { oneLine } from '../util/text.ts';
import { Damage, DAMAGED } from './damage.ts';
import { plural } from './format.ts';
import { Ledger } from './ledger.ts';
import { lineFault } from './order.ts';

const MAX_MESSAGE = 1000;

export interface Report {
  /** `whole` is said of the stream: the run in it may still have failed. */
  state: 'whole' | 'short' | 'damaged';
  /** That of the first invocation that failed, where one that stops short is `lost`; 65 for damage. */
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
  readonly #invocations = new Map<string, Ledger | Ended>();
  #events = 0;
  #spans = 0;
  #line = 0;
  #torn = false;
  #damage: Damage | undefined;

  /** Never throws: the first fault is kept for the report. */
  add(event: RunEvent, line: number = this.#line + 1): void {
    if (this.#damage) return;
    this.#line = line;
    const ledger = this.#invocations.get(event.invocationID) ?? new Ledger();
    const fault =
      ledger instanceof Ledger
        ? lineFault(event, ledger)
        : `follows the invocation_complete on line ${ledger.line}, which must be its invocation's last`;
    if (fault) return this.damaged(new Damage(line, oneLine(`${event.type} ${fault}.`, MAX_MESSAGE)));
    this.#record(event, line, ledger as Ledger);
  }

  /** For a line that could not be read. */
  damaged(damage: Damage): void {
    this.#damage ??= damage;
  }

  /** For a last line that its writer never finished. */
  torn(line: number): void {
    this.#torn = true;
    this.#line = line;
  }

  /** Whether every line so far can be true. */
  get sound(): boolean {
    return !this.#damage;
  }

  /** The invocations that have not ended. */
  unfinished(): Ledger[] {
    return [...this.#invocations.values()].filter((state) => state instanceof Ledger);
  }

  /** The report if the stream ended here. More lines may still be added. */
  finish(): Report {
    const counts = { events: this.#events, spans: this.#spans, invocations: this.#invocations.size };
    if (this.#damage) {
      const { line, message } = this.#damage;
      return { state: 'damaged', exitCode: DAMAGED, message: `The stream is damaged at ${message}`, line, ...counts };
    }
    const all = [...this.#invocations];
    const short = this.#torn || all.length === 0 || all.some(([, state]) => state instanceof Ledger);
    const [id, first] = all.find(([, state]) => state instanceof Ledger || state.exitCode !== 0) ?? [];
    const ending = short ? `The stream ${this.#shortfall()}.` : 'The stream is whole and agrees with itself.';
    const run = all.length > 1 ? `Invocation ${oneLine(id ?? '', 60)}` : 'The run';
    const report = (exitCode: number, reason: Reason, verdict: string): Report => {
      return { state: short ? 'short' : 'whole', exitCode, reason, message: `${ending} ${verdict}`, ...counts };
    };
    if (first && !(first instanceof Ledger)) {
      const { exitCode, reason, message } = first;
      return report(exitCode, reason, `${run} failed as ${reason} (exit ${exitCode}): ${message}`);
    }
    if (short) return report(TEMPORARY_FAILURE, 'lost', 'The run is lost, unless it is still being written.');
    return report(0, 'completed', `${all.length > 1 ? `All ${plural(all.length, 'invocation')}` : run} completed.`);
  }

  #record(event: RunEvent, line: number, ledger: Ledger): void {
    const before = ledger.open.size;
    ledger.add(event, line);
    this.#events++;
    if (ledger.open.size > before) this.#spans++;
    this.#invocations.set(event.invocationID, event.type === 'invocation_complete' ? ended(event, line) : ledger);
  }

  #shortfall(): string {
    if (this.#line === 0) return 'is empty';
    return `stops short ${this.#torn ? 'in the middle of' : 'after'} line ${this.#line}, with no invocation_complete`;
  }
}

function ended({ exitCode, terminalReason, error }: RunResult, line: number): Ended {
  return { line, exitCode, reason: terminalReason, message: error && oneLine(error.message, MAX_MESSAGE) };
}
