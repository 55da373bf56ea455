// How much one `truerun serve` holds and how fast it goes, against a model server in this process. Linux only.
// After `npm run build`: npx tsx test/bench/service.ts [crowd] [steady] [readers] [sandboxed] [stored] [valkey]
import { execSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { Redis } from 'ioredis';
import pLimit from 'p-limit';
import { startValkey } from '../live/tools.ts';
import { modelServer, type Turns } from '../support/model-server.ts';
import { storeRuns } from './stored-runs.ts';

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
const token = 'token-for-the-benchmark';
const TICK_MS = 10;
const times = (count: number) => Array.from({ length: count }, (_, at) => at);

const newHome = () => mkdtempSync(join(tmpdir(), 'truerun-bench-'));

async function server(concurrency: number, turns: Turns, flags: string[] = [], home = newHome()) {
  const model = await modelServer('openai-compatible', turns, { keepRequests: false, checkHistory: false });
  const dir = join(home, 'work');
  mkdirSync(dir, { recursive: true });
  for (const at of times(10))
    writeFileSync(join(dir, `${at}.ts`), `export const value = ${at}; // and more\n`.repeat(60));
  const args = ['--dir', dir, '-m', model.model, '--concurrency', `${concurrency}`, ...flags];
  const env = { ...model.env, PATH: process.env.PATH, HOME: home, TRUERUN_TOKEN: token };
  const launch = async (...command: string[]) => {
    const child = spawn(process.execPath, [program, ...command, ...args], {
      env,
      stdio: ['ignore', 'inherit', 'pipe'],
    });
    const greeting = String(await once(child.stderr, 'data'));
    // The log of requests is read and dropped.
    child.stderr.resume();
    return { child, greeting };
  };
  const startedAt = performance.now();
  const { child, greeting } = await launch('serve', '--port', '0');
  const startSeconds = (performance.now() - startedAt) / 1000;
  const children = [child];
  const url = /http:\S+/.exec(greeting)![0];
  const agent = new Agent({ keepAlive: true });
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const api = async (path: string, body?: string) => {
    const sent = request(`${url}/v1${path}`, { agent, headers, method: body ? 'POST' : 'GET' }).end(body);
    return text((await once(sent, 'response'))[0]);
  };
  const proc = (name: string) => readFileSync(`/proc/${child.pid}/${name}`, 'utf8');
  const submit = async (more = {}) =>
    JSON.parse(await api('/runs', JSON.stringify({ message: 'Review the change', ...more }))).id as string;
  const runWith = async (more: object) => {
    const { result } = JSON.parse(await api(`/runs/${await submit(more)}?wait=10m`));
    if (result.exitCode !== 0) throw new Error(result.error.message);
    return result;
  };
  return {
    api,
    submit,
    runWith,
    run: () => runWith({}),
    dir,
    startSeconds,
    addWorker: async () => void children.push((await launch('worker')).child),
    /** Of the server and all processes beneath it, with shared pages counted once. */
    treeMegabytes: () => Math.round(sumProportionalKB(child.pid!) / 1024),
    megabytes: (name: 'VmRSS' | 'VmHWM') => Math.round(Number(proc('status').split(name)[1].match(/\d+/)) / 1024),
    /** Seconds on the clock, and milliseconds of the server's CPU. */
    async time(work: () => Promise<unknown>) {
      const cpu = () =>
        proc('stat')
          .split(' ')
          .slice(13, 15)
          .reduce((sum, ticks) => sum + Number(ticks) * TICK_MS, 0);
      const [started, used] = [performance.now(), cpu()];
      await work();
      return { seconds: (performance.now() - started) / 1000, cpuMs: cpu() - used };
    },
    async stop() {
      agent.destroy();
      await Promise.all([...children.map((each) => each.kill() && once(each, 'close')), model.close()]);
    },
    async close() {
      await this.stop();
      rmSync(home, { recursive: true });
    },
  };
}

function sumProportionalKB(pid: number): number {
  const own = Number(/^Pss:\s+(\d+)/m.exec(readFileSync(`/proc/${pid}/smaps_rollup`, 'utf8'))![1]);
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  return children.reduce((sum, child) => sum + sumProportionalKB(Number(child)), own);
}

/** Returns a function that resolves once it has been called `count` times, and `then` has run. */
function barrier(count: number, then = () => {}) {
  const held: (() => void)[] = [];
  return () =>
    new Promise<void>((go) => {
      if (held.push(go) < count) return;
      then();
      for (const release of held) release();
    });
}

const STORED_RUNS = 100_000;
const QUERIES = [
  '/runs',
  '/runs?tenant=team-10&reason=check_failed',
  '/runs?label=pr=3',
  // Each of these matches thousands of runs, and no run has both.
  '/runs?tenant=team-10&reason=completed',
  '/usage?by=tenant',
  '/usage?by=model',
  '/usage?by=label:repo',
  '/usage?by=label:pr',
];

/** Times the queries on a server that has just started on many stored runs. */
async function timeStoredRuns(url?: string) {
  const [home, turns] = [newHome(), [{ text: 'Done.' }]];
  const first = await server(1, turns, [], home);
  const result = await first.run();
  await first.stop();
  const folders = join(home, '.local/share/truerun/service');
  await storeRuns(STORED_RUNS, result, url ? { url } : { folder: join(folders, readdirSync(folders)[0]) });
  const service = await server(1, turns, url ? ['--queue', url] : [], home);
  const start = `starts in ${service.startSeconds.toFixed(1)} s, ${service.megabytes('VmRSS')} MB`;
  console.log(`${STORED_RUNS} runs stored ${url ? 'in Valkey' : 'on disk'}: the server ${start}`);
  for (const query of QUERIES) {
    let answer: any;
    const samples = [];
    for (const _ of times(5)) {
      const { seconds } = await service.time(async () => (answer = await service.api(query)));
      samples.push(Math.round(seconds * 1000));
    }
    const { runs, rows } = JSON.parse(answer);
    console.log(`  ${query}: ${(runs ?? rows).length} rows, at worst ${Math.max(...samples)} ms of 5`);
  }
  await service.close();
}

/** Nine turns that each read a file, then an answer. Each takes 200 ms. */
function tenTurns(beforeFirst: () => Promise<void> | void): Turns {
  return async ({ raw }) => {
    const step = raw.split('"role":"tool"').length - 1;
    if (step === 0) await beforeFirst();
    const calls = step < 9 ? [{ name: 'read', input: { filePath: `${step}.ts` } }] : [];
    return { delayMs: 200, text: 'I have looked at that, and go on. ', calls };
  };
}

const benchmarks: Record<string, () => Promise<void>> = {
  async crowd() {
    const RUNS = 500;
    // No run gets its first answer until all have asked, so they are in flight together for certain.
    const service = await server(RUNS, tenTurns(barrier(RUNS)));
    const { seconds, cpuMs } = await service.time(() => Promise.all(times(RUNS).map(service.run)));
    const cpu = `${(cpuMs / RUNS).toFixed(1)} ms of CPU a run`;
    console.log(
      `${RUNS} ten-turn runs at once: peak ${service.megabytes('VmHWM')} MB, ${seconds.toFixed(1)} s, ${cpu}`,
    );
    await service.close();
  },

  async steady() {
    const [ROUNDS, RUNS] = [10, 1000];
    const service = await server(16, [{ text: 'Done.' }]);
    for (const round of times(ROUNDS)) {
      const { seconds, cpuMs } = await service.time(() => pLimit(32).map(times(RUNS), service.run));
      const figures = `${Math.round(RUNS / seconds)} a second, ${(cpuMs / RUNS).toFixed(1)} ms of CPU a run`;
      console.log(`${(round + 1) * RUNS} one-turn runs: ${figures}, ${service.megabytes('VmRSS')} MB`);
    }
    await service.close();
  },

  async readers() {
    const service = await server(
      1,
      tenTurns(() => {}),
    );
    await service.run();
    for (const count of [1, 1000]) {
      const id = await service.submit();
      let streams: string[] = [];
      const read = async () => (streams = await Promise.all(times(count).map(() => service.api(`/runs/${id}/events`))));
      const { cpuMs } = await service.time(read);
      if (new Set(streams).size !== 1) throw new Error('The readers disagree.');
      const { durationMs } = JSON.parse(streams[0].trim().split('\n').at(-1)!);
      const figures = `${(durationMs / 1000).toFixed(1)} s, ${cpuMs} ms of CPU, peak ${service.megabytes('VmHWM')} MB`;
      console.log(`A ten-turn run read by ${count}: ${figures}`);
    }
    await service.close();
  },

  async sandboxed() {
    const RUNS = 100;
    let megabytes = 0;
    const gather = barrier(RUNS, () => (megabytes = service.treeMegabytes()));
    const turns: Turns = async ({ raw }) => {
      if (!raw.includes('"role":"tool"')) return { calls: [{ name: 'bash', input: { command: 'echo >> 0.ts' } }] };
      await gather();
      return { text: 'Done.' };
    };
    const service = await server(RUNS, turns, ['--allow', 'bash']);
    execSync('git init -q && git add . && git -c user.name=a -c user.email=a@example.com commit -qm a', {
      cwd: service.dir,
    });
    const { seconds } = await service.time(() =>
      pLimit(RUNS).map(times(RUNS), () => service.runWith({ repo: service.dir })),
    );
    const figures = `${megabytes} MB in all, the server's peak ${service.megabytes('VmHWM')} MB, ${seconds.toFixed(1)} s`;
    console.log(`${RUNS} runs at once, each with a checkout and a sandbox: ${figures}`);
    await service.close();
  },

  stored: () => timeStoredRuns(),

  async valkey() {
    const RUNS = 2000;
    const valkey = await startValkey();
    const redis = new Redis(valkey.url);
    const info = async (name: string) => Number(new RegExp(`^${name}:(\\S+)`, 'm').exec(await redis.info())![1]);
    const service = await server(16, [{ text: 'Done.' }], ['--queue', valkey.url]);
    await service.addWorker();
    const { seconds } = await service.time(() => pLimit(32).map(times(RUNS), service.run));
    const cpuMs = ((await info('used_cpu_sys')) + (await info('used_cpu_user'))) * 1000;
    const cost = `${(cpuMs / RUNS).toFixed(2)} ms of its CPU and ${Math.round((await info('used_memory')) / RUNS / 1024)} KB a run`;
    console.log(`${RUNS} one-turn runs through Valkey: ${Math.round(RUNS / seconds)} a second, ${cost}`);
    await service.close();
    await redis.flushall();
    await timeStoredRuns(valkey.url);
    redis.disconnect();
    await valkey.stop();
  },
};

const asked = process.argv.slice(2);
for (const name of asked.length > 0 ? asked : Object.keys(benchmarks)) await benchmarks[name]();
