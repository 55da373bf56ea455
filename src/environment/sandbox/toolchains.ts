// What a command needs from outside the workspace: the system, the user's toolchains, and their caches and settings.
import { existsSync } from 'node:fs';
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import type { Env } from '../../util/env.ts';
import { tryListFolder } from '../../util/files.ts';
import { isInside, linkNames, realPath } from '../../util/paths.ts';
import { listNamedFiles, type SettingsFormat } from './settings-files.ts';

/** `/run` and most of `/var` are left out, since the host's sockets and its services' data are there. */
export const SYSTEM_PATHS = [
  '/usr',
  '/bin',
  '/sbin',
  '/lib',
  '/lib32',
  '/lib64',
  '/libx32',
  '/etc',
  '/opt',
  '/sys',
  '/nix/store',
  '/gnu/store',
  '/snap',
  '/var/lib/dpkg',
  '/var/lib/alternatives',
  '/var/cache/fontconfig',
];

/**
 * A path is a list of choices with `|` between them. Each starts with `~` or with a variable, and the first whose
 * variable is set counts.
 */
interface Toolchain {
  /** Shown read-only. */
  programs?: string[];
  /** Shown writable, though nothing written there reaches the host. */
  caches?: string[];
  /** Without overlays a cache must be mirrored file by file. That is done only if the workspace has such a file. */
  projectFiles?: string[];
  /** The folders in a cache from which its tool can rebuild the rest. Only these are mirrored. */
  cacheParts?: string[];
  /** Copied without their credentials. */
  settings?: Record<string, SettingsFormat>;
}

const inCache = (name: string): string => `$XDG_CACHE_HOME/${name}|~/.cache/${name}`;
const inConfig = (name: string): string => `$XDG_CONFIG_HOME/${name}|~/.config/${name}`;
const inData = (name: string): string => `$XDG_DATA_HOME/${name}|~/.local/share/${name}`;
const inCargo = (name: string): string => `$CARGO_HOME/${name}|~/.cargo/${name}`;
const inGradle = (name: string): string => `$GRADLE_USER_HOME/${name}|~/.gradle/${name}`;

const TOOLCHAINS: Record<string, Toolchain> = {
  git: {
    programs: [inConfig('git/ignore'), inConfig('git/attributes')],
    settings: {
      '$GIT_CONFIG_GLOBAL|~/.gitconfig': 'userGit',
      [inConfig('git/config')]: 'userGit',
      '/etc/gitconfig': 'userGit',
    },
  },
  node: {
    programs: ['$NVM_DIR|~/.nvm', '$VOLTA_HOME|~/.volta', `$PLAYWRIGHT_BROWSERS_PATH|${inCache('ms-playwright')}`],
    caches: [
      '$npm_config_cache/_cacache|$NPM_CONFIG_CACHE/_cacache|~/.npm/_cacache',
      `$COREPACK_HOME|${inCache('node/corepack')}`,
    ],
    projectFiles: ['package.json'],
    settings: { '$npm_config_userconfig|$NPM_CONFIG_USERCONFIG|~/.npmrc': 'lines' },
  },
  pnpm: { caches: [`$PNPM_HOME/store|${inData('pnpm/store')}`], projectFiles: ['pnpm-lock.yaml'] },
  yarn: {
    // Yarn 1 keeps root's cache outside the home folder.
    caches: [`$YARN_CACHE_FOLDER|${inCache('yarn')}`, '/usr/local/share/.cache/yarn', '~/.yarn/berry/cache'],
    projectFiles: ['yarn.lock'],
  },
  python: {
    programs: ['$VIRTUAL_ENV', '$CONDA_PREFIX', '~/.local/lib', `$UV_PYTHON_INSTALL_DIR|${inData('uv/python')}`],
    caches: [`$PIP_CACHE_DIR|${inCache('pip')}`],
    projectFiles: ['pyproject.toml', 'requirements.txt', 'setup.py'],
    settings: { [`$PIP_CONFIG_FILE|${inConfig('pip/pip.conf')}`]: 'lines', '/etc/pip.conf': 'lines' },
  },
  pyenv: { programs: ['$PYENV_ROOT|~/.pyenv'] },
  uv: { caches: [`$UV_CACHE_DIR|${inCache('uv')}`], projectFiles: ['uv.lock'] },
  rust: {
    programs: ['$RUSTUP_HOME|~/.rustup'],
    caches: [inCargo('registry'), inCargo('git')],
    projectFiles: ['Cargo.toml'],
    cacheParts: ['cache', 'index', 'db'],
    settings: { [inCargo('config.toml')]: 'lines' },
  },
  goModules: {
    programs: ['$GOROOT'],
    caches: ['$GOMODCACHE|$GOPATH/pkg/mod|~/go/pkg/mod'],
    projectFiles: ['go.mod'],
    cacheParts: ['cache/download'],
    settings: { [`$GOENV|${inConfig('go/env')}`]: 'lines' },
  },
  goBuilds: { caches: [`$GOCACHE|${inCache('go-build')}`], projectFiles: ['go.mod'] },
  maven: {
    programs: ['$JAVA_HOME', '$MAVEN_HOME|$M2_HOME', '$SDKMAN_DIR/candidates|~/.sdkman/candidates'],
    caches: ['~/.m2/repository', '~/.m2/wrapper'],
    projectFiles: ['pom.xml'],
    settings: { '~/.m2/settings.xml': 'xml', '~/.m2/toolchains.xml': 'xml' },
  },
  gradle: { caches: [inGradle('caches'), inGradle('wrapper')], projectFiles: ['build.gradle', 'build.gradle.kts'] },
  versionManagers: {
    programs: ['$RBENV_ROOT|~/.rbenv', '$ASDF_DATA_DIR|~/.asdf', '~/.tool-versions', inData('mise/installs')],
  },
  certificates: { programs: ['$SSL_CERT_FILE', '$NODE_EXTRA_CA_CERTS', '$REQUESTS_CA_BUNDLE'] },
};

/** A folder with one of these holds a toolchain and nothing else, so all of it is shown. */
const INSTALLATION_MARKERS = ['pyvenv.cfg', 'conda-meta', 'lib/modules', 'pkg/tool', 'bin/m2.conf', 'Cellar'];
/** Of any other folder that has a `bin`, only these are. */
const INSTALLATION_PARTS = ['bin', 'lib', 'lib64', 'libexec', 'include'];
/** These hold thousands of links, and the system's packages make none that lead out of the system. */
const PACKAGED_FOLDERS = /^\/usr\/s?bin$|^\/s?bin$/;

/** `projectFiles` and `parts` are as in the table. They matter only where there are no overlays. */
export interface Cache {
  path: string;
  projectFiles: string[];
  parts: string[] | undefined;
}

export interface Toolchains {
  /** Files and folders that exist, as they were named. A path may lead through links. */
  programs: string[];
  caches: Cache[];
  settings: { path: string; format: SettingsFormat }[];
}

export interface ToolchainOptions {
  env: Env;
  home: string;
  /** No link in the workspace is followed, since a stranger may have made it. */
  workspace: string;
  /** More programs to show with what they need, by absolute path. */
  programs: string[];
}

export function findToolchains({ env, home, workspace, programs }: ToolchainOptions): Toolchains {
  const isUsable = (path: string): boolean =>
    isAbsolute(path) &&
    existsSync(path) &&
    ![path, ...linkNames(workspace, path)].some((name) => isInside(workspace, name));
  const locate = (choices: string): string[] => [expandPath(choices, env, home) ?? ''].filter(isUsable);
  const rows = Object.values(TOOLCHAINS);
  const onPath = [...new Set(env.PATH?.split(delimiter))].filter(isUsable);
  const links = onPath.filter((folder) => !PACKAGED_FOLDERS.test(folder)).flatMap(listLinks);
  const settings = new Map(
    rows
      .flatMap((row) => Object.entries(row.settings ?? {}))
      .flatMap(([choices, format]) => locate(choices).map((path) => [path, format] as const)),
  );
  const gitFiles: string[] = [];
  // A name and an address are often in an included file. The loop also visits the files that it adds.
  for (const [config, format] of settings) {
    if (format !== 'userGit') continue;
    for (const path of listNamedFiles(config, ['path'], home).filter(isUsable)) settings.set(path, format);
    gitFiles.push(...listNamedFiles(config, ['excludesFile', 'attributesFile'], home).filter(isUsable));
  }
  return {
    programs: [
      ...new Set([
        ...gitFiles,
        ...rows.flatMap((row) => row.programs ?? []).flatMap(locate),
        ...onPath.flatMap((folder) => [folder, ...findInstallation(realPath('/', folder))]),
        ...[...links, ...programs].filter(isUsable).flatMap((program) => [program, ...findProgramFiles(program)]),
      ]),
    ],
    caches: rows.flatMap(({ caches = [], projectFiles = [], cacheParts }) =>
      caches.flatMap(locate).map((path) => ({ path, projectFiles, parts: cacheParts })),
    ),
    settings: [...settings].map(([path, format]) => ({ path, format })),
  };
}

function expandPath(choices: string, env: Env, home: string): string | undefined {
  for (const choice of choices.split('|')) {
    const [, variable, rest = ''] = /^(?:\$(\w+)|~)?(.*)/.exec(choice)!;
    const start = variable ? env[variable]?.split(delimiter)[0] : choice.startsWith('~') ? home : '/';
    if (start) return join(start, rest);
  }
  return undefined;
}

function listLinks(folder: string): string[] {
  return tryListFolder(folder)
    .filter((entry) => entry.isSymbolicLink())
    .map(({ name }) => join(folder, name));
}

/** What a program needs beside itself, as when pipx or npm has linked it into a folder on the PATH. */
function findProgramFiles(program: string): string[] {
  const real = realPath('/', program);
  const packages = /^.*?\/node_modules(?=\/)/.exec(real)?.[0];
  return packages ? [packages] : findInstallation(dirname(real));
}

function findInstallation(folder: string): string[] {
  if (basename(folder) !== 'bin') return [];
  const prefix = dirname(folder);
  if (INSTALLATION_MARKERS.some((marker) => existsSync(join(prefix, marker)))) return [prefix];
  return INSTALLATION_PARTS.map((part) => join(prefix, part)).filter((path) => existsSync(path));
}
