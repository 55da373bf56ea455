// Walks a folder that the rules open, and finds each place where what a command may do changes.
import { type Dirent, existsSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { GuardKind } from '../../permissions/guards.ts';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath } from '../../util/paths.ts';
import type { Mount } from './mounts.ts';

const MAX_ENTRIES = 2_000_000;
/** The walk lets other work run after this many entries, since a service has other runs. */
const ENTRIES_PER_TURN = 2000;

export const ALL_GUARDS: GuardKind[] = ['secret', 'runsLater'];
/** Installed packages, and the copies that a build makes of a project's test data. */
const DEPENDENCIES = /\/(node_modules|site-packages|bower_components|Pods|vendor\/bundle|target\/test-classes)$/;
/** Files that mark a Python environment or a tool's cache, whatever its folder is called. */
const DEPENDENCY_MARKERS = new Set(['pyvenv.cfg', 'conda-meta', 'CACHEDIR.TAG']);
/** Stands for any file that might be created in a folder. No rule or guard can name it. */
export const ANY_FILE = '\x01';

type Access = 'hidden' | 'read' | 'write';

export interface ScanOptions {
  policy: Policy;
  /** Says which of these files git tracks. The guards for secrets spare them, since tests need their fixtures. */
  findTracked: (paths: string[]) => Promise<Set<string>>;
}

export interface Scan {
  mounts: Mount[];
  /** Each `.git` folder or file. What is inside is not looked at. */
  gitPaths: string[];
  /** What must not be created or replaced, by path: a link's target, or else an empty text. */
  protectedPaths: Map<string, string>;
  /** The names of the files that were seen, which tell what kinds of project there are. */
  fileNames: Set<string>;
}

/** `root` is a real path. */
export async function scanTree(root: string, options: ScanOptions): Promise<Scan> {
  const scanner = new Scanner(root, options.policy);
  await scanner.run(options.findTracked);
  return scanner.scan;
}

/** What an entry inherits from its folder. */
interface Parent {
  access: Access | undefined;
  isDependency: boolean;
  isProtected: boolean;
}

class Scanner {
  readonly scan: Scan = { mounts: [], gitPaths: [], protectedPaths: new Map(), fileNames: new Set() };
  readonly #root: string;
  readonly #policy: Policy;
  /** The files that only a guard for secrets closes. */
  readonly #guardedFiles = new Map<string, Parent>();
  readonly #linkTargets = new Set<string>();
  /** Without a restriction of the user's on some path, there is nothing to find among dependencies. */
  readonly #entersDependencies: boolean;
  #entries = 0;

  constructor(root: string, policy: Policy) {
    this.#root = root;
    this.#policy = policy;
    this.#entersDependencies = policy.pathRules.some(({ action }) => action !== 'allow');
  }

  async run(findTracked: ScanOptions['findTracked']): Promise<void> {
    await this.#visitTop(this.#root);
    // The walk may have passed a target before the policy knew of the link to it.
    for (const target of this.#linkTargets) {
      const isClosed = this.#judge(target, ALL_GUARDS) !== this.#judge(dirname(target), ALL_GUARDS);
      if (isClosed && !target.includes('/.git/')) await this.#visitTop(target);
    }
    const tracked = await findTracked([...this.#guardedFiles.keys()]);
    for (const [path, parent] of this.#guardedFiles) {
      this.#addFile(path, tracked.has(path) ? this.#judge(path, ['runsLater']) : 'hidden', parent);
    }
  }

  async #visitTop(path: string): Promise<void> {
    const parent = { access: undefined, isDependency: false, isProtected: false };
    const stats = statSync(path);
    if (stats.isDirectory()) await this.#visitFolder(path, parent);
    // A rule may name a socket itself, as for a database.
    else this.#visitFile(path, parent);
  }

  async #visitFolder(path: string, parent: Parent): Promise<void> {
    const entries = orUndefined(() => readdirSync(path, { withFileTypes: true }));
    // A command could make its own folder readable again, and what is in it has not been judged.
    if (!entries) return void this.scan.mounts.push({ kind: 'hiddenFolder', path });
    const isDependency = parent.isDependency || (path !== this.#root && isDependencyFolder(path, entries));
    const guards = isDependency ? [] : ALL_GUARDS;
    const anyFile = join(path, ANY_FILE);
    const access = this.#judge(anyFile, guards);
    const isProtected = access !== 'write' && this.#isProtected(anyFile, isDependency);
    if (access !== parent.access) this.scan.mounts.push({ kind: access === 'hidden' ? 'hiddenFolder' : access, path });
    if (isProtected && !parent.isProtected && entries.length > 0) this.scan.protectedPaths.set(path, '');
    if (isDependency && !this.#entersDependencies && !this.#policy.closedPaths.some((own) => isInside(path, own)))
      return;

    const own = { access, isDependency, isProtected };
    for (const entry of entries) {
      if (++this.#entries % ENTRIES_PER_TURN === 0) await this.#pause();
      const child = join(path, entry.name);
      if (entry.isSymbolicLink()) this.#visitLink(child, own);
      else if (entry.name === '.git') this.scan.gitPaths.push(child);
      else if (entry.isDirectory()) await this.#visitFolder(child, own);
      else if (entry.isFile()) this.#visitFile(child, own);
      // A socket or a FIFO leads to a process of the host, even on a read-only mount.
      else if (access !== 'hidden') this.scan.mounts.push({ kind: 'hiddenFile', path: child });
    }
  }

  #visitFile(path: string, parent: Parent): void {
    if (!parent.isDependency) this.scan.fileNames.add(basename(path));
    const access = this.#judge(path, parent.isDependency ? [] : ALL_GUARDS);
    if (access === 'hidden' && this.#policy.mayUse('read', path, [])) this.#guardedFiles.set(path, parent);
    else this.#addFile(path, access, parent);
  }

  #addFile(path: string, access: Access, parent: Parent): void {
    if (access !== parent.access) this.scan.mounts.push({ kind: access === 'hidden' ? 'hiddenFile' : access, path });
    if (access === 'write' || parent.isProtected) return;
    if (this.#isProtected(path, parent.isDependency)) this.scan.protectedPaths.set(path, '');
  }

  /** Nothing can be mounted over a link, so what it leads to is closed, and a change of the link is noticed later. */
  #visitLink(path: string, { isDependency, isProtected }: Parent): void {
    const text = orUndefined(() => readlinkSync(path));
    if (text === undefined || isDependency) return;
    const target = realPath('/', path);
    const isWithin = isInside(this.#root, target) && !isInside(target, path);
    // A link named `.github` brings `.github/workflows` with it.
    const inside = (orUndefined(() => readdirSync(target)) ?? []).map((name) => join(path, name));
    if (!isProtected && [path, ...inside].some((name) => this.#isProtected(name, false))) {
      this.scan.protectedPaths.set(path, text);
    }
    if (isWithin && existsSync(target) && this.#judge(path, ALL_GUARDS) !== 'write') this.#linkTargets.add(target);
  }

  #judge(path: string, guards: GuardKind[]): Access {
    if (!this.#policy.mayUse('read', path, guards)) return 'hidden';
    return this.#policy.mayUse('edit', path, guards) ? 'write' : 'read';
  }

  /** A command may create a file that is named like a secret, as tests do with keys. */
  #isProtected(path: string, isDependency: boolean): boolean {
    return !this.#policy.mayUse('edit', path, isDependency ? [] : ['runsLater']);
  }

  async #pause(): Promise<void> {
    if (this.#entries < MAX_ENTRIES) return setImmediate();
    const problem = `${this.#root} holds over ${MAX_ENTRIES} files, too many for the sandbox to check.`;
    throw new Failure('setup_failed', `${problem} Name a smaller folder, or run with --sandbox off.`);
  }
}

function isDependencyFolder(path: string, entries: Dirent[]): boolean {
  return DEPENDENCIES.test(path) || entries.some(({ name }) => DEPENDENCY_MARKERS.has(name));
}
