// What truerun and the supervisor inside a sandbox say to each other, as lines of JSON.
import type { Duplex } from 'node:stream';
import type { Env } from '../../util/env.ts';

/** Where the sandbox sees what truerun gives it. */
export const RUNTIME_FOLDER = '/run/truerun';
export const SOCKETS_FOLDER = `${RUNTIME_FOLDER}/sockets`;
/** For each pipe of a command, the supervisor connects here and sends the pipe's name. */
export const PIPES_SOCKET = 'pipes';
export const PIPE_NAME_BYTES = 16;
/** The supervisor's descriptor for these messages. */
export const CONTROL_FD = 3;

const MAX_LINE_LENGTH = 16 * 1024 * 1024;

export type SupervisorRequest =
  | { type: 'forward'; port: number; socket: string }
  | { type: 'start'; program: string; args: string[]; cwd: string; env: Env; pipes: (string | null)[] }
  /** `process` is the id of the request that started it. */
  | { type: 'isRunning' | 'stop'; process: number }
  | { type: 'stopAll' };

export type SupervisorReply =
  | { type: 'done'; id: number; value?: boolean | undefined }
  | { type: 'failed'; id: number; message: string; code?: string | undefined }
  | { type: 'exited'; id: number; code: number | null; signal: NodeJS.Signals | null };

export function sendMessage(channel: Duplex, message: SupervisorReply | (SupervisorRequest & { id: number })): void {
  channel.write(`${JSON.stringify(message)}\n`);
}

/** A command could take over the supervisor, so anything that is no message only ends the channel. */
export function receiveMessages<Message>(channel: Duplex, receive: (message: Message) => void): void {
  let rest = '';
  channel.setEncoding('utf8').on('data', (text: string) => {
    const lines = text.split('\n');
    lines[0] = rest + lines[0];
    rest = lines.pop()!;
    try {
      for (const line of lines) if (line) receive(JSON.parse(line) as Message);
    } catch {
      channel.destroy();
    }
    if (rest.length > MAX_LINE_LENGTH) channel.destroy();
  });
}
