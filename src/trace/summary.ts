// What the terminal and the page both say of a stream as a whole.
import { type Reason, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { addUsage, markPartial, noUsage, singleCallUsage, unknownCounts, type Usage } from '../protocol/usage.ts';
import { failurePath, findWorkStart, type SpanOutcome, spanOutcome } from './outline.ts';
import type { StreamVerdict, Trace, TraceSpan } from './tree.ts';

/** A longer path to the failure is shown by its two ends. */
const MAX_PATH = 8;

export interface TraceSummary {
  state: SpanOutcome;
  /** Such as `model_error, exit 1`. It is the verifier's verdict, whatever the root span claims. */
  verdict: string;
  /** A damaged stream has none, nor has a run that is still going. */
  reason: Reason | undefined;
  /** What went wrong, with the run or with its stream. */
  messages: string[];
  /** The spans on the path to the failure. Null stands for those that are left out. */
  path: (TraceSpan | null)[];
  /** One for each run in the stream. */
  roots: TraceSpan[];
  /** The run that failed, or else the last. */
  root: TraceSpan | undefined;
  /** Without `queuedMs`. */
  durationMs: number;
  /** The time that runs of the service waited for a worker. */
  queuedMs: number;
  usage: Usage;
}

/** The verdict of a stream that no verifier has read, such as one that a server is still sending. */
function readVerdict(roots: TraceSpan[]): StreamVerdict {
  const root = roots.find(({ reason }) => reason !== 'completed') ?? roots.at(-1);
  const result = root?.run?.result;
  if (result) return { state: 'whole', exitCode: result.exitCode, reason: root.reason, message: '' };
  return { state: 'short', exitCode: TEMPORARY_FAILURE, reason: 'lost', message: 'The stream stops before the end.' };
}

/** `live` says that the stream is still being written, so that stopping short is no failure. */
export function summarizeTrace(trace: Trace, live = false): TraceSummary {
  const roots = trace.spans.filter(({ parent }) => !parent);
  const { state, exitCode, reason, message } = trace.report ?? readVerdict(roots);
  const running = live && state === 'short';
  const failed = running ? undefined : roots.find((root) => root.reason !== 'completed');
  const path: TraceSummary['path'] = state === 'damaged' && !failed?.reason ? [] : failurePath(failed);
  if (path.length > MAX_PATH) path.splice(MAX_PATH / 2, path.length - MAX_PATH, null);
  const usage = roots.reduce((sum, root) => addUsage(sum, root.usage), noUsage);
  return {
    state: running ? 'open' : reason ? spanOutcome({ reason }) : 'failed',
    verdict: running ? 'running' : `${reason ?? 'damaged stream'}, exit ${exitCode}`,
    reason: running ? undefined : reason,
    messages: [state !== 'whole' && !running && message, failed?.message].filter((text) => typeof text === 'string'),
    path,
    roots,
    root: failed ?? roots.at(-1),
    durationMs: roots.reduce((ms, root) => ms + root.end - findWorkStart(root), 0),
    queuedMs: roots.reduce((ms, root) => ms + findWorkStart(root) - root.start, 0),
    // Any number of calls may lie beyond the damage.
    usage:
      state === 'damaged'
        ? addUsage(usage, singleCallUsage(unknownCounts, null))
        : state === 'short'
          ? markPartial(usage)
          : usage,
  };
}
