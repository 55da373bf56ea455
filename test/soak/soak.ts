// Plays plans against the built command, several at once.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { RunEvent } from '../../src/protocol/events.ts';
import { verify } from '../../src/trace/verify.ts';
import { orUndefined } from '../../src/util/errors.ts';
import { modelServer } from '../support/model-server.ts';
import { counts, type Finding, judge, type Seen, type Served, triesAt } from './oracle.ts';
import { attemptOf, dice, type Plan, planOf, TOKEN } from './plan.ts';

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
/** Long enough that a busy machine is not taken for a silent model. Only a plan with a stall has it. */
const IDLE_TIMEOUT = '3s';
const HANG_MS = 60_000;
/** Runs spend part of their time waiting: in stalls, and before retries. */
const AT_ONCE = availableParallelism() * 3;

/** `tell` hears of each finding as it is made. */
export async function soak(runs: number[], seed: string, tell: (line: string) => void) {
  const root = mkdtempSync(join(tmpdir(), 'truerun-soak-'));
  const found = Object.fromEntries(counts.map((count) => [count, 0]));
  const tally = { endings: new Map<string, number>(), responses: new Map<string, number>() };
  const add = (map: Map<string, number>, key: string) => map.set(key, (map.get(key) ?? 0) + 1);
  const note = (run: number | string, [count, why]: Finding) => {
    found[count]!++;
    tell(`run ${run}, ${count}: ${why}`);
  };

  const queue = runs.values();
  const work = async () => {
    for (const run of queue) {
      const plan = planOf(seed, run);
      const seen = await play(plan, join(root, String(run)));
      add(tally.endings, seen.killedBy ? 'killed' : String(seen.last.terminalReason));
      for (const { fault } of seen.served) add(tally.responses, fault);
      const finding = judge(plan, seen);
      const faults = seen.served.map(({ fault, turn }) =>
        [fault, turn.cutAt ?? turn.corruptAt ?? []].flat().join(' at '),
      );
      if (finding) note(`${run} (${[plan.wire, ...faults, plan.signal?.name ?? []].flat().join(', ')})`, finding);
    }
  };
  await Promise.all(Array.from({ length: AT_ONCE }, work));

  // After SIGKILL it is the watchdog that ends a run's processes, a moment later.
  await sleep(1000);
  for (const { pid, run } of survivors(root)) {
    note(run, ['leftover processes', `process ${pid}`]);
    orUndefined(() => process.kill(pid, 'SIGKILL'));
  }
  rmSync(root, { recursive: true, force: true });
  return { found, ...tally };
}

async function play(plan: Plan, home: string): Promise<Seen> {
  const dir = join(home, 'work');
  const events = join(plan.eventsInside ? dir : home, 'events.ndjson');
  mkdirSync(dir, { recursive: true });
  for (const [name, content] of Object.entries(plan.files)) writeFileSync(join(dir, name), content);
  const read = (path: string) => orUndefined(() => readFileSync(path, 'utf8')) ?? '';
  const editsDone = () => Number(/^edit (\d+)/.exec(read(join(dir, 'big.txt')))?.[1] ?? 0);
  let editsAtSignal: number | undefined;

  const served: Served[] = [];
  const d = dice(`${plan.id}/play`);
  const signalAtStep = d.below(plan.steps.length);
  let signalled = false;
  let armed = false;
  const reached = (moment: string) => {
    const { signal } = plan;
    if (armed || signal?.after !== moment) return;
    armed = true;
    const send = () => {
      signalled = child.kill(signal.name) || signalled;
      if (signalled) editsAtSignal ??= editsDone();
    };
    setTimeout(send, signal.delayMs);
    if (signal.twice) setTimeout(send, signal.delayMs + d.below(20));
  };

  const server = await modelServer(plan.wire, ({ messages }, index) => {
    // However a child ends, its parent must go on.
    if (messages[0]!.text.includes('child')) return d.pick([{ text: 'Helped.' }, { status: 400 }, { cutAt: 50 }]);
    // The process that a command leaves behind earns a reminder, after which the answer is given again.
    const answer = plan.steps.at(-1)!;
    if (messages.at(-1)!.text.startsWith('This is still running')) return { ...answer, calls: answer.calls?.slice(-1) };
    const step = messages.filter(({ results }) => results.length > 0).length;
    served.push({ ...attemptOf(plan, step, triesAt(served, step), index), step, afterSignal: signalled });
    if (step === signalAtStep) reached('request');
    if (step === plan.steps.length - 1) reached('answer');
    return served.at(-1)!.turn;
  });
  const args = [
    ['run', '-m', server.model, '--allow', 'bash', '--max-retries', String(plan.retries)],
    plan.json ? ['--format', 'json'] : ['--events', events],
    plan.structured ? ['--output-schema', 'schema.json'] : [],
    plan.timeoutMs ? ['--timeout', `${plan.timeoutMs}ms`] : [],
    plan.deltas ? ['--deltas'] : [],
    plan.faults.flat().includes('stall') ? ['--idle-timeout', IDLE_TIMEOUT] : [],
  ];
  const child = spawn(process.execPath, [program, ...args.flat(), 'Do the task'], {
    cwd: dir,
    env: { PATH: process.env.PATH, HOME: home, TRUERUN_SANDBOX: 'off', GITHUB_TOKEN: TOKEN, ...server.env },
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  reached('spawn');
  const watchEdits = setInterval(
    () => plan.signal?.after === 'edit' && !armed && editsDone() > 0 && reached('edit'),
    10,
  );
  let hung = false;
  const watchdog = setTimeout(() => (hung = child.kill('SIGKILL')), HANG_MS);
  const [stdout, stderr, [code, killedBy]] = await Promise.all([
    text(child.stdout),
    text(child.stderr),
    once(child, 'close'),
  ]);
  clearTimeout(watchdog);
  clearInterval(watchEdits);
  await server.close();

  const stream = plan.json ? stdout : read(events);
  const lines: RunEvent[] = [];
  const report = await verify(Readable.from([Buffer.from(stream)]), (event) => lines.push(event));
  const store = join(home, '.local/share/truerun/sessions');
  const stored = (orUndefined(() => readdirSync(store)) ?? []).map((name) => read(join(store, name)));
  const seen = {
    served,
    hung,
    signalled,
    code,
    killedBy,
    report,
    lines,
    last: (lines.at(-1) ?? {}) as Seen['last'],
    marks: read(join(dir, 'marks')),
    printed: plan.json ? undefined : stdout,
    editsAtSignal,
    editsDone: editsDone(),
    output: [stdout, stderr, stream, ...stored, ...server.requests.map(({ raw }) => raw)],
  };
  rmSync(home, { recursive: true, force: true, maxRetries: 3 });
  return seen;
}

/** Whatever a run starts inherits its HOME. */
function survivors(root: string) {
  return readdirSync('/proc').flatMap((pid) => {
    const variables = orUndefined(() => readFileSync(`/proc/${pid}/environ`, 'utf8').split('\0'));
    const home = variables?.find((variable) => variable.startsWith(`HOME=${root}/`));
    return home ? { pid: Number(pid), run: home.split('/').at(-1)! } : [];
  });
}
