// Works out what a sandbox sees of the file system, from the permission rules. It starts and writes nothing.
import { existsSync, lstatSync, readdirSync, readlinkSync, statSync } from 'node:fs';
import { dirname, isAbsolute, join, relative, resolve } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isPresent, tryListFolder } from '../../util/files.ts';
import { findRepositoryRoot, isInside, realPath, shownPath } from '../../util/paths.ts';
import { findTracked, listAbsentGitSettings, listTrackedFiles, planRepository } from './git-folder.ts';
import { isHostPath, type Mount, MountTable } from './mounts.ts';
import { type Scan, scanTree } from './scan.ts';
import { readWithoutCredentials } from './settings-files.ts';
import { findToolchains, SYSTEM_PATHS } from './toolchains.ts';

/** Bubblewrap takes at most 9000 arguments, and a mount needs up to four. */
const MAX_MOUNTS = 2000;
const MAX_LINKS = 40;
/** These are made anew inside, so no rule can open the host's. */
const VIRTUAL_FOLDERS = ['/proc', '/dev', '/sys'];

/** The folders outside the workspace that a run has its sandboxes show or hide. */
export interface OutsideFolders {
  /** The folders that the repository borrows git's objects from, as they were when the run began. */
  objectFolders?: string[] | undefined;
  /** Folders with other runs' files, which may lie beneath a system folder such as /opt. */
  hiddenFolders?: string[] | undefined;
}

export interface PlanOptions extends OutsideFolders {
  policy: Policy;
  /** A real path. */
  workspace: string;
  env: Env;
  /** The user's home folder, and the folder on the host that takes its place. */
  home: string;
  privateHome: string;
  privateTmp: string;
  /** More programs that must run, by absolute path. Each is shown with what it needs. */
  programs?: string[];
  /** Files and folders that truerun itself runs from. They are shown, and no command may change them. */
  ownFiles?: string[];
  signal: AbortSignal;
}

export interface SandboxPlan {
  /** Each comes after those above it. */
  mounts: Mount[];
  /** The workspace and the other folders that the rules open, each with what was in it. */
  trees: Map<string, Scan>;
  /** Git settings that a command which may commit could create, and must not. */
  absentGitSettings: string[];
  /** For each repository with a private index, pathspecs for the tracked files that the sandbox does not show. */
  unseenFiles: Map<string, string[]>;
  /** The git folders for which the sandbox has a private stand-in. */
  privateGitFolders: string[];
  /** The root of the repository around the workspace, if commands may commit to it. Its other files are stand-ins. */
  outerWorkTree: string | undefined;
}

/** Decides what a sandbox mounts, from the rules and from what is on disk. */
export async function planSandbox(options: PlanOptions): Promise<SandboxPlan> {
  const { policy, workspace, env, signal, ownFiles = [] } = options;
  const home = realPath('/', options.home);
  if (workspace === '/') throw cannotPlan('The workspace is the root folder. Give --dir the folder of a project');
  const roots = listOpenedPaths(policy, workspace);
  const trees = new Map<string, Scan>();
  for (const root of roots) {
    trees.set(
      root,
      await scanTree(root, { policy, findTracked: (paths) => findTracked(paths, workspace, env, signal) }),
    );
  }
  const isOpened = (path: string): boolean => roots.some((root) => isInside(root, path));

  const table = new MountTable();
  const links: Mount[] = [];
  /** Shows a path of the host read-only, unless that would bring the home folder or the workspace's surroundings. */
  const show = (named: string, isSystem = false): void => {
    const path = realPath('/', named);
    const isTooWide = [home, workspace, '/tmp'].some((folder) => isInside(path, folder));
    if (!existsSync(path) || (isTooWide && !isSystem)) return;
    links.push(...listLinksOnTheWay(named));
    if (!table.showsHost(path) && !isOpened(path)) table.add([{ kind: 'read', path }]);
  };

  for (const path of SYSTEM_PATHS) show(path, true);
  // A server's other workspaces may lie beneath a system folder such as /opt.
  for (const path of [policy.root, ...(options.hiddenFolders ?? [])])
    if (!isOpened(path) && table.showsHost(path) && existsSync(path)) table.add([{ kind: 'hiddenFolder', path }]);
  if (!isOpened('/tmp')) table.add([{ kind: 'write', path: '/tmp', source: options.privateTmp }]);
  if (!isOpened('/var/tmp')) table.add([{ kind: 'scratch', path: '/var/tmp', copies: [] }]);
  if (!isOpened(home)) table.add([{ kind: 'write', path: home, source: options.privateHome }]);
  links.push(...listLinksOnTheWay(options.home));
  table.add(hidePrivateEntries('/etc'));

  const toolchains = findToolchains({ env, home: options.home, workspace, programs: options.programs ?? [] });
  for (const path of [...toolchains.programs, ...policy.readableFolders, ...ownFiles].toSorted()) show(path);
  const fileNames =
    trees.get(workspace)?.fileNames ?? new Set([...trees.values()].flatMap((scan) => [...scan.fileNames]));
  for (const { path: named, projectFiles, parts } of toolchains.caches) {
    const path = realPath('/', named);
    if (isOpened(path) || [home, ...roots].some((folder) => isInside(path, folder))) continue;
    links.push(...listLinksOnTheWay(named));
    table.add([{ kind: 'cache', path, parts, isUsed: projectFiles.some((name) => fileNames.has(name)) }]);
  }
  for (const { path, format } of toolchains.settings) {
    const text = readWithoutCredentials(path, format);
    // The file is often a link into a repository of dotfiles, which the sandbox does not need.
    const place = table.showsHost(path)
      ? realPath('/', path)
      : join(realPath('/', dirname(path)), relative(dirname(path), path));
    if (text !== undefined && !isOpened(place)) table.add([{ kind: 'text', path: place, text }]);
  }
  table.add(hideClosedPaths(table, policy, isOpened));
  if (policy.mayUse('read', join(workspace, '.git/objects'), []))
    for (const path of options.objectFolders ?? []) show(path);

  for (const scan of trees.values()) table.add(scan.mounts);
  const git = await planRepositories(table, trees, options, home);
  table.add(
    ownFiles
      .filter((path) => isOpened(path) && table.find(path)?.kind === 'write')
      .map((path) => ({ kind: 'read', path })),
  );
  for (const link of links)
    if (!table.showsHost(link.path) && table.find(link.path)?.path !== link.path) table.add([link]);
  table.pinAncestors();

  const mounts = table.list();
  if (mounts.length > MAX_MOUNTS) {
    throw cannotPlan(`The rules and guards single out over ${MAX_MOUNTS} paths. Name their folders in a rule instead`);
  }
  const misnamed = mounts.find(({ path }) => path.includes('\ufffd') && !isPresent(path));
  if (misnamed) throw cannotPlan(`${misnamed.path} must be closed, but its name is not UTF-8. Rename it`);
  return { mounts, trees, ...git };
}

function cannotPlan(problemAndFix: string): Failure {
  return new Failure('setup_failed', `The sandbox cannot start. ${problemAndFix}, or run with --sandbox off.`);
}

/** The workspace, and each path outside it that an `external_directory` rule names. None lies in another. */
function listOpenedPaths(policy: Policy, workspace: string): string[] {
  const named = policy.pathRules
    .filter(({ permission, action }) => permission === 'external_directory' && action === 'allow')
    .map(({ start }) => realPath('/', start))
    .filter((path) => existsSync(path) && path !== '/' && !VIRTUAL_FOLDERS.some((folder) => isInside(folder, path)));
  const paths = [...new Set([workspace, ...named])];
  return paths.filter((path) => !paths.some((other) => other !== path && isInside(other, path)));
}

/** The links that a path leads through, which must exist in the sandbox too. */
function listLinksOnTheWay(path: string, found: Mount[] = []): Mount[] {
  let folder = '/';
  const names = resolve(path).split('/');
  for (const [at, name] of names.entries()) {
    const next = join(folder, name);
    if (found.length < MAX_LINKS && orUndefined(() => lstatSync(next).isSymbolicLink())) {
      const target = readlinkSync(next);
      const rest = resolve(folder, target, ...names.slice(at + 1));
      // Bubblewrap follows links as it mounts, and an absolute one would lead it out of the new root.
      const link: Mount = {
        kind: 'link',
        path: next,
        target: isAbsolute(target) ? relative(folder, target) || '.' : target,
      };
      return listLinksOnTheWay(rest, [...found, link]);
    }
    folder = next;
  }
  return found;
}

/** Hides what not everyone may read, such as /etc/shadow and the machine's keys. Root could read those inside too. */
function hidePrivateEntries(folder: string): Mount[] {
  return tryListFolder(folder).flatMap((entry) => {
    const path = join(folder, entry.name);
    const mode = entry.isSymbolicLink() ? undefined : orUndefined(() => lstatSync(path).mode);
    if (mode === undefined) return [];
    if ((mode & 0o004) === 0) return [hide(path)];
    return entry.isDirectory() ? hidePrivateEntries(path) : [];
  });
}

/** Among the system's and the toolchains' files, hides truerun's own, those that a rule denies, and secret files. */
function hideClosedPaths(table: MountTable, policy: Policy, isOpened: (path: string) => boolean): Mount[] {
  const denied = policy.pathRules
    .filter(({ permission, action, isLiteral }) => permission !== 'edit' && action !== 'allow' && isLiteral)
    .map(({ start }) => start);
  // A walk of every toolchain would take too long, and their own test data is named like secrets.
  const guarded = table
    .list()
    .filter((mount) => isHostPath(mount) && !SYSTEM_PATHS.includes(mount.path))
    .flatMap(({ path }) => (orUndefined(() => readdirSync(path)) ?? []).map((name) => join(path, name)))
    .filter((path) => !path.endsWith('/.git') && table.find(path)?.path !== path && policy.isGuardedSecret(path));
  return [...policy.closedPaths, ...denied, ...guarded]
    .map((path) => realPath('/', path))
    .filter((path) => !isOpened(path) && existsSync(path) && table.showsHost(path) && !SYSTEM_PATHS.includes(path))
    .map(hide);
}

function hide(path: string): Mount {
  return { kind: statSync(path).isDirectory() ? 'hiddenFolder' : 'hiddenFile', path };
}

/** Adds the repositories in the opened folders, and the one around the workspace. */
async function planRepositories(
  table: MountTable,
  trees: Map<string, Scan>,
  options: PlanOptions,
  home: string,
): Promise<Omit<SandboxPlan, 'mounts' | 'trees'>> {
  const { policy, workspace } = options;
  const scans = [...trees.values()];
  const repositories = new Map(
    scans
      .flatMap(({ gitPaths }) => gitPaths)
      .toSorted((a, b) => a.length - b.length)
      .map((path) => [dirname(path), path]),
  );
  const outer = findRepositoryRoot(workspace);
  // A repository that holds the home folder is one of dotfiles, and is none of the workspace's business.
  const isAbove =
    outer !== undefined && !isInside(outer, home) && ![...trees.keys()].some((root) => isInside(root, outer));
  const entries = [...(isAbove ? [[outer, join(workspace, '.git')] as const] : []), ...repositories];
  if (isAbove) {
    for (let folder = workspace; folder !== outer; folder = dirname(folder)) {
      const path = join(dirname(folder), '.gitignore');
      if (orUndefined(() => lstatSync(path).isFile())) table.add([{ kind: 'read', path }]);
    }
  }

  const hidden = scans
    .flatMap(({ mounts }) => mounts)
    .filter(({ kind }) => kind === 'hiddenFile' || kind === 'hiddenFolder');
  const writable: string[] = [];
  const privateGitFolders: string[] = [];
  let outerWorkTree: string | undefined;
  const unseenFiles = new Map<string, string[]>();
  for (const [root, ruleName] of entries) {
    const own = hidden.filter(({ path }) => isInside(root, path) && path !== root);
    const hiddenFiles = own.filter(({ kind }) => kind === 'hiddenFile').map(({ path }) => path);
    const plan = planRepository(root, { policy, ruleName, hiddenFiles });
    table.add(plan.mounts);
    // The config may take its hooks, or more settings, from the work tree.
    const obeyed = plan.obeyedPaths.filter((path) => table.showsHost(path) && table.find(path)?.kind === 'write');
    table.add(obeyed.filter((path) => !trees.has(path)).map((path) => ({ kind: 'read', path })));
    writable.push(...plan.writableFolders);
    privateGitFolders.push(...plan.privateFolders);
    const isOuter = root === outer && isAbove;
    if (plan.writableFolders.length > 0) {
      // The index is the user's own, so `git commit -a` would record each file that it cannot see as deleted.
      if (isOuter && !table.showsHost(root)) outerWorkTree = root;
      table.add(await markHiddenFiles(table, root, own, options));
    } else if (plan.privateFolders.length > 0 && (own.length > 0 || isOuter)) {
      unseenFiles.set(
        root,
        own.map(({ path }) => shownPath(root, path)),
      );
    }
  }
  if (outerWorkTree) table.add([{ kind: 'scratch', path: outerWorkTree, copies: [] }]);
  return { absentGitSettings: listAbsentGitSettings(writable), unseenFiles, privateGitFolders, outerWorkTree };
}

/** Hides the tracked files of hidden folders one by one. Git refuses to add such a file, where it would delete a missing one. */
async function markHiddenFiles(
  table: MountTable,
  root: string,
  hidden: Mount[],
  options: PlanOptions,
): Promise<Mount[]> {
  const folders = hidden.filter(({ kind }) => kind === 'hiddenFolder').map(({ path }) => path);
  if (folders.length === 0) return [];
  const files = await listTrackedFiles(root, folders, options);
  return files
    .filter((path) => table.find(path)?.kind === 'hiddenFolder' && !folders.includes(path))
    .map((path) => ({ kind: 'hiddenFile', path }));
}
