// What one run of the soak is asked to do, and what goes wrong in it. All of it follows from the seed and the run's number.
import { createHash } from 'node:crypto';
import { framesFor, type Turn, type Wire, wires } from '../support/model-server.ts';

export type Dice = ReturnType<typeof dice>;

export function dice(seed: string) {
  let throws = 0;
  const below = (bound: number) => createHash('sha256').update(`${seed}/${throws++}`).digest().readUInt32BE() % bound;
  return {
    below,
    percent: (chance: number) => below(100) < chance,
    pick: <T>(items: readonly T[]) => items[below(items.length)]!,
  };
}

/** A response, with what a correct client may make of it. This is written from the documented rules alone. */
export interface Attempt {
  fault: string;
  turn: Turn;
  mayPass: boolean;
  /** The reasons for which it may fail. */
  reasons: string[];
}

export type Plan = ReturnType<typeof planOf>;

const WORDS = [
  'plain ',
  'é日本語 ',
  '😀',
  '\n\n',
  '"quoted" ',
  '\\',
  '\u2028',
  'data: [DONE]\n\n',
  '"finish_reason":"stop"',
];
const BYTE_FAULTS = ['cut', 'cut', 'cut', 'reset', 'reset', 'corrupt', 'corrupt', 'corrupt', 'stall'] as const;

const REFUSALS: [Turn, string][] = [
  [{ status: 400 }, 'request_rejected'],
  [{ status: 401 }, 'auth'],
  [{ status: 429 }, 'rate_limit'],
  [{ status: 503 }, 'provider_unavailable'],
  [{ streamError: { status: 503 } }, 'provider_unavailable'],
  [{ streamError: { status: 503, thenStop: true } }, 'provider_unavailable'],
  [{ finish: 'error' }, 'model_error'],
  [{ finish: 'content-filter' }, 'content_filter'],
  [{ finish: { raw: 'never_heard_of' } }, 'unknown_finish'],
];

export function planOf(seed: string, run: number) {
  const d = dice(`${seed}/${run}`);
  const words = () => Array.from({ length: 1 + d.below(6) }, () => d.pick(WORDS));
  const calls = (step: number) => ({
    read: { filePath: 'notes.txt' },
    // It leaves a mark each time it runs, and a process that would outlive the soak.
    bash: { command: `echo ${step} >> marks; sleep 86400 & echo started` },
    task: { description: 'Help', prompt: 'You are the child.', subagent_type: 'explore' },
  });
  const steps = Array.from({ length: d.pick([0, 0, 1, 1, 2]) }, (_, step): Turn => {
    const name = d.pick(['read', 'bash', 'bash', 'task'] as const);
    return { calls: [{ name, input: calls(step)[name] }], ...(d.percent(30) && { text: words() }) };
  });
  const answer = [`Answer ${run}: `, ...words()];
  steps.push({ text: answer });

  const retries = d.pick([0, 0, 1]);
  const faults = steps.map(() => Array.from({ length: retries + 1 }, () => (d.percent(35) ? faultOf(d) : undefined)));
  const signal = d.percent(25) && {
    name: d.pick(['SIGINT', 'SIGINT', 'SIGTERM', 'SIGTERM', 'SIGHUP', 'SIGKILL'] as const),
    after: d.pick(['spawn', 'request', 'request', 'answer'] as const),
    delayMs: d.below(2 ** d.below(10)),
    twice: d.percent(20),
  };
  return {
    id: `${seed}/${run}`,
    wire: wires[run % wires.length]!,
    steps: steps.map((step) => (d.percent(20) ? { ...step, reasoning: words() } : step)),
    answer: answer.join(''),
    retries,
    faults,
    signal: signal || undefined,
    json: d.percent(75),
    deltas: d.percent(25),
  };
}

function faultOf(d: Dice) {
  return d.percent(70) ? d.pick(BYTE_FAULTS) : d.pick(REFUSALS);
}

/** The response to one try at one step. `index` counts the server's responses. */
export function attemptOf(plan: Plan, step: number, tries: number, index: number): Attempt {
  const d = dice(`${plan.id}/${step}/${tries}`);
  const fault = plan.faults[step]?.[tries];
  const base = plan.steps[step] ?? {};
  const whole: Turn = { ...base, finish: base.calls ? 'tool-calls' : 'stop' };
  const { size, finishStart, finishEnd } = layoutOf(plan.wire, whole, index);
  whole.splitAt = Array.from({ length: d.below(6) }, () => d.below(size));

  if (fault === undefined) {
    return { fault: 'none', turn: { ...whole, gzip: d.percent(10) }, mayPass: true, reasons: [] };
  }
  if (typeof fault !== 'string') {
    const [turn, reason] = fault;
    return { fault: 'refusal', turn: { ...whole, ...turn }, mayPass: false, reasons: [reason] };
  }
  // The bytes around the finish are where a verdict is most easily wrong.
  const at = d.percent(30) ? finishStart + d.below(size - finishStart) : d.below(size);
  if (fault === 'corrupt') {
    // A damaged byte that changes nothing may be overlooked: the answer and the marks show whether it did.
    return { fault, turn: { ...whole, corruptAt: at }, mayPass: true, reasons: ['stream_incomplete'] };
  }
  const end = ({ cut: undefined, reset: 'reset', stall: 'hang' } as const)[fault];
  const reasons = [fault === 'stall' ? 'idle_timeout' : 'stream_incomplete'];
  return { fault, turn: { ...whole, cutAt: at, end }, mayPass: at >= finishEnd, reasons };
}

/** Where the frame that carries the finish begins, and where its JSON ends. */
function layoutOf(wire: Wire, turn: Turn, index: number) {
  const frames = framesFor(wire, turn, index);
  const finish = frames.findIndex((frame) =>
    /"(finish_reason|finishReason|stop_reason)":"|^event: response.completed/.test(frame),
  );
  const bytes = (count: number) => Buffer.byteLength(frames.slice(0, count).join(''));
  return { size: bytes(frames.length), finishStart: bytes(finish), finishEnd: bytes(finish + 1) - '\n\n'.length };
}
