// A local copy of one remote repository, from which private checkouts borrow their objects.
import { createHash } from 'node:crypto';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import pLimit from 'p-limit';
import { Failure } from '../protocol/failure.ts';
import { unlessAborted, withTimeout } from '../util/abort.ts';
import type { Env } from '../util/env.ts';
import { findCommit } from './checkout.ts';
import { type Bytes, createGitFolder, createPrivateGit, type PrivateGit } from './private-git.ts';
import { FetchError, runRemoteGit } from './remote-git.ts';

const MAX_FETCH_MINUTES = 30;
/** Branches are there under both names, since scripts say `main` as often as `origin/main`. */
const REFSPECS = ['+refs/heads/*:refs/heads/*', '+refs/heads/*:refs/remotes/origin/*', '+refs/tags/*:refs/tags/*'];
const FETCH_OPTIONS = ['--quiet', '--no-tags', '--no-recurse-submodules', '--no-write-fetch-head', '--update-head-ok'];
/** A whole commit id, or a name that can stand in a refspec and mean only itself. */
const FETCHABLE = /^(?![-+])[^\0- :*^~?[\\]+$/;

/** Whether any repository could have this ref. It may end in steps to an ancestor, such as `~2`. */
export function isWellFormedRef(ref: string): boolean {
  return FETCHABLE.test(ref.replace(/([~^]\d*)+$/, ''));
}

/** An update that has not begun, and so will see all that was pushed before its waiters asked. */
interface NextUpdate {
  done: Promise<string | undefined>;
  waiters: number;
  abandon: AbortController;
}

/** Fetches run one at a time, and runs that ask together share one. */
export class RepositoryMirror {
  /** It has a `.git` folder and no files. */
  readonly root: string;
  /** How many fetches have added to it. */
  fetches = 0;
  readonly #url: string;
  readonly #env: Env;
  readonly #gitFolder: string;
  readonly #oneAtATime = pLimit(1);
  #next: NextUpdate | undefined;

  constructor(url: string, root: string, env: Env) {
    this.root = root;
    this.#url = url;
    this.#env = env;
    this.#gitFolder = join(root, '.git');
  }

  /** The commit that `ref` names at the remote now. With no `ref`, it is the remote's HEAD. */
  async resolve(ref: string | undefined, signal: AbortSignal): Promise<string> {
    const head = await this.#joinUpdate(signal);
    const git = this.#openGit(signal);
    if (ref === undefined || ref === 'HEAD') {
      const commit = head && ((await findCommit(git, this.root, head)) || (await this.#fetchOne(head, signal)));
      if (commit) return commit;
      throw new Failure('invalid_input', `${this.#url} has no default branch with a commit. Give a ref.`);
    }
    const commit = isWellFormedRef(ref) && (await this.#find(git, ref, signal));
    if (commit) return commit;
    throw new Failure(
      'invalid_input',
      `ref is "${ref}", which is no branch, tag or commit of ${this.#url}. Check the name, or push it.`,
    );
  }

  /** Resolves once no fetch is writing to it. */
  whenIdle(): Promise<void> {
    return this.#oneAtATime(() => {});
  }

  async #find(git: PrivateGit, ref: string, signal: AbortSignal): Promise<string> {
    // As for `git clone --branch`, a branch comes before a tag of the same name. A commit's id is never a branch.
    const names = /^[\da-f]{40,64}$/.test(ref) ? [ref] : [`refs/heads/${ref}`, ref];
    for (const name of names) {
      const commit = await findCommit(git, this.root, name);
      if (commit) return commit;
    }
    return FETCHABLE.test(ref) ? this.#fetchOne(ref, signal) : '';
  }

  /** Shares one update with all who ask before it begins. It is stopped once they have all left. */
  async #joinUpdate(signal: AbortSignal): Promise<string | undefined> {
    signal.throwIfAborted();
    if (!this.#next || this.#next.abandon.signal.aborted) {
      const abandon = new AbortController();
      // The limiter starts its work in a later tick, so `#next` is set by then.
      const done = this.#oneAtATime(() => {
        if (this.#next?.abandon === abandon) this.#next = undefined;
        return this.#update(abandon.signal);
      });
      this.#next = { done, waiters: 0, abandon };
    }
    const update = this.#next;
    update.waiters++;
    try {
      return await unlessAborted(signal, () => update.done);
    } finally {
      if (--update.waiters === 0) update.abandon.abort(new Error('No run needs this fetch any more.'));
    }
  }

  /** Fetches the branches and tags if any differs from ours, and gives the commit of the remote's HEAD. */
  async #update(signal: AbortSignal): Promise<string | undefined> {
    const patterns = ['HEAD', 'refs/heads/*', 'refs/tags/*'];
    const listing = await this.#runRemote(['ls-remote', '--symref', '--', this.#url, ...patterns], signal);
    const theirs = listing.match(/^\w+\trefs\/(heads|tags)\/[^^\n]+$/gm) ?? [];
    if (this.fetches === 0) {
      const objectFormat = /^\w{64}\t/m.test(listing) ? 'sha256' : 'sha1';
      createGitFolder(this.#gitFolder, { objectFormat, autocrlf: 'false' });
    }
    if (theirs.toSorted().join('\n') !== (await this.#listRefs(signal)))
      await this.#fetch(['--prune'], REFSPECS, signal);
    const branch = /^ref: refs\/heads\/(.+)\tHEAD$/m.exec(listing)?.[1];
    if (branch) {
      writeFileSync(join(this.#gitFolder, 'HEAD'), `ref: refs/heads/${branch}\n`, 'latin1');
      // A review finds its base branch through this.
      const folder = join(this.#gitFolder, 'refs/remotes/origin');
      mkdirSync(folder, { recursive: true });
      writeFileSync(join(folder, 'HEAD'), `ref: refs/remotes/origin/${branch}\n`, 'latin1');
    }
    return /^(\w+)\tHEAD$/m.exec(listing)?.[1];
  }

  async #listRefs(signal: AbortSignal): Promise<Bytes> {
    const query = ['for-each-ref', '--format=%(objectname)\t%(refname)', 'refs/heads', 'refs/tags'];
    const lines = await this.#openGit(signal)(['--git-dir', this.#gitFolder, ...query]);
    return lines.split('\n').filter(Boolean).toSorted().join('\n');
  }

  /** Fetches what is on no branch or tag, such as `refs/pull/7/head`. It gives '' if there is no such commit. */
  #fetchOne(ref: string, signal: AbortSignal): Promise<string> {
    const own = `refs/fetched/${createHash('sha256').update(ref).digest('hex')}`;
    const fetch = async (): Promise<string> => {
      try {
        await this.#fetch([], [`+${ref}:${own}`], signal);
      } catch (error) {
        if (error instanceof FetchError && error.reason === 'invalid_input') return '';
        throw error;
      }
      return findCommit(this.#openGit(signal), this.root, own);
    };
    return unlessAborted(signal, () => this.#oneAtATime(fetch));
  }

  async #fetch(options: string[], refspecs: string[], signal: AbortSignal): Promise<void> {
    const args = ['fetch', ...FETCH_OPTIONS, '--update-shallow', ...options, '--', this.#url, ...refspecs];
    await this.#runRemote(['--git-dir', this.#gitFolder, ...args], signal);
    this.fetches++;
  }

  async #runRemote(args: string[], signal: AbortSignal): Promise<Bytes> {
    const [url, cwd] = [this.#url, dirname(this.root)];
    mkdirSync(cwd, { recursive: true, mode: 0o700 });
    const late = new Failure('repo_unavailable', `Cannot fetch ${url}: it took over ${MAX_FETCH_MINUTES} minutes.`);
    return withTimeout(MAX_FETCH_MINUTES * 60_000, late, signal, (either) =>
      runRemoteGit(args, { url, env: this.#env, cwd, signal: either }),
    );
  }

  #openGit(signal: AbortSignal): PrivateGit {
    return createPrivateGit({ env: this.#env, untrusted: this.root, signal });
  }
}
