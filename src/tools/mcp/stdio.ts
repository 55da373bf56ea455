import { ReadBuffer, serializeMessage, type JSONRPCMessage, type Transport } from '@modelcontextprotocol/client';
import type { RunningProcess } from '../../environment/environment.ts';
import { MAX_MESSAGE_BYTES, MESSAGE_TOO_LARGE } from './limits.ts';

/** Far more than an error shows, so that the keys in that part are whole when they are masked. */
const STDERR_TAIL = 64_000;
/** How long a server has to exit once its input ends, and its pipes have to empty after that. */
const GRACE_MS = 200;

/** A server's process. The library's own transport would end only that process, and not what it started. */
export class ProcessTransport implements Transport {
  onclose?: () => void;
  onmessage?: (message: JSONRPCMessage) => void;
  /** Why the process is gone, once it is. */
  ending: string | undefined;
  /** The end of what it wrote to stderr. */
  stderr = '';
  readonly #spawn: () => Promise<RunningProcess>;
  readonly #lines = new ReadBuffer({ maxBufferSize: MAX_MESSAGE_BYTES });
  #child: Promise<RunningProcess> | undefined;
  #closed: Promise<void> | undefined;

  /** `spawn` starts the server with a pipe for each of its three streams. */
  constructor(spawn: () => Promise<RunningProcess>) {
    this.#spawn = spawn;
  }

  get pid(): null {
    // The library tells a process from a remote server by `pid` and `stderr` being there.
    return null;
  }

  async start(): Promise<void> {
    const child = await (this.#child = this.#spawn());
    const [stdin, stdout, stderr] = child.stdio;
    // A broken pipe is reported by the exit that comes with it.
    stdin!.on('error', () => {});
    stdout!.on('data', (chunk: Buffer) => this.#receive(chunk));
    stderr!.setEncoding('utf8').on('data', (text) => (this.stderr = (this.stderr + text).slice(-STDERR_TAIL)));
    void child.exited.then(({ code, signal }) => {
      if (!this.#closed) this.ending = signal ? `it was killed by ${signal}` : `it exited with code ${code}`;
      void this.close();
    });
  }

  async send(message: JSONRPCMessage): Promise<void> {
    (await this.#child)?.stdio[0]!.write(serializeMessage(message));
  }

  close(): Promise<void> {
    return (this.#closed ??= this.#stop());
  }

  async #stop(): Promise<void> {
    const child = await this.#child?.catch(() => undefined);
    if (child) {
      await new Promise<void>((resolve) => {
        const timer = setTimeout(resolve, GRACE_MS);
        void child.closed.then(() => resolve(clearTimeout(timer)));
        child.stdio[0]!.end();
      });
      await child.stop();
      for (const pipe of child.stdio) pipe?.destroy();
    }
    this.onclose?.();
  }

  #receive(chunk: Buffer): void {
    try {
      this.#lines.append(chunk);
    } catch {
      this.ending = MESSAGE_TOO_LARGE;
      return void this.close();
    }
    for (let message; message !== null;) {
      try {
        if ((message = this.#lines.readMessage())) this.onmessage?.(message);
      } catch {
        // Some servers log JSON to stdout.
      }
    }
  }
}
