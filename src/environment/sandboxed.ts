// The environment that runs every command in a sandbox. The sandbox's code loads only when one is needed.
import type { Policy } from '../permissions/policy.ts';
import type { Env } from '../util/env.ts';
import type {
  AgentNeeds,
  CommandResult,
  Environment,
  ForkOptions,
  PrivateHome,
  ProcessRequest,
  RunningProcess,
} from './environment.ts';
import type { HostEnvironment } from './host.ts';
import type { NetworkRefusals } from './refusals.ts';
import type { PoolOptions, SandboxPool } from './sandbox/pool.ts';
import { filterVariables } from './sandbox/variables.ts';
import type { SavedOutputs } from './saved-outputs.ts';

/** Planning a sandbox keeps this thread busy, so the first request to the model gets this long to leave. */
const BACKGROUND_DELAY_MS = 100;

/** What the environments of all the agents of one run share. */
interface Shared extends PoolOptions {
  /** Commands may write in a private checkout even if the agent may not edit, so that a review can run the tests. */
  isPrivateCheckout?: boolean;
  pool?: SandboxPool;
  /** The start in the background, before and after it has begun. */
  startTimer?: NodeJS.Timeout;
  starting?: Promise<void>;
  isClosed?: true;
}

export class SandboxEnvironment implements Environment {
  readonly isSandboxed = true;
  readonly #shared: Shared;
  readonly #policy: Policy;

  constructor(shared: Shared, policy: Policy) {
    this.#shared = shared;
    // Edit rules that leave only some files open still hold, since what commands write goes into the patch.
    const isOpened = shared.isPrivateCheckout && policy.best('edit').action === 'deny';
    this.#policy = isOpened ? policy.withWritableWorkspace() : policy;
  }

  get dir(): string {
    return this.host.dir;
  }

  get host(): HostEnvironment {
    return this.#shared.host;
  }

  get refusals(): NetworkRefusals {
    return this.host.refusals;
  }

  get savedOutputs(): SavedOutputs {
    return this.host.savedOutputs;
  }

  get variables(): Env {
    return filterVariables(this.#shared.env, this.host.variables, this.#policy);
  }

  withPolicy(policy: Policy): SandboxEnvironment {
    return new SandboxEnvironment(this.#shared, policy);
  }

  fork({ policy, state, allowsHost }: ForkOptions): SandboxEnvironment {
    const fresh = {
      host: this.host.fork(),
      pool: undefined,
      startTimer: undefined,
      starting: undefined,
      isClosed: undefined,
      isPrivateCheckout: false,
    };
    return new SandboxEnvironment({ ...this.#shared, ...fresh, state, allowsHost }, policy);
  }

  async admitAgent(needs: AgentNeeds): Promise<PrivateHome> {
    return (await this.#loadPool()).admitAgent(this.#policy, needs);
  }

  async prepare(): Promise<void> {
    await (await this.#loadPool()).open(this.#policy);
  }

  async prepareInBackground(): Promise<void> {
    const { probeMachine } = await import('./sandbox/probe.ts');
    await probeMachine(this.#shared.env, this.dir);
    const shared = this.#shared;
    shared.startTimer ??= setTimeout(() => {
      if (!shared.pool) shared.starting = this.prepare().catch(() => {});
    }, BACKGROUND_DELAY_MS).unref();
  }

  async start(request: ProcessRequest): Promise<RunningProcess> {
    return (await this.#loadPool()).start(this.#policy, request);
  }

  async startHelper(request: ProcessRequest): Promise<RunningProcess> {
    return (await this.#shared.pool?.startHelper(this.#policy, request)) ?? this.host.startHelper(request);
  }

  explainFailure(result: CommandResult): string[] {
    return this.#shared.pool?.explainFailure(this.#policy, result) ?? [];
  }

  announceEdit(path: string): void {
    this.#shared.pool?.announceEdit(path);
  }

  async checkProtectedPaths(): Promise<void> {
    await this.#shared.pool?.checkProtectedPaths();
  }

  async stopCommands(): Promise<void> {
    // The caller may be about to move the workspace, and a sandbox that started then would mount the wrong folder.
    clearTimeout(this.#shared.startTimer);
    this.#shared.startTimer = undefined;
    await this.#shared.starting;
    await this.#shared.pool?.stopCommands();
  }

  async close(): Promise<void> {
    this.#shared.isClosed = true;
    await Promise.all([this.#shared.pool?.close(), this.host.close()]);
  }

  async #loadPool(): Promise<SandboxPool> {
    const { SandboxPool } = await import('./sandbox/pool.ts');
    if (this.#shared.isClosed) throw new Error('The run has ended.');
    return (this.#shared.pool ??= new SandboxPool(this.#shared));
  }
}
