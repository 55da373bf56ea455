// Records the state of a workspace as git trees, in an index and an object store of our own.
import * as fs from 'node:fs';
import { basename, dirname, join, relative } from 'node:path';
import { splitRecords } from '../environment/git.ts';
import {
  type Bytes,
  createGitFolder,
  type GitCall,
  GitError,
  type PrivateGit,
  readFormat,
  toBuffer,
  toBytes,
} from '../environment/private-git.ts';
import { findGitFolders } from '../environment/repository.ts';
import type { Env } from '../util/env.ts';
import { errorCode, orUndefined } from '../util/errors.ts';
import { findRepositoryRoot, isInside } from '../util/paths.ts';
import { hasRealParent } from './folders.ts';
import { joinAttributes, joinIgnoreRules, type RuleFile } from './frozen-rules.ts';
import { findVirtualEnvironments, ignoreNodeModules } from './installed-files.ts';

/** Running the tests writes these, and many projects leave them to a global ignore file. */
const ALWAYS_IGNORED = ['__pycache__/', '.pytest_cache/', '.mypy_cache/', '.ruff_cache/'];
const SETTINGS = ['core.protectNTFS=false', 'core.safecrlf=false', 'core.splitIndex=false', 'core.quotePath=false'];
/** Git looks into a nested repository only if the index has a file in it. */
const PLACEHOLDER = '.truerun-placeholder';

/** A file in a tree, as `MODE ID`. It is undefined where there is none. */
export type Entry = string | undefined;

export function parseEntry(entry: string): { mode: string; id: string } {
  const [mode = '', id = ''] = entry.split(' ');
  return { mode, id };
}

/** A path whose entry differs between two snapshots. */
export interface Difference {
  /** From the root. */
  path: Bytes;
  before: Entry;
  after: Entry;
}

export interface SnapshotOptions {
  /** A real path. */
  workspace: string;
  /** A private folder for the store, which does not exist yet. */
  folder: string;
  git: PrivateGit;
  env: Env;
  /** Real paths that are never recorded, such as the run's own output. */
  excluded: string[];
}

export class Snapshots {
  /** The folder that paths start from: the root of the workspace's repository, or else the workspace. */
  readonly root: string;
  usesLfs = false;
  /** The files that the last snapshot lacks because they have no read permission. */
  unreadable: ReadonlySet<Bytes> = new Set();
  readonly #options: SnapshotOptions;
  /** The repository's index at the start, as `ls-files` prints it. */
  #listing: Bytes = '';
  #userRules = { exclude: '', attributes: '' };
  #emptyBlob = '';
  /** The paths of the files that the last `restart` found. */
  #files: Bytes[] = [];
  /** The trees of the last `diff`. The check, the summary and the patch usually ask for the same ones. */
  readonly #lastSides: Partial<Record<'before' | 'after', { listing: Bytes; tree: string }>> = {};

  static async open(options: SnapshotOptions): Promise<Snapshots> {
    const { workspace, folder } = options;
    const root = findRepositoryRoot(workspace);
    if (root !== undefined) {
      const snapshots = new Snapshots(root, options);
      await snapshots.#borrowRepository();
      if (!(await snapshots.#isWorkspaceIgnored())) return snapshots;
      fs.rmSync(folder, { recursive: true });
    }
    createGitFolder(folder);
    return new Snapshots(workspace, options);
  }

  private constructor(root: string, options: SnapshotOptions) {
    this.root = root;
    this.#options = options;
  }

  get files(): readonly Bytes[] {
    return this.#files;
  }

  git(args: string[], call?: GitCall): Promise<Bytes> {
    return this.#options.git(...this.#inStore(args, call));
  }

  /** Takes a snapshot under the ignore rules and attributes that are on disk now, and keeps those for later ones. */
  async restart(): Promise<string> {
    const exclude = [...ALWAYS_IGNORED, ignoreNodeModules(this.#listing), this.#userRules.exclude].join('\n');
    this.#writeInfo({ exclude, attributes: this.#userRules.attributes });
    // A folder such as .venv ignores itself, with a file that is then ignored too.
    const isIgnoreFile = (path: Bytes): boolean => basename(path) === '.gitignore';
    const held = await this.#updateIndex(['--exclude-standard', '--exclude=!.gitignore'], isIgnoreFile);
    await this.#listFiles();
    const environments = await this.#forgetVirtualEnvironments();
    const paths = [...this.#files, ...held];
    const attributes = joinAttributes(this.#readRuleFiles('.gitattributes', paths), this.#userRules.attributes);
    this.#writeInfo({
      exclude: `${exclude}\n${joinIgnoreRules([...this.#readRuleFiles('.gitignore', paths), ...environments])}\n`,
      attributes,
    });
    this.usesLfs = /\sfilter=lfs\s/.test(attributes);
    const wasFiltered = await this.#forgetFilteredFiles(attributes);
    if (held.length === 0 && !wasFiltered) return this.#writeTree();
    const tree = await this.take();
    await this.#listFiles();
    return tree;
  }

  /** Records the workspace, and gives the tree's id. */
  async take(): Promise<string> {
    await this.#updateIndex([`--exclude-from=${join(this.#options.folder, 'info/exclude')}`]);
    return this.#writeTree();
  }

  async compare(before: string, after: string): Promise<Difference[]> {
    if (before === after) return [];
    const raw = await this.git(['diff-tree', '-r', '-z', '--no-renames', before, after]);
    const toEntry = (mode?: string, id?: string): Entry => (mode === '000000' ? undefined : `${mode} ${id}`);
    return [...raw.matchAll(/:(\d+) (\d+) (\w+) (\w+) \w\0([^\0]+)\0/g)].map(([, oldMode, mode, oldID, id, path]) => ({
      path: path!,
      before: toEntry(oldMode, oldID),
      after: toEntry(mode, id),
    }));
  }

  /** Runs `diff-tree` with these options on just these differences. */
  async diff(differences: Difference[], options: string[]): Promise<Bytes> {
    if (differences.length === 0) return '';
    const trees = await Promise.all(
      (['before', 'after'] as const).map(async (side) => {
        const lines = differences.flatMap((each) => (each[side] ? `${each[side]}\t${each.path}` : []));
        const listing = lines.join('\0');
        const last = this.#lastSides[side];
        if (last?.listing === listing) return last.tree;
        const env = { GIT_INDEX_FILE: join(this.#options.folder, `index-${side}`) };
        fs.rmSync(env.GIT_INDEX_FILE, { force: true });
        await this.#setEntries(lines, env);
        const tree = await this.#writeTree(env);
        this.#lastSides[side] = { listing, tree };
        return tree;
      }),
    );
    return this.git(['diff-tree', '-r', '--no-renames', '--no-ext-diff', '--no-textconv', ...options, ...trees]);
  }

  /** The content of each object. */
  async read(ids: string[]): Promise<Bytes[]> {
    if (ids.length === 0) return [];
    const output = await this.git(['cat-file', '--batch'], { input: `${ids.join('\n')}\n` });
    let at = 0;
    return ids.map(() => {
      const start = output.indexOf('\n', at) + 1;
      const size = /^\w+ \w+ (\d+)\n/.exec(output.slice(at, start))?.[1];
      if (size === undefined) throw new GitError(`Git said: ${output.slice(at, start).trim()}`);
      at = start + Number(size) + 1;
      return output.slice(start, at - 1);
    });
  }

  /** The content of one file, which is named by its id or as `TREE:PATH`. */
  readSync(name: string): Buffer {
    return toBuffer(this.#options.git.sync(...this.#inStore(['cat-file', 'blob', name])));
  }

  /** Whether the repository's own index held this very file at the start. */
  wasTracked(path: Bytes, entry: Entry): boolean {
    return entry !== undefined && this.#listing.includes(` ${entry} 0\t${path}\0`);
  }

  isUnreadable(path: Bytes): boolean {
    return this.#findKind(path) === 'unreadable';
  }

  /** Where a file is on disk. */
  locate(path: Bytes): Bytes {
    return join(toBytes(this.root), path);
  }

  #inStore(args: string[], { input, env }: GitCall = {}): [string[], GitCall] {
    const own = { GIT_DIR: this.#options.folder, GIT_WORK_TREE: this.root, GIT_LITERAL_PATHSPECS: '1', ...env };
    return [['-C', this.root, ...SETTINGS.flatMap((setting) => ['-c', setting]), ...args], { input, env: own }];
  }

  /** The workspace, as a pathspec. */
  get #scope(): string {
    return relative(this.root, this.#options.workspace) || '.';
  }

  /** Starts from a copy of the repository's index, whose file times spare us from reading the files that are unchanged. */
  async #borrowRepository(): Promise<void> {
    const { folder, git, env } = this.#options;
    const { own, common } = findGitFolders(this.root);
    createGitFolder(folder, await readFormat(git, own, env), join(common, 'objects'));
    for (const name of orUndefined(() => fs.readdirSync(own)) ?? []) {
      if (!/^(index|sharedindex\.\w+)$/.test(name)) continue;
      // Git reads a file again if it is no older than the index, so the copy must not look newer.
      const seconds = Math.floor(fs.statSync(join(own, name)).mtimeMs / 1000);
      fs.copyFileSync(join(own, name), join(folder, name));
      fs.utimesSync(join(folder, name), seconds, seconds);
    }
    const readInfo = (name: string): Bytes => readOrdinaryFile(Buffer.from(join(common, 'info', name))) ?? '';
    this.#userRules = { exclude: readInfo('exclude'), attributes: readInfo('attributes') };
    this.#listing = await this.git(['ls-files', '-v', '--stage', '-z']);

    // A submodule is recorded as a plain folder. Conflicts, and flags that make git overlook a file, are dropped.
    const unusual = this.#listing.matchAll(/(?<=^|\0)(?!H 1[02]\d+ \w+ 0\t)\S (\d+) (\w+) (\d)\t([^\0]+)/g);
    const lines = [...unusual].flatMap(([, mode, id, stage, path]) => [
      `0 ${id}\t${path}`,
      ...(mode === '160000' || stage !== '0' ? [] : [`${mode} ${id}\t${path}`]),
    ]);
    await this.#setEntries(lines);
  }

  /** A folder that its repository ignores, as under a home folder of dotfiles, is no part of that repository. */
  async #isWorkspaceIgnored(): Promise<boolean> {
    if (this.#scope === '.' || this.#listing.includes(`\t${toBytes(this.#scope)}/`)) return false;
    this.#writeInfo(this.#userRules);
    const env = { GIT_LITERAL_PATHSPECS: '0' };
    return (await this.git(['check-ignore', '--no-index', `./${this.#scope}/`], { env })) !== '';
  }

  /** Drops virtual environments from the index, and gives the ignore file that Python 3.13 would have put in each. */
  async #forgetVirtualEnvironments(): Promise<RuleFile[]> {
    const folders = findVirtualEnvironments(this.#files, this.#listing);
    const isInstalled = (path: Bytes): boolean => folders.some((folder) => path.startsWith(folder));
    await this.#runOnPaths(['update-index', '--force-remove'], this.#files.filter(isInstalled));
    this.#files = this.#files.filter((path) => !isInstalled(path));
    return folders.map((folder) => ({ path: `${folder}.gitignore`, content: '*' }));
  }

  /** Makes the index match the workspace. New files that `holdsBack` picks are returned, and not added. */
  async #updateIndex(ignoreOptions: string[], holdsBack: (path: Bytes) => boolean = () => false): Promise<Bytes[]> {
    const excluded = this.#options.excluded.map((path) => toBytes(relative(this.root, path)));
    const [opened, unreadable] = [new Set<Bytes>(), new Set<Bytes>()];
    this.unreadable = unreadable;
    for (;;) {
      const [changed, untracked] = await Promise.all([
        this.git(['diff-files', '--name-only', '-z', '--', this.#scope]).then(splitRecords),
        this.git(['ls-files', '--others', '-z', ...ignoreOptions, '--', this.#scope]).then(splitRecords),
      ]);
      const paths = [...changed, ...untracked.filter((path) => !holdsBack(path))]
        .map((path) => path.replace(/\/$/, ''))
        .filter((path) => !excluded.some((each) => isInside(each, path)));
      const kinds = paths.map((path) => this.#findKind(path));
      const [files, others] = [
        paths.filter((_, at) => kinds[at] === 'file'),
        paths.filter((_, at) => kinds[at] !== 'file'),
      ];
      for (const [at, path] of paths.entries()) if (kinds[at] === 'unreadable') unreadable.add(path);
      await this.#runOnPaths(['update-index', '--force-remove'], others);
      await this.#runOnPaths(['update-index', '--add', '--remove', '--replace'], files);

      const folders = paths.filter((path, at) => kinds[at] === 'folder' && !opened.has(path));
      if (folders.length === 0) return untracked.filter(holdsBack);
      for (const path of folders) opened.add(path);
      // The next pass finds the placeholders missing on disk, and removes them.
      this.#emptyBlob ||= (await this.git(['hash-object', '-w', '--stdin'])).trim();
      await this.#setEntries(folders.map((path) => `100644 ${this.#emptyBlob}\t${path}/${PLACEHOLDER}`));
    }
  }

  /** Git cannot record a pipe, a file that may not be read, or one beyond a link, so those count as absent. */
  #findKind(path: Bytes): 'file' | 'folder' | 'unreadable' | undefined {
    try {
      const place = toBuffer(this.locate(path));
      const stats = fs.lstatSync(place);
      if (!hasRealParent(this.locate(path))) return undefined;
      if (stats.isDirectory()) return 'folder';
      if (stats.isFile()) fs.accessSync(place, fs.constants.R_OK);
      return stats.isFile() || stats.isSymbolicLink() ? 'file' : undefined;
    } catch (error) {
      return errorCode(error) === 'EACCES' ? 'unreadable' : undefined;
    }
  }

  /**
   * The borrowed index holds what a filter such as git-crypt made of a file, and we run no filter. So such files are
   * read again, except the large ones of LFS. It returns whether there were any.
   */
  async #forgetFilteredFiles(attributes: Bytes): Promise<boolean> {
    const filters = new Set(attributes.match(/(?<=\s)filter=(?!lfs\s)[\w-]+/g));
    if (filters.size === 0) return false;
    const pathspecs = [...filters].map((filter) => `:(attr:${filter})`);
    const listing = await this.git(['ls-files', '--stage', '-z', '--', ...pathspecs], {
      env: { GIT_LITERAL_PATHSPECS: '0' },
    });
    await this.#setEntries(splitRecords(listing));
    return listing !== '';
  }

  #readRuleFiles(name: string, paths: Bytes[]): RuleFile[] {
    const found = new Set([name, ...paths.filter((path) => path.endsWith(`/${name}`))]);
    for (let folder = toBytes(this.#scope); folder !== '.'; folder = dirname(folder)) found.add(join(folder, name));
    return [...found].map((path) => ({ path, content: readOrdinaryFile(toBuffer(this.locate(path))) ?? '' }));
  }

  async #listFiles(): Promise<void> {
    this.#files = splitRecords(await this.git(['ls-files', '-z', '--', this.#scope]));
  }

  #writeInfo(files: Record<string, Bytes>): void {
    for (const [name, content] of Object.entries(files)) {
      fs.writeFileSync(join(this.#options.folder, 'info', name), content, 'latin1');
    }
  }

  async #writeTree(env?: Env): Promise<string> {
    return (await this.git(['write-tree', '--missing-ok'], { env })).trim();
  }

  /** Each line is `MODE ID\tPATH`, where a mode of 0 removes the path. */
  async #setEntries(lines: Bytes[], env?: Env): Promise<void> {
    if (lines.length > 0)
      await this.git(['update-index', '-z', '--index-info'], { input: `${lines.join('\0')}\0`, env });
  }

  async #runOnPaths(args: string[], paths: Bytes[]): Promise<void> {
    if (paths.length > 0) await this.git([...args, '-z', '--stdin'], { input: `${paths.join('\0')}\0` });
  }
}

/** Like git, it does not follow a link. */
function readOrdinaryFile(path: Buffer): Bytes | undefined {
  return orUndefined(() => (fs.lstatSync(path).isFile() ? fs.readFileSync(path, 'latin1') : undefined));
}
