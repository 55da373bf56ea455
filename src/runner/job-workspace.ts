// The workspace of a job with checks, a patch, set-up or a private checkout, from before the agent to after it.
import { join } from 'node:path';
import { ChangeTracker } from '../checks/changes.ts';
import type { Checks } from '../checks/checks.ts';
import { listNames } from '../checks/feedback.ts';
import { createPatch } from '../checks/patch.ts';
import { SetupCommands } from '../checks/setup-commands.ts';
import { Snapshots } from '../checks/snapshots.ts';
import { type Checkout, createCheckout } from '../environment/checkout.ts';
import { copyFolders } from '../environment/folders.ts';
import { createPrivateGit } from '../environment/private-git.ts';
import {
  createPrivateFolder,
  type PrivateFolder,
  removeAbandonedFolders,
} from '../environment/sandbox/private-folder.ts';
import type { RunSpec } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import { findBuiltinTool } from '../tools/registry.ts';
import { unlessAborted } from '../util/abort.ts';
import { realPath } from '../util/paths.ts';
import type { Root } from './invoke.ts';
import { listRedirectedFiles } from './own-output.ts';
import { preparePatchFile } from './patch-file.ts';
import { findAgent } from './selection.ts';
import { findWorkspace, type FrontendOptions, type JobPlace, type Setup } from './setup.ts';
import { OutsideEffects } from './side-effects.ts';

/** Its methods are called in the order in which they stand. The last two follow a failure too. */
export class JobWorkspace implements JobPlace {
  checkout: Checkout | undefined;
  readonly #ownDir: string | undefined;
  readonly #root: Root;
  readonly #spec: RunSpec;
  readonly #folder: PrivateFolder;
  /** The patch is still made after the run is aborted, so git has a signal of its own. */
  readonly #closing = new AbortController();
  readonly #swept: Promise<void>;
  #setup: Setup | undefined;
  #writePatch: ((content: Buffer) => void) | undefined;
  #changes: ChangeTracker | undefined;
  #outsideEffects: OutsideEffects | undefined;

  static async open(root: Root, spec: RunSpec, { env, checkOut }: FrontendOptions): Promise<JobWorkspace> {
    const dir = checkOut ? undefined : findWorkspace(spec.dir);
    const workspace = new JobWorkspace(root, spec, await createPrivateFolder(env, dir, 'job'), dir);
    const parent = workspace.#path('checkout');
    try {
      if (checkOut) workspace.checkout = await checkOut(parent);
      else if (dir !== undefined && spec.checkout !== undefined) {
        const git = createPrivateGit({ env, untrusted: dir, signal: root.signal });
        workspace.checkout = await createCheckout({ dir, ref: spec.checkout, parent, git, env });
      }
      if (workspace.checkout) root.facts.privateCheckout = true;
      return workspace;
    } catch (error) {
      await workspace.close();
      throw error;
    }
  }

  private constructor(root: Root, spec: RunSpec, folder: PrivateFolder, ownDir: string | undefined) {
    this.#ownDir = ownDir;
    this.#root = root;
    this.#spec = spec;
    this.#folder = folder;
    this.#swept = removeAbandonedFolders(folder);
  }

  get dir(): string {
    return this.#ownDir ?? this.checkout!.workspace;
  }

  get setupState(): string {
    return this.#path('setup');
  }

  /** Checks the patch's file before anything is paid for. */
  attach(setup: Setup): void {
    if (this.#spec.patch !== undefined) this.#writePatch = preparePatchFile(setup);
    this.#setup = setup;
    if (this.checkout) this.#root.feed.subscribe((this.#outsideEffects = new OutsideEffects(setup)));
  }

  /** Refuses a job whose edits would be thrown away with its checkout. */
  requirePatch(agentName: string | undefined): void {
    const setup = this.#setup!;
    const { patch, tools } = this.#spec;
    if (!this.checkout || patch !== undefined || setup.savePatch) return;
    const hasFileTool = tools?.some((name) => findBuiltinTool(name)?.permission === 'edit' || name === 'bash') ?? true;
    if (!hasFileTool || setup.policy.forAgent(findAgent(setup, agentName)).best('edit').action === 'deny') return;
    const problem = "--checkout needs --patch, since the agent's edits end with its private checkout.";
    throw new Failure('invalid_input', `${problem} Name a file for them, or run with --deny edit.`);
  }

  /** Runs set-up, and starts to track the agent's changes. It gives the checks, if there are any. */
  async prepare(): Promise<Checks | undefined> {
    const [root, spec] = [this.#root, this.#spec];
    const { environment, policy } = this.#setup!;
    const changes = this.#tracksChanges ? await unlessAborted(root.signal, () => this.#startTracking()) : undefined;
    let setup: SetupCommands | undefined;
    if (spec.setup.length > 0) {
      setup = new SetupCommands(
        spec.setup,
        environment,
        policy.withWritableWorkspace({ opensGuards: !!this.checkout }),
      );
      await setup.run(root, this.setupState);
      await unlessAborted(root.signal, async () => changes?.start());
    }
    root.signal.throwIfAborted();
    await changes?.resume({ othersWrote: false });
    this.#changes = changes;
    if (!changes || spec.check.length === 0) return undefined;

    const checkout = this.checkout && { ...this.checkout, pristine: this.#path('pristine') };
    if (checkout) await copyFolders([checkout.root], checkout.pristine, root.signal);
    const { Checks } = await import('../checks/checks.ts');
    const { setupState } = this;
    return new Checks({ spec, environment, policy, changes, checkout, setup, setupState, folder: this.#folder });
  }

  /** Tracks the agent's changes again, when it goes back to work after the checks have passed. */
  async reopen(): Promise<void> {
    if (this.#spec.check.length > 0) await this.#changes?.resume({ othersWrote: !this.checkout });
  }

  /** Records the changes and writes the patch. The agent's processes must have ended. */
  async finish(): Promise<void> {
    const { facts } = this.#root;
    const changes = this.#changes;
    if (this.#outsideEffects?.arePossible === false) facts.sideEffects = false;
    // The patch of an earlier run must not pass for this one's.
    this.#writePatch?.(Buffer.alloc(0));
    await changes?.pause();
    if (this.#tracksChanges) facts.changes = (await changes?.summarize()) ?? [];
    const deliver = this.#writePatch ?? this.#setup?.savePatch;
    if (changes && deliver) await this.#deliverPatch(changes, deliver);
  }

  /** Removes the private checkout, and all else that is private. */
  async close(): Promise<void> {
    this.#closing.abort(new Error('The run has ended.'));
    // With checks there are several copies of the checkout, which take less time to remove side by side.
    if (this.checkout && this.#spec.check.length > 0)
      for (const name of ['checkout', 'pristine']) this.#folder.discard(this.#path(name));
    await Promise.all([this.#folder.remove(), this.#swept]);
  }

  get #tracksChanges(): boolean {
    const { check, requireChange, patch } = this.#spec;
    return check.length > 0 || requireChange || (patch ?? this.checkout) !== undefined;
  }

  async #startTracking(): Promise<ChangeTracker> {
    const { dir, environment, env, policy } = this.#setup!;
    const git = createPrivateGit({ env, untrusted: dir, signal: this.#closing.signal });
    const { patch } = this.#spec;
    const excluded = [
      ...policy.closedPaths,
      ...(this.checkout ? [] : listRedirectedFiles()),
      ...(patch ? [realPath(process.cwd(), patch)] : []),
    ];
    const options = { workspace: environment.dir, folder: this.#path('snapshots'), git, env, excluded };
    const changes = new ChangeTracker(await Snapshots.open(options));
    await changes.start();
    return changes;
  }

  async #deliverPatch(changes: ChangeTracker, write: (content: Buffer) => void | Promise<void>): Promise<void> {
    const { policy, secrets } = this.#setup!;
    const { content, skipped, withheld } = await createPatch(changes, policy, secrets);
    await write(content);
    if (skipped.length > 0) {
      const fix = 'To include one, run with --allow read:PATH.';
      this.#root.warn(
        `The patch leaves out new files that the rules keep from being read: ${listNames(skipped)}. ${fix}`,
      );
    }
    if (withheld.length === 0) return;
    const names = listNames(withheld.map(({ path, why }) => `${path}, which ${why}`));
    throw new Failure('output_failed', `The patch is not whole. It leaves out ${names}. Make that change by hand.`);
  }

  #path(name: string): string {
    return join(this.#folder.path, name);
  }
}
