// Reads saved streams into one summary for each run. Each run is verified by itself, so one file may hold many.
import type { EventOf, Labels, RunEvent, RunResult } from '../../protocol/events.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Reason } from '../../protocol/reasons.ts';
import { measureRunTime } from '../../protocol/run-time.ts';
import { addUsage, noUsage, type Usage } from '../../protocol/usage.ts';
import { type DamagedLineError, readEvents, type StreamSource } from '../read.ts';
import { Verifier } from '../verify.ts';

/** How a run ended. A stream that stops short is `lost`, and one that cannot be trusted is `damaged`. */
export type RunEnding = Reason | 'damaged';

export interface RunSummary {
  /** The same for each copy of a run. A run that left no whole line has none. */
  identity: string | undefined;
  file: string;
  ending: RunEnding;
  /** Why the stream is not whole, if it is not. Then `usage` covers only the lines that could be trusted. */
  problem: string | undefined;
  model: string | undefined;
  agent: string | undefined;
  labels: Labels;
  usage: Usage;
  /** Without any wait in a queue. */
  durationMs: number | undefined;
  /** How many of its lines could be trusted. */
  events: number;
}

/** The runs in one stream. It rejects if the source cannot be read, or has text but no event at all. */
export async function collectRuns(source: StreamSource, file: string): Promise<RunSummary[]> {
  const runs: RunReader[] = [];
  const byID = new Map<string, RunReader>();
  const open = new Set<RunReader>();
  /** An unreadable line between runs. It counts against the next run, or with none against the last. */
  let stray: DamagedLineError | undefined;
  let tornLine: number | undefined;

  const onDamaged = (damage: DamagedLineError): void => {
    if (open.size === 0) stray ??= damage;
    for (const run of open) run.noteUnreadable(damage);
    open.clear();
  };
  for await (const { event, line } of readEvents(source, (torn) => (tornLine = torn), onDamaged)) {
    let run = byID.get(event.invocationID);
    if (!run || event.type === 'invocation_start') {
      run = new RunReader(event);
      runs.push(run);
      byID.set(event.invocationID, run);
    }
    if (stray) run.noteUnreadable(stray);
    stray = undefined;
    run.add(event, line);
    if (event.type === 'invocation_complete') open.delete(run);
    else open.add(run);
  }
  if (stray && runs.length === 0) {
    throw new Failure('invalid_input', `${file} is not an event stream. See ${stray.message}`);
  }
  if (stray) runs.at(-1)!.noteUnreadable(stray);

  const summaries = runs.map((run) => run.summarize(file));
  // A run that was killed before its first line was whole still counts, or the pass rate would be too high.
  const isUnstarted = tornLine === undefined ? runs.length === 0 : runs.every((run) => run.hasEnded);
  return isUnstarted ? [...summaries, summarizeUnstarted(file, tornLine)] : summaries;
}

/** Keeps one copy of each run: a whole one if there is one, or else the longest. */
export function dropCopies(runs: RunSummary[]): RunSummary[] {
  const best = new Map<string | RunSummary, RunSummary>();
  const rank = ({ problem, events }: RunSummary): number => (problem ? events : Infinity);
  for (const run of runs) {
    const earlier = best.get(run.identity ?? run);
    if (!earlier || rank(run) > rank(earlier)) best.set(run.identity ?? run, run);
  }
  return [...best.values()];
}

function summarizeUnstarted(file: string, tornLine: number | undefined): RunSummary {
  const problem = tornLine ? `The stream stops short in the middle of line ${tornLine}.` : 'The stream is empty.';
  const unknown = { identity: undefined, model: undefined, agent: undefined, durationMs: undefined };
  return { ...unknown, file, ending: 'lost', problem, labels: {}, usage: noUsage, events: 0 };
}

/** What a report needs of one run, gathered line by line. */
class RunReader {
  hasEnded = false;
  readonly #identity: string;
  readonly #verifier = new Verifier();
  #unreadable: DamagedLineError | undefined;
  #lastLine = 0;
  #labels: Labels = {};
  #session: Pick<EventOf<'session_start'>, 'spanID' | 'agent'> | undefined;
  #triedModel: string | undefined;
  /** The models that wrote a turn of the main conversation. */
  readonly #models = new Set<string>();
  #usage = noUsage;
  #result: Pick<RunResult, 'terminalReason' | 'usage' | 'durationMs'> | undefined;

  constructor({ invocationID, traceID }: RunEvent) {
    this.#identity = `${traceID} ${invocationID}`;
  }

  /** The lines after an unreadable one may still agree with each other, so their usage goes on being counted. */
  noteUnreadable(damage: DamagedLineError): void {
    this.#unreadable ??= damage;
  }

  add(event: RunEvent, line: number): void {
    this.#verifier.add(event, line);
    this.#lastLine = line;
    this.hasEnded = event.type === 'invocation_complete';
    // Names are read past a fault too, so that a damaged run counts against its own row.
    if (event.type === 'invocation_start' || event.type === 'invocation_complete') {
      this.#labels = { ...event.labels, ...this.#labels };
    } else if (event.type === 'session_start') {
      this.#session = { spanID: event.spanID, agent: event.agent };
      // A wrapped program chooses its own model, so only its calls name it.
      if (event.model !== 'unknown') this.#triedModel ??= event.model;
    } else if (event.type === 'message_complete' && !event.side && event.span.parentSpanID === this.#session?.spanID) {
      const model = `${event.providerID}/${event.modelID}`;
      this.#triedModel ??= model;
      if (event.status === 'completed') this.#models.add(model);
    }
    if (!this.#verifier.sound) return;
    if (event.type === 'message_complete' || event.type === 'subagent_message_complete') {
      this.#usage = addUsage(this.#usage, event.usage);
    } else if (event.type === 'invocation_complete') {
      this.#result = { terminalReason: event.terminalReason, usage: event.usage, durationMs: measureRunTime(event) };
    }
  }

  summarize(file: string): RunSummary {
    if (this.#unreadable) this.#verifier.damaged(this.#unreadable);
    const { state, message, events } = this.#verifier.finish();
    const result = state === 'whole' ? this.#result : undefined;
    const problems = { whole: undefined, short: `The run stops short after line ${this.#lastLine}.`, damaged: message };
    return {
      identity: this.#identity,
      file,
      ending: result?.terminalReason ?? (state === 'damaged' ? 'damaged' : 'lost'),
      problem: problems[state],
      model: [...this.#models].toSorted().join(' + ') || this.#triedModel,
      agent: this.#session?.agent,
      labels: this.#labels,
      usage: result?.usage ?? this.#usage,
      durationMs: result?.durationMs,
      events,
    };
  }
}
