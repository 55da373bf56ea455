// One sandbox from its plan to its end: its files on the host, its bubblewrap and its way to the network.
import { mkdirSync, mkdtempSync, readdirSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { isInside, realPath } from '../../util/paths.ts';
import type { ProcessRequest, RunningProcess } from '../environment.ts';
import { Bubblewrap, StartError } from './bubblewrap.ts';
import { GitView } from './git-view.ts';
import { findMisplacedMount, identify } from './identity.ts';
import { RUNTIME_FOLDER, SOCKETS_FOLDER } from './messages.ts';
import { MountTable } from './mounts.ts';
import { type NetworkRules, openNetwork } from './network.ts';
import { type OutsideFolders, planSandbox, type SandboxPlan } from './plan.ts';
import { explainStartFailure, findBubblewrap, listIsolationArguments } from './probe.ts';
import { stageMounts } from './staging.ts';

/** This code runs from a chunk in dist/cli or dist/lib. */
const DIST_FOLDER = dirname(dirname(fileURLToPath(import.meta.url)));
const SUPERVISOR = `${RUNTIME_FOLDER}/supervisor.cjs`;

/** The programs whose overlays have failed, so that a service tries each only once. */
const withoutOverlays = new Set<string>();

export interface SandboxOptions extends OutsideFolders {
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
  /** Keeps what commands add to the toolchains' caches in `folder`. Otherwise it may end with the sandbox. */
  keepsCaches?: boolean;
  /** What an earlier sandbox added to the caches, if it had overlays. It is shown, and not changed. */
  savedLayers?: string | undefined;
  signal: AbortSignal;
}

/** What a sandbox is made of, once bubblewrap has started. */
interface Parts {
  plan: SandboxPlan;
  bubblewrap: Bubblewrap;
  socketsFolder: string;
  git: GitView;
  coveredFiles: Map<string, string | undefined>;
}

export class Sandbox {
  readonly plan: SandboxPlan;
  readonly mounts: MountTable;
  readonly #bubblewrap: Bubblewrap;
  readonly #network: Promise<{ close(): Promise<void> }>;
  readonly #git: GitView;
  /** The last update of git's view that was asked for. Each waits for the one before it. */
  #updating: Promise<void> = Promise.resolve();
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
    const covered = plan.mounts.filter(({ path }) => isInTrees(plan, path));
    // This comes before the mounts are made, so that a file which is replaced meanwhile is noticed.
    const coveredFiles = new Map(covered.map(({ path }) => [path, identify(path)]));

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
      ]).list();
      const git = new GitView({ plan, workspace, mounts, staging, env: { PATH: env.PATH, HOME: options.home } });
      const args = await stageMounts(mounts, {
        folder: staging,
        mirrorsFolder: usesOverlays ? undefined : caches,
        layersFolder: options.keepsCaches ? join(folder, 'layers') : undefined,
        savedLayers: options.savedLayers,
      });
      try {
        const bubblewrap = await Bubblewrap.start({
          program,
          args: [...listIsolationArguments(workspace), ...args],
          supervisor: [process.execPath, SUPERVISOR],
          socketsFolder,
        });
        const misplaced = findMisplacedMount(covered, coveredFiles, await bubblewrap.locateProcess());
        if (!misplaced) return new Sandbox({ plan, bubblewrap, socketsFolder, git, coveredFiles }, options);
        await bubblewrap.close();
        throw new Failure('setup_failed', `${misplaced.path} was replaced while the sandbox started. Run it again.`);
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

  private constructor({ plan, bubblewrap, socketsFolder, git, coveredFiles }: Parts, options: SandboxOptions) {
    this.plan = plan;
    this.mounts = new MountTable(plan.mounts);
    this.#bubblewrap = bubblewrap;
    this.#git = git;
    this.#coveredFiles = coveredFiles;
    this.#network = openNetwork(bubblewrap, socketsFolder, options.network, options.env);
    // The first command reports a failure. A run that starts none is not affected by it.
    Promise.all([this.#network, this.#updateGit()]).catch(() => {});
  }

  /** False once it has ended, or once the host has replaced a file that it covers: the kernel then drops that mount. */
  get isIntact(): boolean {
    return (
      this.#bubblewrap.isAlive &&
      this.#git.isCurrent &&
      [...this.#coveredFiles].every(([path, identity]) => identify(path) === identity)
    );
  }

  /** A file tool's edit ends with the same file in place, but the kernel has dropped any mount over it by then. */
  noteEdit(path: string): void {
    if (this.#coveredFiles.has(path)) this.#coveredFiles.set(path, 'edited');
  }

  /** Whether a path lies in the workspace, or in another folder that the rules open. */
  opens(path: string): boolean {
    return isInTrees(this.plan, path);
  }

  /** The process gets no variables but those of the request. */
  async start(request: ProcessRequest): Promise<RunningProcess> {
    await Promise.all([this.#network, this.#updateGit()]);
    return this.#bubblewrap.start(request);
  }

  /** Resolves once every process in it is gone. */
  async close(): Promise<void> {
    await this.#bubblewrap.close();
    await (await this.#network.catch(() => undefined))?.close();
  }

  #updateGit(): Promise<void> {
    const update = (): Promise<void> => this.#git.update(this.#bubblewrap);
    return (this.#updating = this.#updating.then(update, update));
  }
}

function isInTrees({ trees }: SandboxPlan, path: string): boolean {
  return [...trees.keys()].some((root) => isInside(root, path));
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
