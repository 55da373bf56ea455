import { agentProtocolRouter, ndJsonStream } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { Failure } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import type { AcpOptions, SessionManager, WithSessions } from './session-manager.ts';
import { createV1Agent } from './v1.ts';
import { createV2Agent } from './v2.ts';

/** Room for the largest PDF that a model takes, in base64, and more. A longer frame ends the connection. */
export const MAX_FRAME_MIB = 64;

export interface AcpConnection {
  /** Resolves when the client's input ends, or its output breaks. */
  closed: Promise<unknown>;
  failAll(cause: Failure): Promise<void>;
  /** Ends all work, and stores and releases every session. */
  stop(cause?: Failure): Promise<void>;
}

/** Serves one client on these streams, in whichever version of the protocol it asks for. */
export function serveAcp(
  input: ReadableStream<Uint8Array>,
  output: WritableStream<Uint8Array>,
  options: AcpOptions,
): AcpConnection {
  // The handshake does not need the session manager, so that is loaded on first use.
  let loaded: Promise<SessionManager> | undefined;
  const load = async (): Promise<SessionManager> => new (await import('./session-manager.ts')).SessionManager(options);
  const withSessions: WithSessions = async (handler) => {
    const manager = await (loaded ??= load());
    try {
      return await handler(manager);
    } catch (error) {
      throw manager.rpcError(error);
    }
  };
  const stream = ndJsonStream(output, input, { maxMessageBytes: MAX_FRAME_MIB * MIB });
  const { closed } = agentProtocolRouter()
    .withV1(createV1Agent(withSessions))
    .withV2(createV2Agent(withSessions))
    .connect(stream);
  return {
    closed: Promise.resolve(closed),
    failAll: (cause) => withSessions((manager) => manager.failAll(cause)),
    stop: async (cause) => (await loaded)?.stop(cause),
  };
}
