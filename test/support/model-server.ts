// A scripted model server on loopback that speaks each provider's wire format, faults included.
import { once } from 'node:events';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo, Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import { anthropic } from './wires/anthropic.ts';
import { google } from './wires/google.ts';
import { historyChecker } from './wires/history.ts';
import { openaiCompatible } from './wires/openai-compatible.ts';
import { openai } from './wires/openai.ts';
import type { CallKind, Failure, Finish, Format, Reply, Usage, View } from './wires/wire.ts';

export type { Finish, Message, Usage } from './wires/wire.ts';

export const wires = ['google', 'anthropic', 'openai', 'openai-compatible'] as const;
export type Wire = (typeof wires)[number];

const formats: Record<Wire, Format> = { google, anthropic, openai, 'openai-compatible': openaiCompatible };

export const apiKey = 'mock-key-0123456789abcdef';
const modelId = 'mock-model';
const pingIntervalMs = 25;

export interface Turn {
  /** An array is sent as one delta for each item. */
  text?: string | string[];
  /** Signed or encrypted as `mock-signature-N`, where N is the turn's index. */
  reasoning?: string | string[];
  /** A string `input` is sent as it is. `null` leaves out the id, or the chat wire's index. */
  calls?: (CallKind & { name: string; input?: object | string; id?: string | null; index?: number | null })[];
  /** `null` sends no finish, which is also the default when `end` is `reset`, `hang` or `pings`. */
  finish?: Finish | null;
  /** 10 in and 5 out by default. `null` leaves usage out, and `{}` sends an empty object. */
  usage?: Usage | null;
  /** Also reports usage before the finish, and so in a stream that has none. Responses cannot. */
  usageTwice?: boolean;

  /** Anything but 200 answers with `error` in the provider's shape. */
  status?: number;
  /** Beside `finish: 'error'`, this is the error of `response.failed`, or Gemini's `finishMessage`. */
  error?: Omit<Failure, 'status'>;
  headers?: Record<string, string>;
  /** An error inside HTTP 200: after the content or `first`. Nothing follows it unless `thenStop` is set. */
  streamError?: Failure & { first?: boolean; thenStop?: boolean };
  /** Sent in place of the frames, or of the error. */
  body?: string | Uint8Array;

  /**
   * `reset` destroys the socket after the content, `hang` falls silent there, and `pings` sends keep-alives for ever.
   * `open` sends a whole response but never ends it, `no-done` leaves out `[DONE]`, and `no-headers` never answers.
   */
  end?: 'reset' | 'hang' | 'pings' | 'no-headers' | 'open' | 'no-done';
  /** Silence before the headers. */
  delayMs?: number;
  /** Keep-alives between the headers and the first frame. */
  pingForMs?: number;
  /** A pause between frames, or between the writes that `splitAt` makes. */
  gapMs?: number;
  gzip?: boolean;
  /** Byte offsets at which a new write begins. Like the two below, they count the body after `gzip`. */
  splitAt?: number[];
  /** Ends the body cleanly after this many bytes. */
  cutAt?: number;
  /** Overwrites this byte with one that JSON allows nowhere. */
  corruptAt?: number;
}

export interface ModelRequest extends Readonly<View> {
  /** With its query. */
  path: string;
  headers: http.IncomingHttpHeaders;
  bytes: Buffer;
  raw: string;
  readonly body: any;
  /** Why the server refused the history. A refused request uses up no turn. */
  rejected?: string;
}

/** The last turn of an array repeats. */
export type Turns = Turn[] | ((request: ModelRequest, index: number) => Turn | Promise<Turn>);

export interface ModelServerOptions {
  tls?: { key: string | Buffer; cert: string | Buffer };
  keepRequests?: boolean;
  checkHistory?: boolean;
}

export interface ModelServer {
  /** The base URL, with `/v1` or `/v1beta`. */
  url: string;
  origin: string;
  env: Record<string, string>;
  model: string;
  /** Model requests only: other paths get 404 and are not listed. */
  requests: ModelRequest[];
  /** TCP connections accepted so far. */
  readonly connections: number;
  /** Rejects if the script threw, so that a failed assertion in it is not lost. */
  close(): Promise<void>;
}

export async function modelServer(wire: Wire, turns: Turns, options: ModelServerOptions = {}): Promise<ModelServer> {
  const { tls, keepRequests = true, checkHistory = true } = options;
  const format = formats[wire];
  const history = historyChecker(format);
  const requests: ModelRequest[] = [];
  const sockets = new Set<Socket>();
  const thrown: unknown[] = [];
  let connections = 0;
  let served = 0;

  function objection(request: ModelRequest): string | undefined {
    try {
      return format.objection?.(request.body) ?? history.objection(request.messages);
    } catch (error) {
      return `the request is malformed: ${String(error)}`;
    }
  }

  async function choose(incoming: http.IncomingMessage, bytes: Buffer): Promise<[Turn, number?]> {
    const request = describe(format, incoming, bytes);
    if (incoming.method !== 'POST' || !format.route.test(request.path.replace(/\?.*/, ''))) {
      return [{ status: 404, error: { message: `no route for ${incoming.method} ${request.path}` } }];
    }
    if (keepRequests) requests.push(request);
    const rejected = checkHistory && objection(request);
    if (rejected) {
      request.rejected = rejected;
      return [{ status: 400, error: { message: rejected } }];
    }
    const index = served++;
    try {
      return [Array.isArray(turns) ? (turns[index] ?? turns.at(-1) ?? {}) : await turns(request, index), index];
    } catch (error) {
      thrown.push(error);
      return [{ status: 400, error: { message: `the script threw: ${String(error)}` } }];
    }
  }

  async function answer(incoming: http.IncomingMessage, response: http.ServerResponse): Promise<void> {
    const bytes = await incoming.toArray().then(
      (chunks) => Buffer.concat(chunks),
      () => undefined,
    );
    if (!bytes) return; // The client left in mid-request.
    const [turn, index = 0] = await choose(incoming, bytes);
    const reply = fillIn(turn, index);
    if (checkHistory) history.remember(reply);
    await deliver(response, format, turn, writesOf(turn, framesOf(format, turn, reply)));
  }

  const server = tls ? https.createServer(tls) : http.createServer();
  // An idle connection that the server closed would show up as a flaky reset, or as one connection too many.
  server.keepAliveTimeout = 0;
  server.on('request', (incoming, response) => {
    answer(incoming, response).catch((error: unknown) => {
      thrown.push(error);
      response.destroy();
    });
  });
  server.on('connection', (socket: Socket) => {
    connections++;
    sockets.add(socket);
    socket.on('close', () => sockets.delete(socket));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');

  const origin = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const url = origin + format.basePath;
  return {
    url,
    origin,
    env: { [`${format.envPrefix}_API_KEY`]: apiKey, [`${format.envPrefix}_BASE_URL`]: url },
    model: `${wire}/${modelId}`,
    requests,
    get connections() {
      return connections;
    },
    async close() {
      const closed = new Promise((resolve) => server.close(resolve));
      for (const socket of sockets) socket.destroy();
      await closed;
      if (thrown.length) throw thrown[0];
    },
  };
}

/** Nothing is decoded or parsed until it is read, so that a benchmark pays only for what it looks at. */
function describe(format: Format, incoming: http.IncomingMessage, bytes: Buffer): ModelRequest {
  let raw: string | undefined;
  let body: unknown;
  let view: View | undefined;
  return {
    path: incoming.url ?? '',
    headers: incoming.headers,
    bytes,
    get raw() {
      return (raw ??= bytes.toString());
    },
    get body() {
      return (body ??= JSON.parse(this.raw));
    },
    get system() {
      return (view ??= format.view(this.body)).system;
    },
    get tools() {
      return (view ??= format.view(this.body)).tools;
    },
    get messages() {
      return (view ??= format.view(this.body)).messages;
    },
  };
}

function fillIn(turn: Turn, serial: number): Reply {
  const pieces = (value?: string | string[]) => (typeof value === 'string' ? [value] : (value ?? []));
  const calls = (turn.calls ?? []).map(({ name, input = {}, id, index, ...kind }, i) => ({
    ...kind,
    name,
    json: typeof input === 'string' ? input : JSON.stringify(input),
    id: id === null ? undefined : (id ?? `call_${serial}_${i}`),
    index: index === null ? undefined : (index ?? i),
  }));
  const broken = turn.end === 'reset' || turn.end === 'hang' || turn.end === 'pings';
  const usual = broken ? null : calls.length ? 'tool-calls' : 'stop';
  return {
    serial,
    model: modelId,
    text: pieces(turn.text),
    reasoning: pieces(turn.reasoning),
    signature: `mock-signature-${serial}`,
    calls,
    finish: turn.finish === undefined ? usual : turn.finish,
    error: turn.error && { message: 'mock error', ...turn.error },
    usage: turn.usage === null ? undefined : (turn.usage ?? { input: 10, output: 5 }),
    usageTwice: turn.usageTwice ?? false,
  };
}

/** The frames that a server sends for its turn of this index, so that a fault can be aimed at one of them. */
export function framesFor(wire: Wire, turn: Turn, index: number): string[] {
  return framesOf(formats[wire], turn, fillIn(turn, index));
}

function framesOf(format: Format, turn: Turn, reply: Reply): string[] {
  const { status = 200, streamError } = turn;
  if (status !== 200) return [JSON.stringify(format.errorBody({ message: 'mock error', ...turn.error, status }))];
  const { content, ending } = format.frames(reply);
  if (format.done && reply.finish && turn.end !== 'no-done') ending.push(format.done);
  if (!streamError) return content.concat(ending);
  const error = [format.errorFrame({ message: 'mock error', ...streamError })];
  if (streamError.first) return streamError.thenStop ? error.concat(content, ending) : error;
  return content.concat(error, streamError.thenStop ? ending : []);
}

/** Turns frames into the pieces that are written, with the faults that work on bytes. */
function writesOf(turn: Turn, frames: string[]): Buffer[] {
  const plain = Buffer.from(turn.body ?? frames.join(''));
  const bytes = (turn.gzip ? gzipSync(plain) : plain).subarray(0, turn.cutAt);
  if (turn.corruptAt !== undefined) bytes[turn.corruptAt] = bytes[turn.corruptAt] === 0 ? 1 : 0;
  let offset = 0;
  const frameEnds = turn.gapMs ? frames.map((frame) => (offset += Buffer.byteLength(frame))) : [];
  const ends = [...(turn.splitAt ?? frameEnds), bytes.length].toSorted((a, b) => a - b);
  return ends.map((end, i) => bytes.subarray(ends[i - 1] ?? 0, end)).filter((piece) => piece.length > 0);
}

async function deliver(response: http.ServerResponse, format: Format, turn: Turn, writes: Buffer[]): Promise<void> {
  const { status = 200, end } = turn;
  // Unreferenced, so that a long pause does not keep the process alive after the client has gone.
  const pause = (ms: number) => sleep(ms, undefined, { ref: false });
  const ping = async (forMs: number) => {
    for (const until = Date.now() + forMs; Date.now() < until && !response.destroyed; await pause(pingIntervalMs)) {
      response.write(turn.gzip ? gzipSync(format.ping) : format.ping);
    }
  };

  if (end === 'no-headers') return;
  if (turn.delayMs) await pause(turn.delayMs);
  response.setHeader('content-type', status === 200 ? 'text/event-stream' : 'application/json');
  if (turn.gzip) response.setHeader('content-encoding', 'gzip');
  response.writeHead(status, turn.headers);
  if (writes.length === 0) response.flushHeaders();
  if (turn.pingForMs) await ping(turn.pingForMs);
  for (const [i, piece] of writes.entries()) {
    // Without a pause, two writes would reach the client as one read.
    if (i > 0) await pause(turn.gapMs ?? 2);
    if (response.destroyed) return;
    response.write(piece);
  }

  if (end === 'pings') await ping(Infinity);
  else if (end === 'reset') {
    // A client drops what it has not yet read when its socket fails, so give it the time to read.
    do await pause(50);
    while (response.writableLength > 0 && !response.destroyed);
    response.destroy();
  } else if (end !== 'hang' && end !== 'open') response.end();
}
