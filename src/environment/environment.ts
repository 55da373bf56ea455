// Where a run's work happens. Tools get their folder and their processes from here, and never start one themselves.
import type { Socket } from 'node:net';
import type { Duplex } from 'node:stream';
import type { Policy } from '../permissions/policy.ts';
import type { Env } from '../util/env.ts';
import type { NetworkRefusals } from './refusals.ts';
import type { SavedOutputs } from './saved-outputs.ts';

export interface ProcessRequest {
  program: string;
  args: string[];
  cwd: string;
  /** Added to the environment's own variables. */
  env?: Env;
  /** It is an MCP server, which `stopCommands` spares where it can. */
  isServer?: boolean;
  /** For each descriptor from 0 on. A number is a descriptor of our own, which no sandbox can pass on. */
  stdio: ('pipe' | 'ignore' | number)[];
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

/** A shell command that has ended. */
export interface CommandResult {
  command: string;
  cwd: string;
  output: string;
}

/** Folders on the host that hold a sandbox's private home, /tmp and caches between its uses. */
export interface SavedState {
  /** The sandbox starts with a copy of this, if it exists. */
  restoreFrom?: string | undefined;
  /** They are saved here when the environment is closed. */
  saveTo?: string | undefined;
}

export interface ForkOptions {
  policy: Policy;
  state: SavedState;
  /** Opens more public hosts than the rules do. */
  allowsHost?: ((host: string, port: number) => boolean) | undefined;
}

/** What a wrapped agent needs inside an environment. */
export interface AgentNeeds {
  /** By absolute path. */
  programs: string[];
  /** The gateway's port on the host's loopback. */
  port: number;
  /** Hands the gateway a connection from a sandbox, which saves a hop through that port. */
  accept: (socket: Socket) => void;
}

/** A folder on the host that is private to the run, and where a process sees it. */
export interface PrivateHome {
  home: string;
  homeInside: string;
}

export interface Environment {
  readonly isSandboxed: boolean;
  /** The same folder with no sandbox, for the programs that the user trusts. */
  readonly host: Environment;
  /** The folder that the work happens in, as a real path. */
  readonly dir: string;
  /** What `start` gives a process: the user's variables without the keys, and without what a sandbox withholds. */
  readonly variables: Env;
  /** The connections that the sandbox refuses. */
  readonly refusals: NetworkRefusals;
  /** The files that hold long outputs of commands, until the environment is closed. */
  readonly savedOutputs: SavedOutputs;
  /** The same environment for an agent with these rules. Closing either closes both. */
  withPolicy(policy: Policy): Environment;
  /** A new environment in the same folder. It shares no process or private file with this one, and is closed by itself. */
  fork(options: ForkOptions): Environment;
  /** Lets a wrapped agent in, and gives it a folder for its settings. Call it before any process starts. */
  admitAgent(needs: AgentNeeds): Promise<PrivateHome>;
  /** Gets ready to start processes. It throws `setup_failed` if this machine cannot. */
  prepare(): Promise<void>;
  /** As `prepare`, but it waits only for the proof that this machine can. The first process reports any other failure. */
  prepareInBackground(): Promise<void>;
  /** Starts a program that may run anyone's code, such as a shell. */
  start(request: ProcessRequest): Promise<RunningProcess>;
  /** Starts one of truerun's own helper programs, such as ripgrep. It gets no variables but those of the request. */
  startHelper(request: ProcessRequest): Promise<RunningProcess>;
  /** Notes on the errors in a command's output that the environment itself caused, with the rule that would help. */
  explainFailure(result: CommandResult): string[];
  /** A file tool calls this with the real path that it is about to change. It throws if that cannot be done safely. */
  announceEdit(path: string): void;
  /** Throws `check_failed` if a process has created a protected path since the last call. It also works after `close`. */
  checkProtectedPaths(): Promise<void>;
  /** Ends every command and all that it left running. More may be started afterwards. */
  stopCommands(): Promise<void>;
  /** Ends every process. */
  close(): Promise<void>;
}
