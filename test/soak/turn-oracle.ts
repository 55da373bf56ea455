// Judges a run of turns by what the server really sent it.
import { type Ended, findFault, type Finding, judgeRemains, judgeStream, STOPPED, TEMPORARY } from './oracle.ts';
import type { Attempt } from './responses.ts';
import { EDITS, type Plan } from './turn-plan.ts';

export interface Served extends Attempt {
  step: number;
  afterSignal: boolean;
}

export interface Seen extends Ended {
  served: Served[];
  /** In the default format. */
  printed: string | undefined;
  /** A line for each time that a shell command ran. */
  marks: string;
  /** How many edits were in the file just after the signal was sent, and at the end. */
  editsAtSignal: number | undefined;
  editsDone: number;
}

/** The edit that is under way when a run is told to stop, and one that may already be next in line. */
const EDITS_IN_FLIGHT = 2;

export function judge(plan: Plan, seen: Seen): Finding | undefined {
  const { served, report, last, killedBy } = seen;
  const remains = judgeRemains(seen);
  if (remains) return remains;
  // Only a run that reaches its end can put back an events file that one of its commands damaged.
  if (killedBy === 'SIGKILL' && plan.eventsInside && seen.marks) return judgeSteps(plan, served);
  if (editsAfterStop(plan, seen) > EDITS_IN_FLIGHT)
    return ['false successes', 'it went on editing after it was stopped'];
  const finding = judgeStream(seen, served.length) ?? judgeSteps(plan, served);
  if (finding || report.state === 'short') return finding;
  if (seen.marks && !last.sideEffects) return ['contradictions', 'a command ran, but sideEffects is false'];
  return (last.terminalReason === 'completed' ? judgeSuccess : judgeFailure)(plan, seen);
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
  return findFault('false successes', faults);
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
