import type { ChildProcess } from 'node:child_process';
import type { Duplex } from 'node:stream';
import type { Secrets } from '../core/secrets.ts';
import type { Env } from '../util/env.ts';
import { withoutKeys } from './credentials.ts';
import type { Environment, PrivateHome, ProcessRequest, RunningProcess } from './environment.ts';
import { withStartPipe } from './launcher.ts';
import { Processes, whenStarted } from './processes.ts';
import { NetworkRefusals } from './refusals.ts';
import type { PrivateFolder } from './sandbox/private-folder.ts';
import { SavedOutputs } from './saved-outputs.ts';

/** Runs everything directly on this machine, as the user. It starts nothing until it is asked to. */
export class HostEnvironment implements Environment {
  readonly isSandboxed = false;
  readonly host: Environment = this;
  readonly refusals: NetworkRefusals;
  readonly savedOutputs: SavedOutputs;
  readonly dir: string;
  readonly #env: Env;
  readonly #secrets: Secrets;
  readonly #commands = new Processes();
  readonly #servers = new Processes();
  readonly #helpers = new Set<ChildProcess>();
  #agentHome: PrivateFolder | undefined;

  constructor(dir: string, env: Env, secrets: Secrets, refusals: NetworkRefusals = new NetworkRefusals()) {
    this.refusals = refusals;
    this.savedOutputs = new SavedOutputs(env, dir);
    this.dir = dir;
    this.#env = env;
    this.#secrets = secrets;
  }

  /** Worked out at each use, since a cloud identity adds keys as the run goes on. */
  get variables(): Env {
    return withoutKeys(this.#env, this.#secrets);
  }

  withPolicy(): Environment {
    return this;
  }

  fork(): HostEnvironment {
    return new HostEnvironment(this.dir, this.#env, this.#secrets, this.refusals);
  }

  async admitAgent(): Promise<PrivateHome> {
    const { createPrivateFolder } = await import('./sandbox/private-folder.ts');
    const { path } = (this.#agentHome = await createPrivateFolder(this.#env, this.dir));
    return { home: path, homeInside: path };
  }

  async prepare(): Promise<void> {}

  async prepareInBackground(): Promise<void> {}

  async start(given: ProcessRequest): Promise<RunningProcess> {
    const processes = given.isServer ? this.#servers : this.#commands;
    const request = { ...given, env: { ...this.variables, ...given.env } };
    const { program, args, cwd, env, stdio } = withStartPipe(request) ?? request;
    const child = await processes.spawn(program, args, { cwd, env, stdio });
    const tracked = track(child);
    // Only now does the watchdog know of the process. Had it started earlier, it could outlive a SIGKILL of truerun.
    const [startPipe] = tracked.stdio.splice(given.stdio.length);
    startPipe?.on('error', () => {}).end('\n');
    return {
      ...tracked,
      isRunning: async () => processes.isRunning(child),
      stop: () => processes.stop(child),
    };
  }

  /** A helper starts no processes of its own, so it is spared the cost of a session and a watchdog. */
  async startHelper({ program, args, cwd, env = {}, stdio }: ProcessRequest): Promise<RunningProcess> {
    const { spawn } = await import('node:child_process');
    const child = spawn(program, args, { cwd, env, stdio });
    await whenStarted(child);
    this.#helpers.add(child.once('exit', () => this.#helpers.delete(child)));
    return { ...track(child), isRunning: async () => this.#helpers.has(child), stop: async () => void child.kill() };
  }

  explainFailure(): string[] {
    return [];
  }

  announceEdit(): void {}

  async checkProtectedPaths(): Promise<void> {}

  stopCommands(): Promise<void> {
    return this.#commands.stop();
  }

  async close(): Promise<void> {
    for (const helper of this.#helpers) helper.kill();
    await Promise.all([this.#commands.stop(), this.#servers.stop()]);
    // A command may have been starting while the servers were given time to end.
    this.#commands.kill();
    await Promise.all([this.#agentHome?.remove(), this.savedOutputs.remove()]);
  }
}

function track(child: ChildProcess): Pick<RunningProcess, 'stdio' | 'exited' | 'closed'> {
  return {
    stdio: child.stdio.map((stream) => (stream ?? undefined) as Duplex | undefined),
    exited: new Promise((resolve) => child.once('exit', (code, signal) => resolve({ code, signal }))),
    closed: new Promise((resolve) => child.once('close', () => resolve())),
  };
}
