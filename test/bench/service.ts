// How much one `truerun serve` holds and how fast it goes, against a model server in this process. Linux only.
// After `npm run build`: npx tsx test/bench/service.ts [crowd] [steady] [readers]
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import pLimit from 'p-limit';
import { modelServer, type Turns } from '../support/model-server.ts';

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
const token = 'token-for-the-benchmark';
const TICK_MS = 10;
const times = (count: number) => Array.from({ length: count }, (_, at) => at);

async function server(concurrency: number, turns: Turns) {
  const model = await modelServer('openai-compatible', turns, { keepRequests: false, checkHistory: false });
  const home = mkdtempSync(join(tmpdir(), 'truerun-bench-'));
  const dir = join(home, 'work');
  mkdirSync(dir);
  for (const at of times(10))
    writeFileSync(join(dir, `${at}.ts`), `export const value = ${at}; // and more\n`.repeat(60));
  const args = ['serve', '--port', '0', '--dir', dir, '-m', model.model, '--concurrency', `${concurrency}`];
  const env = { ...model.env, HOME: home, TRUERUN_SANDBOX: 'off', TRUERUN_TOKEN: token };
  const child = spawn(process.execPath, [program, ...args], { env, stdio: ['ignore', 'inherit', 'pipe'] });
  const url = /http:\S+/.exec(String(await once(child.stderr, 'data')))![0];
  const agent = new Agent({ keepAlive: true });
  const headers = { authorization: `Bearer ${token}`, 'content-type': 'application/json' };
  const api = async (path: string, body?: string) => {
    const sent = request(`${url}/v1/runs${path}`, { agent, headers, method: body ? 'POST' : 'GET' }).end(body);
    return text((await once(sent, 'response'))[0]);
  };
  const proc = (name: string) => readFileSync(`/proc/${child.pid}/${name}`, 'utf8');
  const submit = async () => JSON.parse(await api('', '{"message":"Review the change"}')).id as string;
  return {
    api,
    submit,
    run: async () => {
      const { result } = JSON.parse(await api(`/${await submit()}?wait=10m`));
      if (result.exitCode !== 0) throw new Error(result.error.message);
    },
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
    async close() {
      agent.destroy();
      child.kill();
      await Promise.all([once(child, 'close'), model.close()]);
      rmSync(home, { recursive: true });
    },
  };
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
    const held: (() => void)[] = [];
    const gather = () => new Promise<void>((go) => held.push(go) === RUNS && held.forEach((release) => release()));
    const service = await server(RUNS, tenTurns(gather));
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
      const read = async () => (streams = await Promise.all(times(count).map(() => service.api(`/${id}/events`))));
      const { cpuMs } = await service.time(read);
      if (new Set(streams).size !== 1) throw new Error('The readers disagree.');
      const { durationMs } = JSON.parse(streams[0].trim().split('\n').at(-1)!);
      const figures = `${(durationMs / 1000).toFixed(1)} s, ${cpuMs} ms of CPU, peak ${service.megabytes('VmHWM')} MB`;
      console.log(`A ten-turn run read by ${count}: ${figures}`);
    }
    await service.close();
  },
};

const asked = process.argv.slice(2);
for (const name of asked.length > 0 ? asked : Object.keys(benchmarks)) await benchmarks[name]();
