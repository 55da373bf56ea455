// One agent process and one model server for many tests. Each test has a session and a workspace of its own.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { afterAll, expect, type TestContext } from 'vitest';
import { type AcpLaunch, type Frame, startAcp } from '../support/acp-client.ts';
import { type ModelRequest, modelServer, type Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { parseEvents } from '../support/truerun.ts';

export type Script = Turn[] | ((request: ModelRequest, index: number) => Turn | Promise<Turn>);

export const MODEL = 'openai-compatible/mock-model';
export const KEYLESS = 'anthropic/no-key';
const priced = { limit: { context: 100_000 }, cost: { input: 1, output: 2 } };
const config = {
  provider: {
    'openai-compatible': { models: { 'mock-model': priced, other: {} } },
    anthropic: { models: { 'no-key': {} } },
  },
};

export function rig({ args = [], env, ...launch }: AcpLaunch) {
  const cleanUps: (() => unknown)[] = [];
  const whenDone = (cleanUp: () => unknown) => void cleanUps.unshift(cleanUp);
  afterAll(async () => {
    for (const cleanUp of cleanUps) await cleanUp();
  });
  const scripts = new Map<string, { script: Script; requests: ModelRequest[] }>();

  async function start() {
    const server = await modelServer(
      'openai-compatible',
      (request) => {
        // A summary's request names no workspace, but quotes a prompt that does.
        const { script, requests } = [...scripts].find(([dir]) => request.raw.includes(dir))![1];
        const index = requests.push(request) - 1;
        return Array.isArray(script) ? (script[index] ?? script.at(-1)!) : script(request, index);
      },
      { keepRequests: false, checkHistory: false },
    );
    whenDone(() => server.close());
    const box = sandbox({}, whenDone as never);
    const file = join(box.root, 'events.ndjson');
    const acp = await startAcp({
      ...launch,
      box,
      whenDone,
      args: ['-m', MODEL, '--max-retries', '1', '--events', file, ...args],
      env: { ...server.env, TRUERUN_CONFIG_CONTENT: JSON.stringify(config), ...env },
    });
    whenDone(acp.end);
    return { acp, events: () => parseEvents(existsSync(file) ? readFileSync(file, 'utf8') : '') };
  }
  let started: ReturnType<typeof start> | undefined;

  return async (context: TestContext, script: Script, { files = {}, ...params }: Frame = {}) => {
    const { acp, events } = await (started ??= start());
    const box = sandbox(files, context.onTestFinished);
    const requests: ModelRequest[] = [];
    scripts.set(box.dir, { script, requests });
    const session = await acp.open({ cwd: box.dir, ...params });
    return { ...session, acp, box, requests, events, mark: () => acp.frames.length };
  };
}

/** A quick retry. */
export const down: Turn = {
  status: 500,
  error: { message: 'the backend fell over' },
  headers: { 'retry-after-ms': '1' },
};
export const rejected: Turn = { status: 404, error: { message: 'no such model' } };
export const hang: Turn = { text: 'Thinking', end: 'hang' };
export const calling = (name: string, input: object, id = name): Turn => ({ calls: [{ name, input, id }] });
export const isChild = (request: ModelRequest) => request.system.includes('nother agent');
export const task = (more: object = {}) =>
  calling('task', { description: 'Dig', prompt: 'Dig in', subagent_type: 'general', ...more });
export const kinds = (updates: Frame[], kind: string) => updates.filter((update) => update.sessionUpdate === kind);
export const closings = (updates: Frame[]) => updates.filter((update) => update.stopReason);
export const states = (updates: Frame[]) => kinds(updates, 'state_update').map((update) => update.state);

export function mcpServer(version: number, options: object = {}, env: object[] = []) {
  const script = fileURLToPath(new URL('../support/mcp-server.mjs', import.meta.url));
  return {
    ...(version === 2 && { type: 'stdio' }),
    name: 'db',
    command: process.execPath,
    args: [script, JSON.stringify(options)],
    env,
  };
}

/** A promise that the test resolves, to hold a model's answer back. */
export function gate<T = void>() {
  let open!: (value: T) => void;
  return Object.assign(new Promise<T>((resolve) => (open = resolve)), { open });
}

/** Checks that the turn failed, in the shape that this kind of client must get, and gives the message. */
export function expectFailure({ version, air }: AcpLaunch, turn: Frame, code: number): string {
  const recorded = air && code !== -32000;
  expect(turn.record?.severity).toBe(recorded ? 'error' : undefined);
  if (version === 1 && recorded && code !== -32003) {
    expect(turn.stopReason).toBe('end_turn');
    return turn.record.title;
  }
  if (version === 1) expect(turn.response).toMatchObject({ error: { code } });
  else {
    expect(closings(turn.updates)).toMatchObject([{ state: 'idle', stopReason: 'error' }]);
    expect(turn.error).toEqual({ code, message: expect.any(String) });
  }
  // A v1 editor shows the error of a request by itself.
  expect(turn.text.includes(turn.error.message)).toBe(version === 2 && !recorded);
  return turn.error.message;
}
