import { MIB } from '../../util/bytes.ts';

/** The largest message that a server may send, over any transport. Past it the connection ends. */
export const MAX_MESSAGE_BYTES: number = 64 * MIB;
export const MESSAGE_TOO_LARGE: string = `it sent a message of more than ${MAX_MESSAGE_BYTES / MIB} MiB`;

const EVENT_ENDS = ['\n\n', '\n\r\n', '\r\r'];

/** The library holds a whole message in memory: a reply's body, or one event of a stream. Reading a larger one fails. */
export function limitSize(response: Response, onTooLarge?: () => void): Response {
  if (!response.body) return response;
  const type = response.headers.get('content-type') ?? '';
  const isStream = response.status === 200 && type.startsWith('text/event-stream');
  let size = 0;
  const counter = new TransformStream<Uint8Array, Uint8Array>({
    transform(chunk, controller) {
      size += chunk.length;
      if (size > MAX_MESSAGE_BYTES) {
        onTooLarge?.();
        throw new Error(MESSAGE_TOO_LARGE);
      }
      if (isStream && EVENT_ENDS.some((end) => Buffer.from(chunk).includes(end))) size = 0;
      controller.enqueue(chunk);
    },
  });
  return Object.defineProperty(new Response(response.body.pipeThrough(counter), response), 'url', {
    value: response.url,
  });
}
