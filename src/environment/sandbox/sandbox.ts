// One sandbox from its plan to its end: its files on the host, its bubblewrap and its way to the network.
import { lstatSync, mkdirSync, mkdtempSync, readdirSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath } from '../../util/paths.ts';
import { inRealFolder } from '../../util/real-files.ts';
import type { ProcessRequest, RunningProcess } from '../environment.ts';
import { Bubblewrap, StartError } from './bubblewrap.ts';
import { RUNTIME_FOLDER, SOCKETS_FOLDER } from './messages.ts';
import { isHostPath, MountTable } from './mounts.ts';
import { type NetworkRules, openNetwork } from './network.ts';
import { planSandbox, type SandboxPlan } from './plan.ts';
import { explainStartFailure, findBubblewrap } from './probe.ts';
import { stageMounts } from './staging.ts';

/** This code runs from a chunk in dist/cli or dist/lib. */
const DIST_FOLDER = dirname(dirname(fileURLToPath(import.meta.url)));
const SUPERVISOR = `${RUNTIME_FOLDER}/supervisor.cjs`;

/** Tells the private index that files are missing on purpose, so that git does not show them as deleted. */
const SKIP_UNSEEN_FILES = `workspace=$0
{ [ $# = 0 ] || git --literal-pathspecs ls-files -z -- "$@"
  case $PWD/ in "$workspace"/*) ;; *) git ls-files -z -- ":(exclude,literal)$workspace" ;; esac
} | git update-index -z --skip-worktree --stdin`;

/** The programs whose overlays have failed, so that a service tries each only once. */
const withoutOverlays = new Set<string>();

export interface SandboxOptions {
  policy: Policy;
  /** A real path. */
  workspace: string;
  /** The host's variables, which say where bubblewrap, the toolchains and the host's own proxy are. */
  env: Env;
  /** Where `$HOME` is inside. */
  home: string;
  /**
   * A private folder on the host. Its `home`, `tmp` and `caches` are made if they are missing, and outlive the sandbox,
   * so that another can start from them. Only one sandbox may use the folder at a time.
   */
  folder: string;
  network: NetworkRules;
  /** More programs that must run inside, by absolute path. */
  programs?: string[];
  /** The folders that a private checkout borrows git's objects from. */
  objectFolders?: string[] | undefined;
  /** Keeps what commands add to the toolchains' caches in `folder`. Otherwise it may end with the sandbox. */
  keepsCaches?: boolean;
  /** What an earlier sandbox added to the caches, if it had overlays. It is shown, and not changed. */
  savedLayers?: string | undefined;
  signal: AbortSignal;
}

export class Sandbox {
  readonly plan: SandboxPlan;
  readonly mounts: MountTable;
  readonly #bubblewrap: Bubblewrap;
  /** Resolves when commands may start. */
  readonly #ready: Promise<{ close(): Promise<void> }>;
  /** The identity of each file that has a mount over it. */
  readonly #coveredFiles: Map<string, string | undefined>;

  /** Throws `setup_failed` if this machine cannot give a sandbox. It does not wait for the supervisor to start. */
  static async start(options: SandboxOptions): Promise<Sandbox> {
    const { workspace, env, folder, programs = [] } = options;
    const program = findBubblewrap(env, workspace);
    const [privateHome, privateTmp, caches] = [join(folder, 'home'), join(folder, 'tmp'), join(folder, 'caches')];
    for (const path of [privateHome, privateTmp, caches]) mkdirSync(path, { recursive: true });
    const ownFiles = await listOwnFiles(workspace);
    const plan = await planSandbox({
      ...options,
      privateHome,
      privateTmp,
      ownFiles,
      programs: [...programs, process.execPath],
    });
    const opened = new MountTable(plan.mounts).showsHost(folder);

    let usesMirrors = readdirSync(caches).length > 0;
    for (;;) {
      const usesOverlays =
        !usesMirrors && !withoutOverlays.has(program) && plan.mounts.some(({ kind }) => kind === 'cache');
      const staging = mkdtempSync(join(folder, 'start-'));
      const socketsFolder = join(staging, 'sockets');
      mkdirSync(socketsFolder);
      const mounts = new MountTable([
        ...plan.mounts,
        ...(opened ? [{ kind: 'hiddenFolder', path: dirname(folder) } as const] : []),
        { kind: 'read', path: SOCKETS_FOLDER, source: socketsFolder },
        { kind: 'read', path: SUPERVISOR, source: join(DIST_FOLDER, basename(SUPERVISOR)) },
      ]);
      const args = await stageMounts(mounts.list(), {
        folder: staging,
        mirrorsFolder: usesOverlays ? undefined : caches,
        layersFolder: options.keepsCaches ? join(folder, 'layers') : undefined,
        savedLayers: options.savedLayers,
      });
      try {
        const bubblewrap = await Bubblewrap.start({
          program,
          args: [...chooseIdentity(workspace), ...args],
          supervisor: [process.execPath, SUPERVISOR],
          socketsFolder,
        });
        await confirmSources(plan, bubblewrap);
        return new Sandbox(plan, bubblewrap, socketsFolder, options);
      } catch (error) {
        if (!(error instanceof StartError)) throw error;
        // Bubblewrap before 0.11 has no overlays, and some kernels and file systems refuse them.
        if (!usesOverlays || !/overlay/i.test(error.message)) throw explainStartFailure(error.message);
        usesMirrors = true;
        // An overlay that keeps its changes needs more of the file system than one that does not.
        if (!options.keepsCaches) withoutOverlays.add(program);
      }
    }
  }

  private constructor(plan: SandboxPlan, bubblewrap: Bubblewrap, socketsFolder: string, options: SandboxOptions) {
    this.plan = plan;
    this.mounts = new MountTable(plan.mounts);
    this.#bubblewrap = bubblewrap;
    const covered = plan.mounts.filter(({ path }) => this.opens(path));
    this.#coveredFiles = new Map(covered.map(({ path }) => [path, identify(path)]));
    this.#ready = this.#skipUnseenFiles(options).then(() =>
      openNetwork(bubblewrap, socketsFolder, options.network, options.env),
    );
    // The first command reports a failure. A run that starts none is not affected by it.
    this.#ready.catch(() => {});
  }

  /** False once it has ended, or once the host has replaced a file that it covers: the kernel then drops that mount. */
  get isIntact(): boolean {
    return this.#bubblewrap.isAlive && [...this.#coveredFiles].every(([path, identity]) => identify(path) === identity);
  }

  /** A file tool's edit ends with the same file in place, but the kernel has dropped any mount over it by then. */
  noteEdit(path: string): void {
    if (this.#coveredFiles.has(path)) this.#coveredFiles.set(path, 'edited');
  }

  /** Whether a path lies in the workspace, or in another folder that the rules open. */
  opens(path: string): boolean {
    return [...this.plan.trees.keys()].some((root) => isInside(root, path));
  }

  /** The process gets no variables but those of the request. */
  async start(request: ProcessRequest): Promise<RunningProcess> {
    await this.#ready;
    return this.#bubblewrap.start(request);
  }

  /** Resolves once every process in it is gone. */
  async close(): Promise<void> {
    await this.#bubblewrap.close();
    await (await this.#ready.catch(() => undefined))?.close();
  }

  /** This git runs inside, where the repository's settings can do no harm. */
  async #skipUnseenFiles({ workspace, env, home }: SandboxOptions): Promise<void> {
    for (const [root, names] of this.plan.unseenFiles) {
      const args = ['-c', SKIP_UNSEEN_FILES, workspace, ...names];
      const git = await this.#bubblewrap.start({
        program: '/bin/sh',
        args,
        cwd: root,
        env: { PATH: env.PATH, HOME: home },
        stdio: ['ignore', 'ignore', 'ignore'],
      });
      await git.exited;
    }
  }
}

/** A command in another sandbox may have swapped a link in while bubblewrap mounted, to bring in a folder of the host. */
async function confirmSources({ mounts, trees }: SandboxPlan, bubblewrap: Bubblewrap): Promise<void> {
  const root = await bubblewrap.locateRoot();
  const isSame = (path: string): boolean =>
    inRealFolder(dirname(path), (folder) => identify(join(folder, basename(path)))) === identify(root + path);
  const inTrees = mounts.filter(
    (mount) => isHostPath(mount) && [...trees.keys()].some((tree) => isInside(tree, mount.path)),
  );
  const changed = inTrees.find(({ path }) => !orUndefined(() => isSame(path)));
  if (!changed) return;
  await bubblewrap.close();
  throw new Failure('setup_failed', `${changed.path} was replaced while the sandbox started. Run it again.`);
}

/** What truerun loads or starts while it runs. A command that could change it would run outside the sandbox. */
async function listOwnFiles(workspace: string): Promise<string[]> {
  const packageFolder = dirname(DIST_FOLDER);
  const ripgrep = await import('@vscode/ripgrep').then(
    ({ rgPath }) => [rgPath],
    () => [],
  );
  const inWorkspace = [
    isInside(packageFolder, workspace) ? DIST_FOLDER : packageFolder,
    ...ripgrep.flatMap((path) => /^.*\/@vscode(?=\/)/.exec(path) ?? []),
  ].filter((path) => isInside(workspace, path));
  return [...inWorkspace, ...ripgrep, process.execPath].map((path) => realPath('/', path));
}

/** A user namespace makes root an ordinary user. In another user's checkout, as in a container, it must still write. */
function chooseIdentity(workspace: string): string[] {
  const isForeign = process.getuid?.() === 0 && statSync(workspace).uid !== 0;
  return isForeign ? ['--cap-add', 'CAP_DAC_OVERRIDE', '--cap-add', 'CAP_FOWNER'] : ['--unshare-user-try'];
}

function identify(path: string): string | undefined {
  const stats = orUndefined(() => lstatSync(path, { bigint: true }));
  return stats && `${stats.dev}-${stats.ino}-${stats.birthtimeNs}`;
}
