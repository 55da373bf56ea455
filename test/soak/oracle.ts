// Judges a run by what the server really sent it. Nothing here comes from the product's classifier or its table of reasons.
import type { RunEvent } from '../../src/protocol/events.ts';
import { apiKey } from '../support/model-server.ts';
import { type Attempt, EDITS, type Plan, TOKEN } from './plan.ts';

export const counts = [
  'false successes',
  'false failures',
  'hangs',
  'contradictions',
  'leaked keys',
  'leftover processes',
] as const;
export type Finding = [count: (typeof counts)[number], why: string];

export interface Served extends Attempt {
  step: number;
  afterSignal: boolean;
}

export interface Seen {
  served: Served[];
  hung: boolean;
  signalled: boolean;
  code: number | null;
  killedBy: string | null;
  /** What `verify` made of the stream. */
  report: { state: string; exitCode: number; message: string; events: number };
  lines: RunEvent[];
  last: {
    terminalReason?: string;
    text?: string;
    output?: { answer?: string };
    sideEffects?: boolean;
    durationMs?: number;
  };
  /** In the default format. */
  printed: string | undefined;
  /** A line for each time that a shell command ran. */
  marks: string;
  /** How many edits were in the file just after the signal was sent, and at the end. */
  editsAtSignal: number | undefined;
  editsDone: number;
  /** All that the run printed, stored or sent to the model. */
  output: string[];
}

const TEMPORARY = ['rate_limit', 'provider_unavailable', 'stream_incomplete', 'idle_timeout'];
const STOPPED: Record<string, string> = { SIGINT: 'interrupted', SIGTERM: 'terminated', SIGHUP: 'terminated' };
const exitOf = (reason: string) =>
  TEMPORARY.includes(reason) ? 75 : ({ completed: 0, deadline: 4, interrupted: 130, terminated: 143 }[reason] ?? 1);

const KEY_PIECES = [apiKey, TOKEN].flatMap((key) =>
  Array.from({ length: key.length - 7 }, (_, at) => key.slice(at, at + 8)),
);
/** The edit that is under way when a run is told to stop, and one that may already be next in line. */
const EDITS_IN_FLIGHT = 2;

export function judge(plan: Plan, seen: Seen): Finding | undefined {
  const { served, report, last, code, killedBy } = seen;
  if (seen.hung) return ['hangs', 'it had to be killed'];
  const piece = KEY_PIECES.find((candidate) => seen.output.some((text) => text.includes(candidate)));
  if (piece) return ['leaked keys', `"${piece}" was shown, stored or sent`];
  // Only a run that reaches its end can put back an events file that one of its commands damaged.
  if (killedBy === 'SIGKILL' && plan.eventsInside && seen.marks) return judgeSteps(plan, served);
  if (editsAfterStop(plan, seen) > EDITS_IN_FLIGHT)
    return ['false successes', 'it went on editing after it was stopped'];
  if (report.state === 'damaged') return ['contradictions', report.message];
  if (killedBy) {
    // Nothing can catch SIGKILL, or a signal that comes while Node itself is starting.
    const excused = seen.signalled && (killedBy === 'SIGKILL' || (report.events === 0 && served.length === 0));
    if (!excused) return ['contradictions', `${killedBy} killed it. ${report.message}`];
    if (report.state === 'short') return judgeSteps(plan, served);
  } else if (report.state !== 'whole' || report.exitCode !== code || code !== exitOf(last.terminalReason!)) {
    return ['contradictions', `it exited ${code}. ${report.message}`];
  }
  if (seen.marks && !last.sideEffects) return ['contradictions', 'a command ran, but sideEffects is false'];
  return judgeSteps(plan, served) ?? (last.terminalReason === 'completed' ? judgeSuccess : judgeFailure)(plan, seen);
}

function editsAfterStop({ timeoutMs = Infinity }: Plan, { lines, editsAtSignal, editsDone }: Seen): number {
  if (editsAtSignal !== undefined) return editsDone - editsAtSignal;
  // The deadline is set before the session starts.
  const deadline = (lines.find(({ type }) => type === 'session_start')?.timestamp ?? Infinity) + timeoutMs;
  return lines.filter((line) => line.type === 'tool_start' && line.part.tool === 'edit' && line.timestamp > deadline)
    .length;
}

/** Each request shows what the client made of the response before it. */
function judgeSteps(plan: Plan, served: Served[]): Finding | undefined {
  for (const [at, { step }] of served.entries()) {
    const before = served[at - 1];
    if (before && step > before.step && !before.mayPass) return ['false successes', `it went on after ${before.fault}`];
    if (before?.step === step && !before.reasons.some((reason) => TEMPORARY.includes(reason))) {
      return ['false failures', `it retried after ${before.fault}`];
    }
    if (triesAt(served, step) > plan.retries + 1) return ['false failures', 'it retried too often'];
  }
  return undefined;
}

function judgeSuccess(plan: Plan, { served, last, printed, marks, killedBy, editsDone }: Seen): Finding | undefined {
  const answer = plan.structured ? last.output?.answer : last.text;
  const expected = plan.structured ? JSON.stringify({ answer: plan.answer }, null, 2) : plan.answer;
  const final = served.at(-1);
  const commands = plan.steps.flatMap(({ calls }, step) => (calls?.[0]?.name === 'bash' ? `${step}\n` : []));
  const faults = {
    'no whole answer was sent': !final?.mayPass || final.step !== plan.steps.length - 1,
    [`the answer is ${JSON.stringify(answer)}`]: answer !== plan.answer,
    'stdout is not the answer': !killedBy && printed !== undefined && printed !== expected.replace(/(?<!\n)$/, '\n'),
    'a command did not run exactly once': marks !== commands.join(''),
    'an edit is missing': plan.edited && editsDone !== EDITS,
    // One request may have been on its way when the signal was sent.
    'it ignored a signal': served.filter(({ afterSignal }) => afterSignal).length > 1,
  };
  const [why] = Object.entries(faults).find(([, isSo]) => isSo) ?? [];
  return why === undefined ? undefined : ['false successes', why];
}

function judgeFailure(plan: Plan, { served, last, signalled, report }: Seen): Finding | undefined {
  const reason = last.terminalReason!;
  if (signalled && reason === STOPPED[plan.signal!.name]) return undefined;
  // Node's timers may fire a little early by the clock that spans use.
  if (reason === 'deadline' && last.durationMs! > 0.9 * (plan.timeoutMs ?? Infinity)) return undefined;
  const final = served.at(-1);
  if (!final?.reasons.includes(reason)) return ['false failures', `after ${final?.fault}: ${report.message}`];
  const gaveUpEarly = TEMPORARY.includes(reason) && triesAt(served, final.step) <= plan.retries;
  return gaveUpEarly ? ['false failures', 'it gave up with a retry left'] : undefined;
}

export function triesAt(served: Served[], step: number): number {
  return served.filter((attempt) => attempt.step === step).length;
}
