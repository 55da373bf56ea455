// `npm run bench:wrap` measures what `truerun wrap` adds: to a run, to a call's first byte, and in memory.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { modelServer, type Turn } from '../support/model-server.ts';
import { measure, median, printTable } from './measure.ts';

const path = (name: string) => fileURLToPath(new URL(name, import.meta.url));
const cwd = mkdtempSync(join(tmpdir(), 'truerun-bench-'));
const MODES = ['direct', 'off', 'on'] as const;
const look: Turn = { calls: [{ name: 'look' }] };
/** The time that a quick tool takes between two calls. */
const TOOL_MS = 10;
const wire = 'anthropic';

/** Runs the scripted program once. `onCall` gets the index of each call, and the id of the process that was started. */
async function runOnce(
  mode: (typeof MODES)[number],
  calls: number,
  output = '',
  onCall?: (at: number, pid: number) => void,
) {
  let pid = 0;
  const turn = (_request: unknown, at: number) => {
    onCall?.(at, pid);
    return at < calls - 1 ? look : { text: 'Done.' };
  };
  const server = await modelServer(wire, turn, { checkHistory: false, keepRequests: false });
  const steps = [{ wire }, { wire, answer: ['call_N_0'], output: `N ${output}`, times: calls - 1, pause: TOOL_MS }];
  const program = [process.execPath, path('../support/wrapped-program.mjs'), JSON.stringify(steps)];
  const wrap = [process.execPath, path('../../dist/truerun.cjs'), 'wrap', '--sandbox', mode, '--'];
  const env = { PATH: process.env.PATH!, HOME: join(cwd, 'home'), ...server.env, ANTHROPIC_BASE_URL: server.origin };
  const onSpawn = (child: { pid?: number }) => void (pid = child.pid!);
  const ran = await measure(mode === 'direct' ? program : [...wrap, ...program], {
    cwd,
    env,
    onSpawn,
    limitMs: 600_000,
  });
  await server.close();
  const firstBytes: number[] = ran.stdout.split('\n').flatMap((line) => (line ? JSON.parse(line).firstByteMs : []));
  if (ran.code !== 0 || firstBytes.length !== calls) throw new Error(`A run (${mode}) failed: ${ran.stderr}`);
  return { ms: ran.ms, firstBytes };
}

/**
 * What each mode adds to the program's own median, and in brackets to its fastest time, which other work on the
 * machine disturbs less. The modes take turns, and the first round only warms up.
 */
async function compare(rounds: number, sample: (mode: (typeof MODES)[number]) => Promise<number[]>) {
  const samples = MODES.map((): number[] => []);
  for (let round = 0; round <= rounds; round++) {
    for (const [at, mode] of MODES.entries()) {
      const values = await sample(mode);
      if (round > 0) samples[at]!.push(...values);
    }
  }
  const [direct, ...wrapped] = samples.map((values) => [median(values), Math.min(...values)]);
  const added = wrapped.map((figures) => figures.map((figure, at) => `+${(figure - direct![at]!).toFixed(1)}`));
  return [direct!.map((figure) => figure.toFixed(1)), ...added].map(([usual, fastest]) => `${usual} (${fastest})`);
}

const KILOBYTE = 'x'.repeat(1000);
const firstByte = (output: string) => compare(3, async (mode) => (await runOnce(mode, 40, output)).firstBytes);
printTable([
  ['ms', 'the program alone', 'sandbox off', 'sandbox on', 'target'],
  ['a run of one call', ...(await compare(21, async (mode) => [(await runOnce(mode, 1)).ms])), '+200'],
  ['first byte, requests of 4 KB', ...(await firstByte('')), '+3'],
  ['first byte, requests of 100 KB', ...(await firstByte(KILOBYTE.repeat(5))), '+3'],
]);

const resident: number[] = [];
await runOnce('on', 1000, KILOBYTE, (at, pid) => {
  resident[at] = Number(/VmRSS:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))![1]) / 1024;
});
const ends = [200, 400, 600, 800, 1000];
printTable([
  ['calls, with a history that grows to 1.2 MB', ...ends.map((end) => `${end - 199} to ${end}`)],
  ["truerun's resident memory, median MB", ...ends.map((end) => median(resident.slice(end - 200, end)).toFixed(0))],
]);
rmSync(cwd, { recursive: true });
