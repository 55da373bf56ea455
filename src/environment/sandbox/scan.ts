// Walks a folder that the rules open, and finds each place where what a command may do changes.
import { existsSync, readdirSync, readlinkSync, statSync } from 'node:fs';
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
const SLASH = Buffer.from('/');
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
  /** Each `.git` folder, file or link. What is inside is not looked at. */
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
  /** No rule or guard singles out the folder, so the same holds for most of what is in it. */
  isPlain: boolean;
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
  readonly #isSingledOut: (path: string) => boolean;
  #entries = 0;

  constructor(root: string, policy: Policy) {
    this.#root = root;
    this.#policy = policy;
    this.#isSingledOut = policy.createPathFilter();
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
    const parent = { access: undefined, isDependency: false, isProtected: false, isPlain: false };
    const stats = statSync(path);
    if (stats.isDirectory()) await this.#visitFolder(path, parent);
    // A rule may name a socket itself, as for a database.
    else this.#visitFile(path, parent);
  }

  /** `bytes` is the exact path, which its text is not if a name in it is not UTF-8. */
  async #visitFolder(path: string, parent: Parent, bytes: Buffer = Buffer.from(path)): Promise<void> {
    const entries = orUndefined(() => readdirSync(bytes, { withFileTypes: true, encoding: 'buffer' }));
    if (!entries) {
      if (!existsSync(bytes)) return;
      // A command could make its own folder readable again, or hide a protected path from us in this way.
      this.scan.mounts.push({ kind: 'hiddenFolder', path });
      this.scan.protectedPaths.set(path, '');
      return;
    }
    const isDependency = parent.isDependency || (path !== this.#root && this.#isDependency(path));
    const guards = isDependency ? [] : ALL_GUARDS;
    const anyFile = join(path, ANY_FILE);
    const access = this.#judge(anyFile, guards);
    const isProtected = access !== 'write' && this.#isProtected(anyFile, isDependency);
    if (access !== parent.access) this.scan.mounts.push({ kind: access === 'hidden' ? 'hiddenFolder' : access, path });
    if (isProtected && !parent.isProtected && entries.length > 0) this.scan.protectedPaths.set(path, '');
    if (isDependency && !this.#entersDependencies && !this.#policy.closedPaths.some((own) => isInside(path, own)))
      return;

    const own = { access, isDependency, isProtected, isPlain: !this.#isSingledOut(anyFile) };
    for (const entry of entries) {
      if (++this.#entries % ENTRIES_PER_TURN === 0) await this.#pause();
      const name = entry.name.toString();
      const child = `${path}/${name}`;
      if (name === '.git' && access !== 'hidden') this.scan.gitPaths.push(child);
      if (entry.isSymbolicLink()) this.#visitLink(child, own);
      else if (name === '.git') continue;
      else if (entry.isDirectory()) await this.#visitFolder(child, own, Buffer.concat([bytes, SLASH, entry.name]));
      else if (entry.isFile()) this.#visitFile(child, own);
      // A socket or a FIFO leads to a process of the host, even on a read-only mount.
      else if (access !== 'hidden') this.scan.mounts.push({ kind: 'hiddenFile', path: child });
    }
  }

  #visitFile(path: string, parent: Parent): void {
    if (!parent.isDependency) this.scan.fileNames.add(basename(path));
    if (parent.isPlain && !this.#isSingledOut(path)) return;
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

  /** This goes by the name alone. A marker file could be planted in any folder, to take the guards off it. */
  #isDependency(path: string): boolean {
    if (basename(path) === '.env') return existsSync(join(path, 'pyvenv.cfg'));
    const anyFile = join(path, ANY_FILE);
    return DEPENDENCIES.test(path) && this.#judge(anyFile, ALL_GUARDS) === this.#judge(anyFile, []);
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
