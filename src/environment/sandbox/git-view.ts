// Keeps what git sees in a running sandbox true to the user's repository.
import { renameSync } from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import type { Bubblewrap } from './bubblewrap.ts';
import { identify } from './identity.ts';
import type { Mount } from './mounts.ts';
import type { SandboxPlan } from './plan.ts';
import { copyWithTimes, locateStaged } from './staging.ts';

/** Git replaces these, and a mount goes on showing the old file. */
const REPLACED_FILES = ['HEAD', 'packed-refs', 'shallow'];

/** Tells the private index that files are missing on purpose, so that git does not show them as deleted. */
const SKIP_UNSEEN_FILES = `workspace=$0
{ [ $# = 0 ] || git --literal-pathspecs ls-files -z -- "$@"
  case $PWD/ in "$workspace"/*) ;; *) git ls-files -z -- ":(exclude,literal)$workspace" ;; esac
} | git update-index -z --skip-worktree --stdin`;

/** Writes the index's version of each missing file that the pathspecs match. A command could read them from git anyway. */
const WRITE_MISSING_FILES = `git ls-files -z --deleted -- "$@" | GIT_LFS_SKIP_SMUDGE=1 git checkout-index -z --stdin
[ -z "$(git ls-files --deleted -- "$@")" ]`;

export interface GitViewOptions {
  plan: SandboxPlan;
  workspace: string;
  /** The mounts that are staged, and the folder in which they are. */
  mounts: Mount[];
  staging: string;
  /** The variables for git. */
  env: Env;
}

/** Create it before the mounts are staged, so that it notices every later change. */
export class GitView {
  readonly #options: GitViewOptions;
  readonly #replacedFiles: string;
  #indexes: string;
  #isSetUp = false;

  constructor(options: GitViewOptions) {
    this.#options = options;
    this.#replacedFiles = this.#identify(REPLACED_FILES);
    this.#indexes = this.#identify(['index']);
  }

  /** False once only a new sandbox can show the repository as it is, as after the user has switched branches. */
  get isCurrent(): boolean {
    return this.#identify(REPLACED_FILES) === this.#replacedFiles;
  }

  /** Brings the sandbox up to date with the user's index. Calls must not overlap. */
  async update(bubblewrap: Bubblewrap): Promise<void> {
    const { plan, workspace, mounts, staging } = this.#options;
    const indexes = this.#identify(['index']);
    if (this.#isSetUp && indexes === this.#indexes) return;
    for (const folder of indexes === this.#indexes ? [] : plan.privateGitFolders) {
      // The copy is made where no command can reach it. A rename follows no link that one has left in its place.
      const copy = join(staging, 'index');
      orUndefined(() => {
        copyWithTimes(join(folder, 'index'), copy);
        renameSync(copy, join(locateStaged(mounts, staging, folder), 'index'));
      });
    }
    for (const [root, names] of plan.unseenFiles)
      await this.#run(bubblewrap, root, SKIP_UNSEEN_FILES, [workspace, ...names]);
    if (plan.outerWorkTree && !this.#isSetUp) await this.#writeStandIns(bubblewrap, plan.outerWorkTree);
    [this.#indexes, this.#isSetUp] = [indexes, true];
  }

  async #writeStandIns(bubblewrap: Bubblewrap, root: string): Promise<void> {
    const opened = [...this.#options.plan.trees.keys()].filter((path) => path.startsWith(`${root}/`));
    const pathspecs = opened.map((path) => `:(exclude,literal)${path}`);
    if (await this.#run(bubblewrap, root, WRITE_MISSING_FILES, ['sh', ...pathspecs])) return;
    const problem = `Git cannot check out the rest of ${root} in the sandbox, so a commit would delete those files.`;
    throw new Failure('setup_failed', `${problem} Run it with --dir ${root}, or without --allow edit:.git.`);
  }

  /** This git runs inside, where the repository's settings can do no harm. */
  async #run(bubblewrap: Bubblewrap, cwd: string, script: string, args: string[]): Promise<boolean> {
    const shell = await bubblewrap.start({
      program: '/bin/sh',
      args: ['-c', script, ...args],
      cwd,
      env: this.#options.env,
      stdio: ['ignore', 'ignore', 'ignore'],
    });
    return (await shell.exited).code === 0;
  }

  #identify(names: string[]): string {
    const { privateGitFolders } = this.#options.plan;
    return privateGitFolders.flatMap((folder) => names.map((name) => identify(join(folder, name), 'version'))).join();
  }
}
