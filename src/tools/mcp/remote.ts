import { isJSONRPCRequest, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { webFetch } from '../../net/fetch.ts';
import { MAX_MESSAGE_BYTES, MESSAGE_TOO_LARGE } from './limits.ts';

/** JSON-RPC leaves this code to implementations. Ours marks an answer that will never come. */
export const STREAM_ENDED = -32_099;
const GOODBYE_MS = 500;
const EVENT_ENDS = ['\n\n', '\n\r\n', '\r\r'];

/** A server behind streamable HTTP. */
export class RemoteTransport extends StreamableHTTPClientTransport {
  /** Why we ended the connection, if we did. */
  ending: string | undefined;

  constructor(url: string, headers: Record<string, string> | undefined) {
    super(new URL(url), {
      fetch: async (input, init) => this.#limitSize(await webFetch(input, init)),
      requestInit: { headers },
    });
  }

  /** Left alone, a request whose stream broke would wait out its timeout. One that was answered ignores this error. */
  override send(...[message, options]: Parameters<StreamableHTTPClientTransport['send']>): Promise<void> {
    const onRequestStreamEnd = (): void => {
      if (!isJSONRPCRequest(message)) return;
      const error = { code: STREAM_ENDED, message: 'its stream ended with no answer' };
      this.onmessage?.({ jsonrpc: '2.0', id: message.id, error });
    };
    return super.send(message, { ...options, onRequestStreamEnd });
  }

  override async close(): Promise<void> {
    const timer = setTimeout(() => void super.close(), GOODBYE_MS);
    // The server drops the session in time anyway.
    await this.terminateSession().catch(() => {});
    clearTimeout(timer);
    await super.close();
  }

  /** The library holds a whole message in memory: a reply's body, or one event of a stream. */
  #limitSize(response: Response): Response {
    if (!response.body) return response;
    const type = response.headers.get('content-type') ?? '';
    const isStream = response.status === 200 && type.startsWith('text/event-stream');
    let size = 0;
    const counter = new TransformStream<Uint8Array, Uint8Array>({
      transform: (chunk, controller) => {
        size += chunk.length;
        if (size > MAX_MESSAGE_BYTES) {
          this.ending = MESSAGE_TOO_LARGE;
          void this.close();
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
}
