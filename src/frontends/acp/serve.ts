import { agentProtocolRouter, ndJsonStream } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import type { Failure } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import type { Host, HostOptions } from './host.ts';
import { v1 } from './v1.ts';
import { v2 } from './v2.ts';

/** Room for the largest PDF that a model takes, in base64, and more. A longer frame ends the connection. */
export const MAX_FRAME_MIB = 64;

/** Runs a request's handler on the core. All that it throws is fit to send. */
export type WithHost = <T>(handler: (host: Host) => T | Promise<T>) => Promise<T>;

export interface Connection {
  /** Resolves when the client's input ends, or its output breaks. */
  closed: Promise<unknown>;
  failAll(cause: Failure): Promise<void>;
  /** Ends all work, and stores and releases every session. */
  stop(cause?: Failure): Promise<void>;
}

export function serveAcp(
  input: ReadableStream<Uint8Array>,
  output: WritableStream<Uint8Array>,
  options: HostOptions,
): Connection {
  // The handshake needs none of the core, so it does not wait for it to load.
  let loaded: Promise<Host> | undefined;
  const load = async (): Promise<Host> => new (await import('./host.ts')).Host(options);
  const withHost: WithHost = async (handler) => {
    const host = await (loaded ??= load());
    try {
      return await handler(host);
    } catch (error) {
      throw host.rpcError(error);
    }
  };
  const stream = ndJsonStream(output, input, { maxMessageBytes: MAX_FRAME_MIB * MIB });
  const { closed } = agentProtocolRouter().withV1(v1(withHost)).withV2(v2(withHost)).connect(stream);
  return {
    closed: Promise.resolve(closed),
    failAll: (cause) => withHost((host) => host.failAll(cause)),
    stop: async (cause) => (await loaded)?.stop(cause),
  };
}
