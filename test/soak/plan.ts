// What one run of the soak is asked to do, and what goes wrong in it. All of it follows from the seed and the run's number.
import { createHash } from 'node:crypto';
import { apiKey, framesFor, type Turn, type Wire, wires } from '../support/model-server.ts';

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
  [{ status: 404 }, 'request_rejected'],
  [{ status: 401 }, 'auth'],
  [{ status: 429 }, 'rate_limit'],
  [{ status: 503 }, 'provider_unavailable'],
  [{ streamError: { status: 503 } }, 'provider_unavailable'],
  [{ streamError: { status: 503, thenStop: true } }, 'provider_unavailable'],
  [{ finish: 'error' }, 'model_error'],
  [{ finish: 'content-filter' }, 'content_filter'],
  [{ finish: { raw: 'never_heard_of' } }, 'unknown_finish'],
];

export const TOKEN = 'ghs_Zk4vQ9xWm2LpR7tYb3Nc8HdJ';
export const EDITS = 25;

/** What git and clean-up scripts do to a file that they do not know. */
const DISTURBANCES = [
  'rm -f events.ndjson',
  'cp events.ndjson ../kept; rm events.ndjson; cp ../kept events.ndjson',
  'truncate -s 0 events.ndjson',
];

export function planOf(seed: string, run: number) {
  const d = dice(`${seed}/${run}`);
  const words = () => Array.from({ length: 1 + d.below(6) }, () => d.pick(WORDS));
  const json = d.percent(60);
  const eventsInside = !json && d.percent(70);
  // A key is placed so that a cut falls somewhere inside it.
  const keyAcross = (cut: number) => `${'n'.repeat(cut - 1 - d.below(apiKey.length - 1))}${apiKey} end\n`;
  const files = {
    'notes.txt': 'Some notes.\n',
    'wide.txt': keyAcross(500),
    'long.txt': keyAcross(50 * 1024),
    'schema.json': '{"type":"object"}',
  };
  // A command leaves a mark each time it runs, and a process that would outlive the soak.
  const command = (step: number, more: string) => [
    { name: 'bash', input: { command: `echo ${step} >> marks; sleep 86400 & ${more}` } },
  ];
  const edits = Array.from({ length: EDITS }, (_, at) => ({
    name: 'edit',
    input: { filePath: 'big.txt', oldString: `edit ${at};`, newString: `edit ${at + 1};` },
  }));
  const kinds: ((step: number) => Turn['calls'])[] = [
    () => [{ name: 'read', input: { filePath: d.pick(['notes.txt', 'long.txt']) } }],
    () => [{ name: 'grep', input: { pattern: 'end$', path: 'wide.txt' } }],
    () => [{ name: 'task', input: { description: 'Help', prompt: 'You are the child.', subagent_type: 'explore' } }],
    (step) => command(step, `printf %s $GITHUB_TOKEN; printf %${50 * 1024 - d.below(TOKEN.length)}s`),
    (step) => command(step, eventsInside ? d.pick(DISTURBANCES) : 'echo started'),
    (step) => command(step, eventsInside ? d.pick(DISTURBANCES) : 'echo started'),
  ];
  const steps = Array.from({ length: d.pick([0, 0, 1, 1, 2]) }, (_, step): Turn => {
    return { calls: d.pick(kinds)(step), ...(d.percent(30) && { text: words() }) };
  });
  const key = d.percent(30) ? apiKey.match(new RegExp(`.{1,${1 + d.below(12)}}`, 'g'))! : [];
  const answer = [`Answer ${run}: `, ...key, ...words()];
  const edited = d.percent(20);
  const structured = edited && d.percent(60);
  if (structured) steps.push({ calls: [...edits, { name: 'StructuredOutput', input: { answer: answer.join('') } }] });
  else steps.push(...(edited ? [{ calls: edits }] : []), { text: answer });

  const retries = d.pick([0, 0, 1]);
  const faults = steps.map(() => Array.from({ length: retries + 1 }, () => (d.percent(35) ? faultOf(d) : undefined)));
  const signal = d.percent(edited ? 45 : 25) && {
    name: d.pick(['SIGINT', 'SIGINT', 'SIGTERM', 'SIGTERM', 'SIGHUP', 'SIGKILL'] as const),
    after: edited ? ('edit' as const) : d.pick(['spawn', 'request', 'request', 'answer'] as const),
    delayMs: d.below(2 ** d.below(edited ? 6 : 10)),
    twice: d.percent(20),
  };
  return {
    id: `${seed}/${run}`,
    wire: wires[run % wires.length]!,
    steps: steps.map((step) => (d.percent(20) ? { ...step, reasoning: words() } : step)),
    answer: answer.join('').replace(apiKey, '[masked]'),
    files: edited ? { ...files, 'big.txt': `edit 0;\n${'line\n'.repeat(200_000)}` } : files,
    edited,
    structured,
    timeoutMs: edited && !signal && d.percent(60) ? 100 + d.below(900) : undefined,
    eventsInside,
    retries,
    faults,
    signal: signal || undefined,
    json,
    deltas: d.percent(40),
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
