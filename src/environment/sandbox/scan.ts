// Walks a folder that the rules open, and finds each place where what a command may do changes.
import { existsSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import type { GuardKind } from '../../permissions/guards.ts';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath, shownPath } from '../../util/paths.ts';
import { createLister, type Listing } from './listings.ts';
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
  /** A scan of the same folder under the same rules. `fileNames` then lacks the files of unchanged folders. */
  earlier?: Scan;
}

/** What a walk of one folder found. */
export interface Scan {
  mounts: Mount[];
  /** Each `.git` folder, file or link. What is inside is not looked at. */
  gitPaths: string[];
  /** What must not be created or replaced, by path: a link's target, or else an empty text. */
  protectedPaths: Map<string, string>;
  /** The names of the files that were seen, which tell what kinds of project there are. */
  fileNames: Set<string>;
  /** The entries of each folder that was entered, without the files that no rule or guard singles out. */
  listings: Map<string, Listing>;
}

/** `root` is a real path. */
export async function scanTree(root: string, options: ScanOptions): Promise<Scan> {
  const scanner = new Scanner(root, options);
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
  readonly scan: Scan = {
    mounts: [],
    gitPaths: [],
    protectedPaths: new Map(),
    fileNames: new Set(),
    listings: new Map(),
  };
  readonly #root: string;
  readonly #policy: Policy;
  /** The files that only a guard for secrets closes. */
  readonly #guardedFiles = new Map<string, Parent>();
  readonly #linkTargets = new Set<string>();
  /** Where the user's restrictions on paths begin, in lower case, as rules name them. */
  readonly #restricted: string[];
  readonly #earlier: Scan | undefined;
  readonly #list: ReturnType<typeof createLister>;
  readonly #isSingledOut: (path: string) => boolean;
  #entries = 0;

  constructor(root: string, { policy, earlier }: ScanOptions) {
    this.#root = root;
    this.#policy = policy;
    this.#isSingledOut = policy.createPathFilter();
    this.#restricted = policy.pathRules
      .flatMap(({ action, start }) => (action === 'allow' ? [] : [start, realPath('/', start)]))
      .map((start) => shownPath(policy.root, start).toLowerCase());
    this.#earlier = earlier;
    this.#list = createLister(root);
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
    // Two names that are not UTF-8 may have the same text.
    const listing = this.#list(bytes, path.includes('\ufffd') ? undefined : this.#earlier?.listings.get(path));
    if (!listing) {
      if (!existsSync(bytes)) return;
      // A command could make its own folder readable again, or hide a protected path from us in this way.
      this.scan.mounts.push({ kind: 'hiddenFolder', path });
      this.scan.protectedPaths.set(path, '');
      return;
    }
    const { entries, version } = listing;
    const isDependency = parent.isDependency || (path !== this.#root && this.#isDependency(path));
    const guards = isDependency ? [] : ALL_GUARDS;
    const anyFile = join(path, ANY_FILE);
    const isPlain = !this.#isSingledOut(anyFile);
    const access = isPlain && parent.isPlain ? parent.access! : this.#judge(anyFile, guards);
    const isProtected = access !== 'write' && this.#isProtected(anyFile, isDependency);
    if (access !== parent.access) this.scan.mounts.push({ kind: access === 'hidden' ? 'hiddenFolder' : access, path });
    if (isProtected && !parent.isProtected && entries.length > 0) this.scan.protectedPaths.set(path, '');
    if (isDependency && !parent.isDependency && !this.#mayHoldClosedPaths(path)) return;

    const own = { access, isDependency, isProtected, isPlain };
    const kept: Listing['entries'] = [];
    for (const entry of entries) {
      if (++this.#entries % ENTRIES_PER_TURN === 0) await this.#pause();
      const name = entry.name.toString();
      const child = `${path}/${name}`;
      if (entry.isFile() && !isDependency) this.scan.fileNames.add(name);
      if (entry.isFile() && name !== '.git' && own.isPlain && !this.#isSingledOut(child)) continue;
      kept.push(entry);
      if (name === '.git' && access !== 'hidden') this.scan.gitPaths.push(child);
      if (entry.isSymbolicLink()) this.#visitLink(child, own);
      else if (name === '.git') continue;
      else if (entry.isDirectory()) await this.#visitFolder(child, own, Buffer.concat([bytes, SLASH, entry.name]));
      else if (entry.isFile()) this.#visitFile(child, own);
      // A socket or a FIFO leads to a process of the host, even on a read-only mount.
      else if (access !== 'hidden') this.scan.mounts.push({ kind: 'hiddenFile', path: child });
    }
    // An empty listing would make a protected folder look as if it held nothing.
    this.scan.listings.set(path, { entries: isProtected ? entries : kept, version });
  }

  /** The guards spare a folder of dependencies, so only the user's own rules can close something in it. */
  #mayHoldClosedPaths(folder: string): boolean {
    const path = `${folder}/`.toLowerCase();
    // A rule may count from a server's folder or from the run's, so only the names in it are compared.
    const mayReach = (start: string): boolean =>
      start === '.' || isAbsolute(start) || path.includes(`/${start}/`) || start.split('/').includes(basename(path));
    return this.#restricted.some(mayReach) || this.#policy.closedPaths.some((closed) => isInside(folder, closed));
  }

  #visitFile(path: string, parent: Parent): void {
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
