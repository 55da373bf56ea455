// A scripted Ollama on loopback. Like the real one, it also has a /v1, which answers whatever it is sent.
import { once } from 'node:events';
import http from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';
import { data } from './wires/wire.ts';

export interface OllamaTurn {
  /** Each is one write. An object becomes a line of JSON. */
  writes: (object | string | Buffer)[];
  status?: number;
  /** `open` never ends the response, and `reset` destroys its socket. */
  end?: 'open' | 'reset';
}

export interface OllamaOptions {
  /** With `null`, there is no /api/version. */
  version?: string | null;
  capabilities?: string[];
  /** The window that the model is loaded with. */
  window?: number;
  fingerprint?: string;
  host?: string;
  port?: number;
}

export const piece = (message: object) => ({
  model: 'chat',
  message: { role: 'assistant', content: '', ...message },
  done: false,
});

export const toolCall = (name: string, input: object) =>
  piece({ tool_calls: [{ function: { name, arguments: input } }] });

export const last = (fields: object = {}) => ({
  ...piece({}),
  done: true,
  done_reason: 'stop',
  prompt_eval_count: 10,
  eval_count: 5,
  ...fields,
});

export const says = (content: string): OllamaTurn => ({ writes: [piece({ content }), last()] });

/** The last turn repeats. */
export async function serveOllama(turns: OllamaTurn[], options: OllamaOptions = {}) {
  const { version = '0.24.0', capabilities = ['tools'], window = 4096, fingerprint = 'fp_ollama' } = options;
  const { host = '127.0.0.1', port = 0 } = options;
  const chats: { headers: http.IncomingHttpHeaders; body: any }[] = [];
  const paths: string[] = [];
  const delta = { content: 'From /v1.' };
  const fixed: Record<string, string | false> = {
    '/api/version': version !== null && JSON.stringify({ version }),
    '/api/show': JSON.stringify({ capabilities }),
    '/api/ps': JSON.stringify({ models: [{ name: 'chat:latest', context_length: window }] }),
    '/v1/chat/completions': data({ system_fingerprint: fingerprint, choices: [{ delta, finish_reason: 'stop' }] }),
  };

  async function answer(request: http.IncomingMessage, response: http.ServerResponse) {
    const path = request.url!.replace(/^\/prefix/, '');
    paths.push(request.url!);
    if (path !== '/api/chat') return void response.writeHead(fixed[path] ? 200 : 404).end(fixed[path] || 'not found');
    const count = chats.push({ headers: request.headers, body: await json(request) });
    const { writes, status = 200, end } = turns[count - 1] ?? turns.at(-1)!;
    response.writeHead(status, { 'content-type': 'application/x-ndjson' });
    for (const write of writes) {
      response.write(typeof write === 'string' || Buffer.isBuffer(write) ? write : `${JSON.stringify(write)}\n`);
      await sleep(5);
    }
    if (end === 'reset') response.destroy();
    else if (!end) response.end();
  }

  const server = http.createServer((request, response) => void answer(request, response));
  await once(server.listen(port, host), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return { address: `${host}:${(server.address() as AddressInfo).port}`, chats, paths };
}
