// Where a run's work happens. Tools get their folder and their processes from here, and never start one themselves.
import type { Duplex } from 'node:stream';
import type { Env } from '../util/env.ts';

export interface ProcessRequest {
  program: string;
  args: string[];
  cwd: string;
  /** Added to the environment's own variables. */
  env?: Env;
  /** For each descriptor from 0 on. */
  stdio: ('pipe' | 'ignore')[];
}

export interface RunningProcess {
  /** A stream for each descriptor that was asked for as a pipe. */
  stdio: (Duplex | undefined)[];
  exited: Promise<{ code: number | null; signal: NodeJS.Signals | null }>;
  /** Resolves once it has exited and its pipes have closed. A process that it started may keep them open. */
  closed: Promise<void>;
  /** Whether the process, or any that it started, still runs. */
  isRunning: () => Promise<boolean>;
  /** Ends the process and all that it started. */
  stop: () => Promise<void>;
}

export interface Environment {
  /** The folder that the work happens in, as a real path. */
  readonly dir: string;
  /** What `start` gives a process: the user's variables, without the keys. */
  readonly variables: Env;
  /** Starts a program that may run anyone's code, such as a shell. */
  start(request: ProcessRequest): Promise<RunningProcess>;
  /** Starts one of truerun's own helper programs, such as ripgrep. It gets no variables but those of the request. */
  startHelper(request: ProcessRequest): Promise<RunningProcess>;
  /** Ends every process. */
  close(): Promise<void>;
}
