// What a run of turns is asked to do, and what goes wrong in it.
import { apiKey, type Turn, wires } from '../support/model-server.ts';
import { dice } from './dice.ts';
import { TOKEN } from './oracle.ts';
import { chooseFault } from './responses.ts';

export type Plan = ReturnType<typeof planTurns>;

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

export const EDITS = 25;

/** What git and clean-up scripts do to a file that they do not know. */
const DISTURBANCES = [
  'rm -f events.ndjson',
  'cp events.ndjson ../kept; rm events.ndjson; cp ../kept events.ndjson',
  'truncate -s 0 events.ndjson',
];

export function planTurns(seed: string, run: number) {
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
  const edited = d.percent(10);
  const structured = edited && d.percent(60);
  if (structured) steps.push({ calls: [...edits, { name: 'StructuredOutput', input: { answer: answer.join('') } }] });
  else steps.push(...(edited ? [{ calls: edits }] : []), { text: answer });

  const retries = d.pick([0, 0, 1]);
  const faults = steps.map(() =>
    Array.from({ length: retries + 1 }, () => (d.percent(35) ? chooseFault(d) : undefined)),
  );
  const signal = d.percent(edited ? 45 : 25) && {
    name: d.pick(['SIGINT', 'SIGINT', 'SIGTERM', 'SIGTERM', 'SIGHUP', 'SIGKILL'] as const),
    after: edited ? ('edit' as const) : d.pick(['spawn', 'request', 'request', 'answer'] as const),
    delayMs: d.below(2 ** d.below(edited ? 6 : 10)),
    againMs: d.percent(20) ? d.below(20) : undefined,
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
    isSandboxed: d.percent(10),
  };
}
