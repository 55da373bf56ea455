// A raw JSON-RPC client of `truerun acp`, for both versions. Every frame that the agent sends is checked against the
// SDK's published schema, and a bad one fails the test when it ends.
import { spawn } from 'node:child_process';
import { EventEmitter, once } from 'node:events';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, onTestFinished } from 'vitest';
import { type Sandbox, sandbox } from './sandbox.ts';
import { program } from './truerun.ts';

export type Frame = Record<string, any>;

export interface AcpLaunch {
  /** 2 by default. */
  version?: 1 | 2;
  air?: boolean;
  capabilities?: object;
  args?: string[];
  env?: Record<string, string | undefined>;
  box?: Sandbox;
  /** Takes the clean-up. A concurrent test gives its own `onTestFinished`. */
  whenDone?: (cleanUp: () => void) => void;
}

export const AIR = { jetbrains: { air: { version: 1, capabilities: ['sessionFailure'] } } };

const ajv = new Ajv2020({ strict: false, validateFormats: false, inlineRefs: false, code: { optimize: false } });
/** The schema's enums are open, so a misspelt value would pass it. */
const CLOSED = {
  stopReason: ['end_turn', 'max_tokens', 'max_turn_requests', 'refusal', 'cancelled', 'error'],
  state: ['running', 'requires_action', 'idle'],
  status: ['pending', 'in_progress', 'completed', 'failed', 'cancelled'],
};

function problemOf(version: number, frame: Frame, answered: string | undefined): string | undefined {
  const schema = createRequire(import.meta.url)(`@agentclientprotocol/sdk/schema/v${version}/schema.unstable.json`);
  if (!ajv.schemas[`v${version}`]) ajv.addSchema({ $defs: schema.$defs }, `v${version}`, undefined, false);
  const suffix = !frame.method ? 'Response' : 'id' in frame ? 'Request' : 'Notification';
  const name = frame.error
    ? 'Error'
    : Object.keys(schema.$defs).find(
        (key) => key.endsWith(suffix) && schema.$defs[key]['x-method'] === (frame.method ?? answered),
      );
  if (frame.jsonrpc !== '2.0' || !name) return 'it is not a frame of the protocol';
  const fits = ajv.getSchema(`v${version}#/$defs/${name}`)!;
  if (!fits(frame.error ?? frame.params ?? frame.result)) return ajv.errorsText(fits.errors?.slice(0, 5));
  const update = frame.params?.update;
  const kinds = schema.$defs.SessionUpdate.anyOf ?? schema.$defs.SessionUpdate.oneOf;
  if (update && !kinds.some((kind: Frame) => kind.properties.sessionUpdate.const === update.sessionUpdate)) {
    return 'there is no such update';
  }
  return Object.entries(CLOSED).find(
    ([key, words]) => typeof update?.[key] === 'string' && !words.includes(update[key]),
  )?.[0];
}

/** Starts `truerun acp`, and says nothing yet. */
export function spawnAcp({
  version = 2,
  args = [],
  env,
  whenDone = onTestFinished,
  box = sandbox({}, whenDone as never),
}: AcpLaunch = {}) {
  const child = spawn(process.execPath, [program, 'acp', ...args], { cwd: box.dir, env: { ...box.env, ...env } });
  const frames: Frame[] = [];
  const problems: string[] = [];
  const methods: string[] = [];
  const arrivals = new EventEmitter().setMaxListeners(0);
  let stderr = '';
  let exited = false;
  child.stdin.on('error', () => {});
  child.stderr.setEncoding('utf8').on('data', (text) => (stderr += text));
  const lines = createInterface({ input: child.stdout }).on('line', (line) => {
    const frame = JSON.parse(line);
    const problem = problemOf(version, frame, methods[frame.id]);
    if (problem) problems.push(`${problem}: ${line.slice(0, 1000)}`);
    frames.push(frame);
    arrivals.emit('frame', frame);
  });
  const done = once(child, 'close').then(([code]) => {
    exited = true;
    arrivals.emit('frame');
    return { code: code as number | null, stderr };
  });
  whenDone(() => {
    child.kill('SIGTERM');
    expect(problems).toEqual([]);
  });

  const send = (frame: object) => void child.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', ...frame })}\n`);
  /** The first frame from index `from` on that matches, whether or not it has come yet. */
  async function until(matches: (frame: Frame) => unknown, from = 0): Promise<Frame> {
    for (let at = from; ; await once(arrivals, 'frame')) {
      for (; at < frames.length; at++) if (matches(frames[at]!)) return frames[at]!;
      if (exited) throw new Error(`The agent ended first:\n${stderr}`);
    }
  }
  /** Resolves to the whole response, also when it is an error. */
  function request(method: string, params: object) {
    const id = methods.push(method) - 1;
    send({ id, method, params });
    return Object.assign(
      until((frame) => frame.id === id && !frame.method, frames.length),
      { id },
    );
  }
  async function call(method: string, params: object): Promise<Frame> {
    const { result, error } = await request(method, params);
    expect(error).toBeUndefined();
    return result;
  }
  const end = () => (child.stdin.end(), done);
  return { version, child, box, lines, frames, arrivals, done, send, until, request, call, end, stderr: () => stderr };
}

/** Starts `truerun acp` and shakes hands. */
export async function startAcp(launch: AcpLaunch = {}) {
  const acp = spawnAcp(launch);
  const capabilities = { ...launch.capabilities, _meta: launch.air ? AIR : undefined };
  const hello = await acp.call(
    'initialize',
    acp.version === 1
      ? { protocolVersion: 1, clientCapabilities: capabilities }
      : { protocolVersion: 2, info: { name: 'test', version: '1' }, capabilities },
  );
  const open = async (params: object = {}) => {
    const place = { cwd: acp.box.dir, mcpServers: [], ...params };
    const opened = await acp.call('session/new', place);
    return { ...sessionOf(acp, opened.sessionId, place.cwd), opened };
  };
  return { ...acp, hello, open };
}

/** Ways to drive one session, and to look at what was said of it. */
export function sessionOf(acp: ReturnType<typeof spawnAcp>, sessionId: string, cwd = acp.box.dir) {
  const { frames, version } = acp;
  const updateOf = (frame: Frame) => (frame.params?.sessionId === sessionId ? frame.params.update : undefined);
  const updates = (from = 0): Frame[] => frames.slice(from).flatMap((frame) => updateOf(frame) ?? []);
  const sees = async (matches: (update: Frame) => unknown, from = 0): Promise<Frame> =>
    updateOf(await acp.until((frame) => updateOf(frame) && matches(updateOf(frame)), from));

  function submit(prompt: string | object[], more: object = {}) {
    const blocks = typeof prompt === 'string' ? [{ type: 'text', text: prompt }] : prompt;
    return acp.request('session/prompt', { sessionId, prompt: blocks, ...more });
  }

  /** One prompt, to the end of its work. `stopReason` and `error` are what that version makes of the outcome. */
  async function turn(prompt: string | object[], more?: object) {
    const from = frames.length;
    const response = await submit(prompt, more);
    const ending: Frame =
      version === 2
        ? await sees((update) => update.stopReason, from)
        : (response.result ?? { ...response.error.data, error: response.error });
    const seen = updates(from);
    const { stopReason, error, usage, _meta } = ending;
    const record = _meta?.jetbrains?.air.sessionFailure;
    return {
      response,
      ending,
      stopReason,
      error,
      usage,
      quota: _meta?.quota,
      record,
      updates: seen,
      text: textOf(seen),
    };
  }

  /** The next permission request, with a way to answer it. */
  async function asked(from = 0, of = sessionId) {
    const { id, params } = await acp.until(
      (frame) => frame.method === 'session/request_permission' && frame.params.sessionId === of,
      from,
    );
    const answer = (optionId: string) => acp.send({ id, result: { outcome: { outcome: 'selected', optionId } } });
    return { id, params, call: params.toolCall ?? params.subject.toolCall, answer };
  }

  /** Gives the updates that came before the response. */
  async function resume(history: boolean, more: object = {}) {
    const from = frames.length;
    const params = {
      sessionId,
      cwd,
      mcpServers: [],
      ...(history && version === 2 && { replayFrom: { type: 'start' } }),
      ...more,
    };
    const response = await acp.request(history && version === 1 ? 'session/load' : 'session/resume', params);
    const before = frames.slice(from, frames.indexOf(response, from));
    return {
      result: response.result,
      error: response.error,
      updates: before.flatMap((frame): Frame[] => updateOf(frame) ?? []),
    };
  }

  return {
    sessionId,
    updates,
    sees,
    submit,
    turn,
    asked,
    resume,
    cancel: () => acp.send({ method: 'session/cancel', params: { sessionId } }),
    close: () => acp.call('session/close', { sessionId }),
    choose: (configId: string, value: string) =>
      acp.request('session/set_config_option', { sessionId, configId, value, type: 'id' }),
  };
}

/** The agent's text as a client would show it. */
export function textOf(updates: Frame[]): string {
  const messages = new Map<string, string>();
  for (const { sessionUpdate, messageId, content } of updates) {
    if (sessionUpdate === 'agent_message_chunk')
      messages.set(messageId, (messages.get(messageId) ?? '') + content.text);
    if (sessionUpdate === 'agent_message') messages.set(messageId, content.map((block: Frame) => block.text).join(''));
  }
  return [...messages.values()].join('');
}

/** The statuses that each tool call went through. */
export function statusesOf(updates: Frame[]): Record<string, string[]> {
  const statuses: Record<string, string[]> = {};
  for (const { toolCallId, status } of updates) if (toolCallId && status) (statuses[toolCallId] ??= []).push(status);
  return statuses;
}
