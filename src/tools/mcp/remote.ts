import {
  type FetchLike,
  isJSONRPCRequest,
  SSEClientTransport,
  SseError,
  StreamableHTTPClientTransport,
} from '@modelcontextprotocol/client';
import type { RemoteMcpConfig } from '../../options/config/schema.ts';
import { limitSize, MESSAGE_TOO_LARGE } from './limits.ts';

/** JSON-RPC leaves this code to implementations. Ours marks an answer that will never come. */
export const STREAM_ENDED = -32_099;
const GOODBYE_MS = 500;

/** A server behind streamable HTTP. */
export class RemoteTransport extends StreamableHTTPClientTransport {
  /** Why we ended the connection, if we did. */
  ending: string | undefined;

  constructor({ url, headers }: RemoteMcpConfig, fetch: FetchLike) {
    super(new URL(url), {
      fetch: async (input, init) => limitSize(await fetch(input, init), () => end(this, MESSAGE_TOO_LARGE)),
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
}

/** A server behind the older transport, which answers every request on one stream of server-sent events. */
export class SseTransport extends SSEClientTransport {
  /** Why we ended the connection, if we did. */
  ending: string | undefined;
  #isOpen = false;
  /** The library reduces an error from `fetch` to its text when it opens the stream. */
  #fetchError: unknown;

  constructor({ url, headers }: RemoteMcpConfig, fetch: FetchLike) {
    super(new URL(url), {
      fetch: async (input, init) => {
        const response = await fetch(input, init).catch((error: unknown) => Promise.reject((this.#fetchError = error)));
        return limitSize(response, () => end(this, MESSAGE_TOO_LARGE));
      },
      requestInit: { headers },
    });
    // The library would open the stream again, which is a new session that was never initialised.
    this.onerror = (error) => {
      if (this.#isOpen && error instanceof SseError) end(this, 'its stream ended');
    };
  }

  override async start(): Promise<void> {
    await super.start().catch((error: unknown) => Promise.reject(this.#fetchError ?? error));
    this.#isOpen = true;
  }
}

function end(transport: RemoteTransport | SseTransport, why: string): void {
  transport.ending ??= why;
  void transport.close();
}
