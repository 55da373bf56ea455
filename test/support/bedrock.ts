// A scripted Bedrock on loopback.
import { json } from 'node:stream/consumers';
import { crc32 } from 'node:zlib';
import type { Turn } from './model-server.ts';
import { serve } from './network.ts';

const uint32 = (value: number) => Buffer.from(value.toString(16).padStart(8, '0'), 'hex');
const sealed = (...parts: Buffer[]) => Buffer.concat([...parts, uint32(crc32(Buffer.concat(parts)))]);
const header = (name: string, value: string) =>
  `${String.fromCharCode(name.length)}${name}\x07\0${String.fromCharCode(value.length)}${value}`;

/** One message of AWS's binary event stream. */
export function frame(type: string, payload: object) {
  const kind = type.endsWith('Exception') ? 'exception' : 'event';
  const headers = Buffer.from(header(':message-type', kind) + header(`:${kind}-type`, type));
  const body = Buffer.from(JSON.stringify(payload));
  return sealed(sealed(uint32(headers.length + body.length + 16), uint32(headers.length)), headers, body);
}
export const delta = (contentBlockIndex: number, delta: object) =>
  frame('contentBlockDelta', { contentBlockIndex, delta });
export const close = (contentBlockIndex: number) => frame('contentBlockStop', { contentBlockIndex });
export const stop = (stopReason: string) => frame('messageStop', { stopReason });

/** The text, calls and finish of a turn. */
export function toBedrockFrames({ text, calls = [], finish }: Turn, serial = 0) {
  const uses = calls.flatMap(({ name, input }, at) => [
    frame('contentBlockStart', {
      contentBlockIndex: at + 1,
      start: { toolUse: { toolUseId: `c${serial}_${at}`, name } },
    }),
    delta(at + 1, { toolUse: { input: JSON.stringify(input) } }),
    close(at + 1),
  ]);
  const word = finish === 'length' ? 'max_tokens' : calls.length > 0 ? 'tool_use' : 'end_turn';
  return [...(text ? [delta(0, { text }), close(0)] : []), ...uses, stop(word)];
}

export async function serveBedrock(turns: (Buffer[] | { status: number; message: string })[]) {
  const requests: { headers: object; body: any }[] = [];
  const address = await serve(async (request, response) => {
    const turn = turns[requests.push({ headers: request.headers, body: await json(request) }) - 1]!;
    if ('status' in turn) return void response.writeHead(turn.status).end(JSON.stringify(turn));
    response.setHeader('content-type', 'application/vnd.amazon.eventstream').end(Buffer.concat(turn));
  });
  return { requests, env: { AWS_REGION: 'us-east-1', AWS_ENDPOINT_URL_BEDROCK_RUNTIME: `http://${address}` } };
}
