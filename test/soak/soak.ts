// Plays runs of every kind against the built command, several at once. Each follows from the seed and its number.
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { orUndefined } from '../../src/util/errors.ts';
import { dice } from './dice.ts';
import { type JobKind, planJob } from './job-plan.ts';
import { playJob } from './jobs.ts';
import { read } from './launch.ts';
import { counts, type Finding, type Played } from './oracle.ts';
import { startService } from './tenants.ts';
import { playTurns } from './turns.ts';

/** Runs spend part of their time waiting: in stalls, and before retries. */
const AT_ONCE = availableParallelism() * 3;
/** How many of 100 runs are of each kind. */
const SHARES = { turns: 75, checks: 7, wrap: 8, tenants: 10 };
const KINDS = Object.entries(SHARES).flatMap(([kind, share]) => Array<string>(share).fill(kind));

/** `tell` hears of each finding as it is made. With `only`, every run is of that kind. */
export async function soak(runs: number[], seed: string, tell: (line: string) => void, only?: string) {
  if (only && !KINDS.includes(only)) throw new Error(`The kinds are ${Object.keys(SHARES).join(', ')}.`);
  const root = mkdtempSync(join(tmpdir(), 'truerun-soak-'));
  const found = Object.fromEntries(counts.map((count) => [count, 0]));
  const [kinds, endings, responses] = [new Map<string, number>(), new Map<string, number>(), new Map<string, number>()];
  const add = (map: Map<string, number>, key: string) => map.set(key, (map.get(key) ?? 0) + 1);
  const note = (run: number | string, [count, why]: Finding) => {
    found[count]!++;
    tell(`run ${run}, ${count}: ${why}`);
  };
  let service: ReturnType<typeof startService> | undefined;
  const play = async (kind: string, run: number, folder: string): Promise<Played> => {
    if (kind === 'turns') return playTurns(seed, run, folder);
    const plan = planJob(seed, run, kind as JobKind);
    return kind === 'tenants'
      ? (await (service ??= startService(root))).play(plan, run, folder)
      : playJob(plan, folder);
  };

  const queue = runs.values();
  const work = async () => {
    for (const run of queue) {
      const kind = only ?? dice(`${seed}/${run}/kind`).pick(KINDS);
      const folder = join(root, String(run));
      const { traits, ending, faults, finding } = await play(kind, run, folder);
      rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
      add(kinds, kind);
      add(endings, ending);
      for (const fault of faults) add(responses, fault);
      if (finding) note(`${run} (${[kind, ...traits].join(', ')})`, finding);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));
  for (const finding of (await (await service)?.stop()) ?? []) note('of the server', finding);

  // After SIGKILL it is the watchdog that ends a run's processes, a moment later.
  for (let tries = 0; tries < 20 && listSurvivors(root).length > 0; tries++) await sleep(250);
  for (const { pid, run } of listSurvivors(root)) {
    note(run, ['leftover processes', `process ${pid}, ${read(`/proc/${pid}/comm`).trim()}`]);
    orUndefined(() => process.kill(pid, 'SIGKILL'));
  }
  rmSync(root, { recursive: true, force: true });
  return { found, kinds, endings, responses };
}

/** Whatever a run starts has the run's folder in a variable or, as truerun's helpers do, in an argument. */
function listSurvivors(root: string) {
  return readdirSync('/proc').flatMap((pid) => {
    const [, rest] = /^\d/.test(pid)
      ? (read(`/proc/${pid}/environ`) + read(`/proc/${pid}/cmdline`)).split(`${root}/`)
      : [];
    return rest ? { pid: Number(pid), run: /^\w*/.exec(rest)![0] } : [];
  });
}
