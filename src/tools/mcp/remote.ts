import { isJSONRPCRequest, StreamableHTTPClientTransport } from '@modelcontextprotocol/client';
import { webFetch } from '../../net/fetch.ts';

/** JSON-RPC leaves this code to implementations. Ours marks an answer that will never come. */
export const STREAM_ENDED = -32_099;
const GOODBYE_MS = 500;

/** A server behind streamable HTTP. */
export class RemoteTransport extends StreamableHTTPClientTransport {
  constructor(url: string, headers: Record<string, string> | undefined) {
    super(new URL(url), { fetch: webFetch, requestInit: { headers } });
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
