// The work of one run of the service, inside its root span.
import { Mailbox } from '../../../engines/mailbox.ts';
import type { Remaining } from '../../../engines/shared-budget.ts';
import { Failure } from '../../../protocol/failure.ts';
import type { Commit, Root } from '../../../runner/invoke.ts';
import { type JobOptions, runJob, withCleanup } from '../../../runner/job.ts';
import { MIB } from '../../../util/bytes.ts';
import { errorMessage } from '../../../util/errors.ts';
import type { ServerPolicy } from '../policy/server-policy.ts';
import type { QueuedRun, RunCommand, RunStore } from '../queue/backend.ts';
import { Approvals } from './approvals.ts';
import { type Job, prepareJob } from './job.ts';
import type { LeasedCheckout, Mirrors } from './mirrors.ts';
import type { ServiceSessions, SessionLease } from './sessions.ts';

const MAX_PATCH_BYTES = 32 * MIB;

/** What all the runs of an executor share. */
export interface ExecutorResources {
  policy: ServerPolicy;
  mirrors: Mirrors;
  sessions: ServiceSessions;
  approvalTimeoutMs: number;
}

/** It gives the job its checkout, session, messages and approvals, and releases them afterwards. */
export class ServiceRun {
  readonly #resources: ExecutorResources;
  readonly #queued: QueuedRun;
  readonly #store: RunStore;
  readonly #mailbox = new Mailbox();
  #approvals: Approvals | undefined;
  #session: SessionLease | undefined;
  #checkout: LeasedCheckout | undefined;

  constructor(resources: ExecutorResources, queued: QueuedRun, store: RunStore) {
    this.#resources = resources;
    this.#queued = queued;
    this.#store = store;
  }

  deliver(command: RunCommand): void {
    if (command.type === 'message') this.#mailbox.put(command.message);
    else this.#approvals?.answer(command.callID, command.allow);
  }

  execute(root: Root): Promise<Commit | undefined> {
    return withCleanup(root, () => this.#runJob(root), [
      // This comes first, so that no message can be accepted after the unread ones have been counted.
      () => useStore('The end of the run', this.#store.closeCommands()),
      async () => this.#checkout?.release(),
      () => this.#session?.release(),
      async () => this.#reportUnread(root),
    ]);
  }

  async #runJob(root: Root): Promise<Commit | undefined> {
    // With its first line stored, a run can no longer be taken for one that is yet to start.
    await root.waitForSinks();
    const { policy, sessions } = this.#resources;
    const { spec, options: rules } = await prepareJob(policy, this.#queued);
    const options = { ...rules, ...this.#connect(root) };
    const { engine } = this.#queued.request;
    if (engine !== undefined) return this.#runEngine(root, engine, { spec, options });
    if (!spec.save) return runJob(root, spec, options);
    const { id, place } = (this.#session = await sessions.open(this.#queued, this.#store));
    return runJob(root, Object.freeze({ ...spec, sessionId: id }), { ...options, sessionPlace: place });
  }

  async #runEngine(root: Root, name: string, job: Job): Promise<Commit | undefined> {
    const { engines = {} } = this.#resources.policy.setup.config;
    if (Object.hasOwn(engines, name))
      return (await import('./engine.ts')).runEngineJob(root, job, engines[name]!.command);
    throw new Failure('setup_failed', `This worker has no engine "${name}". Give it the same config as the server.`);
  }

  /** The options through which the job reaches the queue and the mirrors. */
  #connect(root: Root): Partial<JobOptions> {
    const { meta, request } = this.#queued;
    const { repo } = request;
    const approvals = (this.#approvals = request.approvals
      ? new Approvals({
          timeoutMs: this.#resources.approvalTimeoutMs,
          secrets: root.feed.secrets,
          publish: (pending) => useStore('A call that needs approval', this.#store.setPendingApprovals(pending)),
        })
      : undefined);
    return {
      mailbox: this.#mailbox,
      ask: approvals && ((call) => approvals.ask(call)),
      checkOut: repo === undefined ? undefined : (parent) => this.#checkOut(root, repo, parent),
      savePatch: (patch) => this.#savePatch(patch),
      readRemaining: meta.tenant === undefined ? undefined : () => this.#readRemaining(),
    };
  }

  async #checkOut(root: Root, repo: string, parent: string): Promise<LeasedCheckout> {
    const { meta, request } = this.#queued;
    const wanted = { tenant: meta.tenant, repo, ref: request.ref };
    this.#checkout = await this.#resources.mirrors.checkOut(wanted, parent, root.signal);
    // A branch moves on, and the caller must know what the patch applies to.
    root.facts.attributes['vcs.ref.base.revision'] = this.#checkout.commit;
    return this.#checkout;
  }

  async #savePatch(patch: Buffer): Promise<void> {
    if (patch.length <= MAX_PATCH_BYTES) return useStore('The patch', this.#store.savePatch(patch));
    const problem = `The patch is over ${MAX_PATCH_BYTES / MIB} MiB, the most that the service stores.`;
    throw new Failure('output_failed', `${problem} Add generated files to .gitignore, or ask for less.`);
  }

  async #readRemaining(): Promise<Remaining | undefined> {
    const state = await this.#store.readBudget().catch((error: unknown) => {
      throw new Failure('lost', `The tenant's budget cannot be read, so no call is made: ${errorMessage(error)}`);
    });
    if (!state) return undefined;
    const left = (what: 'cost' | 'tokens'): number | undefined =>
      state.budget[what] === undefined ? undefined : state.budget[what] - state[what];
    return { cost: left('cost'), tokens: left('tokens') };
  }

  #reportUnread(root: Root): void {
    const { size } = this.#mailbox.unread;
    if (size > 0) root.warn(`The run ended with ${size} of the messages sent to it unread. Put them in a new run.`);
  }
}

async function useStore(what: string, storing: Promise<void>): Promise<void> {
  await storing.catch((error: unknown) => {
    throw new Failure('output_failed', `${what} could not be stored: ${errorMessage(error)}`);
  });
}
