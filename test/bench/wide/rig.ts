// Ways to drive the built program. Each throws unless the job was done.
import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, rmSync } from 'node:fs';
import { Agent, request } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { modelServer, type Turns } from '../../support/model-server.ts';
import type { Sandbox } from '../../support/sandbox.ts';
import { measure } from '../measure.ts';

export interface Sample {
  ms: number;
  /** Of truerun over its whole life, and of the processes that it waited for. */
  cpuMs: number;
  /** Of truerun's own process. */
  mb: number;
  /** To the model. */
  sentBytes?: number;
}

export const pathOf = (relative: string) => fileURLToPath(new URL(relative, import.meta.url));
export const program = pathOf('../../../dist/truerun.cjs');
export const MODEL = 'openai-compatible/mock-model';
const TOKEN = 'token-for-the-benchmark';

/** Flags for Node itself, such as `--cpu-prof`, are passed on from BENCH_NODE_FLAGS. */
function probed(box: Sandbox) {
  const file = join(box.root, 'usage.json');
  rmSync(file, { force: true });
  return {
    flags: [...(process.env.BENCH_NODE_FLAGS?.split(' ') ?? []), '--require', pathOf('probe.cjs')],
    options: { cwd: box.dir, env: { ...box.env, BENCH_USAGE: file, TRUERUN_TOKEN: TOKEN } },
    usage: (): Omit<Sample, 'ms'> => JSON.parse(readFileSync(file, 'utf8')),
  };
}

/** From spawn to exit. */
export async function node(box: Sandbox, args: string[], expected: string): Promise<Sample & { stdout: string }> {
  const { flags, options, usage } = probed(box);
  const { ms, code, stdout, stderr } = await measure([process.execPath, ...flags, ...args], options);
  assert(code === 0 && stdout.includes(expected), `Exit ${code}, wanted "${expected}": ${stdout.slice(-900)}${stderr}`);
  return { ms, stdout, ...usage() };
}

/** Does the work with a model server that plays these turns. */
export async function withModel<T>(box: Sandbox, turns: Turns, work: () => Promise<T>): Promise<T> {
  const server = await modelServer('openai-compatible', turns, { keepRequests: false, checkHistory: false });
  Object.assign(box.env, server.env);
  return work().finally(() => server.close());
}

/** A client that does as little as it can, so that the time is the agent's. */
export async function acp(box: Sandbox, protocolVersion: number, nodeFlags: string[] = []) {
  const { flags, options, usage } = probed(box);
  const started = performance.now();
  const child = spawn(process.execPath, [...flags, ...nodeFlags, program, 'acp', '-m', MODEL], options);
  const closed = once(child, 'close');
  let answer: (frame: any) => void;
  let updates = 0;
  createInterface({ input: child.stdout })
    .on('line', (line) => (line.startsWith('{"jsonrpc":"2.0","id"') ? answer(JSON.parse(line)) : updates++))
    .on('close', () => answer({ error: { message: 'The agent left.' } }));
  async function call(method: string, params: object) {
    child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: 1, method, params })}\n`);
    const { result, error } = await new Promise<any>((resolve) => (answer = resolve));
    assert(!error, error?.message);
    return result;
  }
  /** The time is from spawn to the last answer. */
  async function end(): Promise<Sample & { updates: number }> {
    const ms = performance.now() - started;
    child.stdin.end();
    await closed;
    return { ms, updates, ...usage() };
  }
  await call('initialize', { protocolVersion, info: { name: 'bench', version: '1' } });
  return { child, call, end };
}

/** Calls a route, with POST if there is a body, and gives the answer's text. */
export type Api = (path: string, body?: object) => Promise<string>;

/** From the spawn of a new server until the work is done. */
export async function withServer(box: Sandbox, args: string[], work: (api: Api) => Promise<void>): Promise<Sample> {
  const { flags, options, usage } = probed(box);
  const started = performance.now();
  const child = spawn(process.execPath, [...flags, program, 'serve', '--port', '0', '-m', MODEL, ...args], options);
  const closed = once(child, 'close');
  const agent = new Agent();
  let ms: number;
  try {
    const greeting = String(await once(child.stderr, 'data'));
    const url = /http:\S+/.exec(greeting)?.[0] ?? assert.fail(greeting);
    const headers = { authorization: `Bearer ${TOKEN}`, 'content-type': 'application/json' };
    await work(async (path, body) => {
      const sent = request(url + path, { agent, headers, method: body ? 'POST' : 'GET' }).end(JSON.stringify(body));
      const [response] = await once(sent, 'response');
      const answer = await text(response);
      assert(response.statusCode < 300, answer);
      return answer;
    });
    ms = performance.now() - started;
  } finally {
    child.kill();
    await closed;
  }
  return { ms, ...usage() };
}

/** Submits a run that must complete, and gives its result once each reader has the whole stream. */
export async function runOverHttp(api: Api, fields: object = {}, readers = 1) {
  const { id } = JSON.parse(await api('/v1/runs', { message: 'Do the task', ...fields }));
  const streams = await Promise.all(Array.from({ length: readers }, () => api(`/v1/runs/${id}/events`)));
  const result = JSON.parse(streams[0]!.trim().split('\n').at(-1)!);
  assert.deepEqual([result.exitCode, new Set(streams).size], [0, 1], result.error?.message);
  return result;
}

/** One run on a new server. */
export function overHttp(box: Sandbox, readers: number, expected: string): Promise<Sample> {
  return withServer(box, [], async (api) => assert.equal((await runOverHttp(api, {}, readers)).text, expected));
}
