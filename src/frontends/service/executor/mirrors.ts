// The mirrors of one worker. They are in a folder that is private to the process and goes with it, so no other
// process can fetch into one, or remove one that is in use.
import { basename, dirname, join } from 'node:path';
import { type Checkout, createCheckout } from '../../../environment/checkout.ts';
import { removeFolder } from '../../../environment/folders.ts';
import { createPrivateGit } from '../../../environment/private-git.ts';
import { FetchError } from '../../../environment/remote-git.ts';
import { RepositoryMirror } from '../../../environment/repository-mirror.ts';
import { createPrivateFolder, type PrivateFolder } from '../../../environment/sandbox/private-folder.ts';
import { removeCredentials } from '../../../environment/sandbox/settings-files.ts';
import { Failure } from '../../../protocol/failure.ts';
import type { Env } from '../../../util/env.ts';
import { errorMessage } from '../../../util/errors.ts';

const MAX_IDLE_MS = 24 * 3_600_000;
/** Nothing is ever pruned or packed again, so after this many fetches a mirror is replaced by a new one. */
const MAX_FETCHES = 500;

export interface MirrorsOptions {
  env: Env;
  /** An unused mirror goes after this long, or after a day if that is sooner. */
  retentionMs: number;
  warn: (message: string) => void;
}

export interface RepositoryRequest {
  tenant: string | undefined;
  repo: string;
  ref: string | undefined;
}

/** A checkout, whose mirror stays until it is released. */
export interface LeasedCheckout extends Checkout {
  commit: string;
  release: () => void;
}

interface Entry {
  key: string;
  mirror: RepositoryMirror;
  users: number;
  idleTimer?: NodeJS.Timeout;
}

export class Mirrors {
  readonly #options: MirrorsOptions;
  /** The mirror that a new run gets, for each tenant and repository. A replaced one lives on while runs use it. */
  readonly #current = new Map<string, Entry>();
  #folder: Promise<PrivateFolder> | undefined;
  #created = 0;

  constructor(options: MirrorsOptions) {
    this.#options = options;
  }

  /** Makes a private checkout beneath `parent`. If the mirror turns out to be damaged, it tries once with a new one. */
  async checkOut(request: RepositoryRequest, parent: string, signal: AbortSignal): Promise<LeasedCheckout> {
    const { env } = this.#options;
    for (let isRetry = false; ; isRetry = true) {
      const entry = await this.#acquire(request);
      const { mirror } = entry;
      try {
        const commit = await mirror.resolve(request.ref, signal);
        const git = createPrivateGit({ env, untrusted: parent, signal });
        const checkout = await createCheckout({ dir: mirror.root, ref: commit, parent, git, env });
        return { ...checkout, commit, release: () => this.#release(entry) };
      } catch (error) {
        const isSuspect = !signal.aborted && mayBeDamage(error);
        if (isSuspect) this.#retire(entry);
        this.#release(entry);
        signal.throwIfAborted();
        if (isSuspect) this.#log(request, error);
        if (!isSuspect || isRetry) throw isSuspect ? explainFailure(request, error) : error;
        await removeFolder(parent);
      }
    }
  }

  async #acquire({ tenant, repo }: RepositoryRequest): Promise<Entry> {
    const { env } = this.#options;
    const { path } = await (this.#folder ??= createPrivateFolder(env, undefined, 'mirrors')).catch((error: unknown) => {
      this.#folder = undefined;
      throw error;
    });
    const key = JSON.stringify([tenant, repo]);
    let entry = this.#current.get(key);
    if (!entry) {
      const root = join(path, String(this.#created++), nameFolder(repo));
      this.#current.set(key, (entry = { key, mirror: new RepositoryMirror(repo, root, env), users: 0 }));
    }
    clearTimeout(entry.idleTimer);
    entry.users++;
    return entry;
  }

  #release(entry: Entry): void {
    const { fetches } = entry.mirror;
    entry.users--;
    if (fetches >= MAX_FETCHES || (fetches === 0 && entry.users === 0)) this.#retire(entry);
    if (entry.users > 0) return;
    const remove = (): void => {
      this.#retire(entry);
      void entry.mirror.whenIdle().then(() => removeFolder(dirname(entry.mirror.root)));
    };
    if (this.#current.get(entry.key) !== entry) remove();
    else entry.idleTimer = setTimeout(remove, Math.min(this.#options.retentionMs, MAX_IDLE_MS)).unref();
  }

  #retire(entry: Entry): void {
    if (this.#current.get(entry.key) === entry) this.#current.delete(entry.key);
  }

  #log({ repo }: RepositoryRequest, error: unknown): void {
    const detail = error instanceof FetchError ? error.detail.trim() : errorMessage(error);
    this.#options.warn(removeCredentials(`The mirror of ${repo} is dropped. ${detail}`, 'lines'));
  }
}

function mayBeDamage(error: unknown): boolean {
  if (error instanceof FetchError) return !error.isExplained;
  return !(error instanceof Failure && ['invalid_input', 'repo_unavailable'].includes(error.reason));
}

function explainFailure({ repo }: RepositoryRequest, error: unknown): Failure {
  if (error instanceof FetchError) return error;
  return new Failure('setup_failed', `Cannot check out ${repo}. ${errorMessage(error)}`);
}

/** The checkout's folder has the repository's name, since some tools take a project's name from there. */
function nameFolder(repo: string): string {
  const name = basename(repo.replace(/\/?\.git\/*$/, ''));
  return /^\w[\w.-]{0,99}$/.test(name) ? name : 'repository';
}
