import type { Dirent } from 'node:fs';
import { dirname, join, sep } from 'node:path';
import type { Env } from '../util/env.ts';
import { tryListFolder } from '../util/files.ts';
import { isInside, realPath } from '../util/paths.ts';
import type { Action } from './rules.ts';

/**
 * Paths that stay closed, whatever else is allowed, until a rule names them. A name matches at any depth and in any
 * letter case. Its `*` stays within one segment, and a trailing `/` covers what is beneath it too.
 */
export interface GuardedPaths {
  /** A `secret` is neither read nor edited. What `runsLater` is obeyed by CI, git or a later run, so an edit asks. */
  kind: 'secret' | 'runsLater';
  names: string[];
  except?: string[];
}

const MAX_SCANNED_FOLDERS = 2000;
const NOT_SCANNED = new Set(['.git', 'node_modules']);

const TEMPLATES = ['example', 'sample', 'template', 'dist'].flatMap((word) => [
  ...['.', '_', '-'].flatMap((mark) => [`*${mark}${word}`, `*${mark}${word}.env`]),
  `${word}.env`,
]);
const ENV_FOLDERS = ['.env/', '.envs/', '.env.*/', '.env-*/', '.env_*/', '.envrc*/', '.environment*/'];
const STAGES = ['local', 'dev', 'development', 'staging', 'prod', 'production', 'bak'];
const SSH_KEYS = ['id_rsa', 'id_dsa', 'id_ecdsa', 'id_ed25519'];

/** A rule that names one row opens no other, so `read:.git` leaves `.git/a.key` closed. */
const GUARDED_PATHS: readonly GuardedPaths[] = [
  { kind: 'secret', names: ['.git/'] },
  {
    kind: 'secret',
    // `.env.js` stays guarded, since tools such as env-cmd keep real values in it.
    names: [
      '.env*',
      ...ENV_FOLDERS,
      '*.env',
      ...STAGES.map((stage) => `*.env.${stage}`),
      '.flaskenv',
      '.dev.vars',
      '.dev.vars.*',
    ],
    except: [...TEMPLATES, '.envoy', '.env.d.ts'],
  },
  {
    kind: 'secret',
    names: ['.npmrc', '.pypirc', '.gem/credentials', '.cargo/credentials', '.cargo/credentials.toml'],
  },
  {
    kind: 'secret',
    names: ['.netrc', '_netrc', '.git-credentials', '.config/git/credentials', '.config/gh/hosts.yml'],
  },
  { kind: 'secret', names: ['.pgpass', '.my.cnf', '.mylogin.cnf', '.htpasswd', '.vault-token', '.vault_pass*'] },
  { kind: 'secret', names: ['*.pem', '*.key', '*.p8', '*.p12', '*.pfx', '*.ppk', '*.jks', '*.keystore'] },
  {
    kind: 'secret',
    names: ['.ssh/', '.gnupg/', ...SSH_KEYS.flatMap((key) => [`*${key}`, `${key}_*`, `${key}-*`, `${key}.bak`])],
    except: ['*.pub', ...['c', 'h', 'go', 'js', 'py', 'rb', 'rs', 'sh', 'ts', 'md'].map((type) => `id_*.${type}`)],
  },
  { kind: 'secret', names: ['.aws/credentials', '.aws/sso/', '.aws/cli/', '.s3cfg', '.boto', '.azure/*token*'] },
  { kind: 'secret', names: ['gha-creds-*.json', 'application_default_credentials.json', '.config/gcloud/'] },
  { kind: 'secret', names: ['.docker/config.json', '.dockercfg', '.dockerconfigjson'] },
  { kind: 'secret', names: ['.kube/config', 'kubeconfig', 'kubeconfig.yaml', 'kubeconfig.yml', '*.kubeconfig'] },
  { kind: 'secret', names: ['*.tfstate', '*.tfstate*.backup', '.terraformrc', 'credentials.tfrc.json'] },
  { kind: 'secret', names: ['.claude/.credentials.json', '.codex/auth.json'] },
  { kind: 'secret', names: ['/proc/*/environ', '/proc/*/task/*/environ'] },
  { kind: 'runsLater', names: ['.truerun/', '.husky/', '.github/workflows/', '.gitlab-ci.yml'] },
  {
    kind: 'runsLater',
    names: ['.claude/settings.json', '.claude/settings.local.json', '.claude/commands/', '.mcp.json'],
  },
];

/** Variables that name a file of credentials, which is guarded under whatever name it has. */
const SECRET_FILE_VARIABLES = [
  'GOOGLE_APPLICATION_CREDENTIALS',
  'AWS_SHARED_CREDENTIALS_FILE',
  'AWS_WEB_IDENTITY_TOKEN_FILE',
  'AZURE_FEDERATED_TOKEN_FILE',
  'KUBECONFIG',
];

/** A row of the table, ready for matching. */
export interface Guard {
  kind: GuardKind;
  permissions: string[];
  action: Action;
  /** Tried on a path, and on a rule's pattern to see whether it names such paths. */
  covers(path: string): boolean;
}

export type GuardKind = GuardedPaths['kind'];

const EFFECTS: Record<GuardKind, Omit<Guard, 'kind' | 'covers'>> = {
  secret: { permissions: ['read', 'edit'], action: 'deny' },
  runsLater: { permissions: ['edit'], action: 'ask' },
};

let tableGuards: Guard[] | undefined;

/** Compiles the table, and the files that variables name. `toRulePath` gives a file's path as rules see it. */
export function createGuards(env: Env, toRulePath: (path: string) => string): Guard[] {
  const rows = listSecretFiles(env).map((file): GuardedPaths => ({ kind: 'secret', names: [toRulePath(file)] }));
  return [...(tableGuards ??= GUARDED_PATHS.map(compileGuard)), ...rows.map(compileGuard)];
}

function compileGuard({ kind, names, except }: GuardedPaths): Guard {
  const [guarded, spared] = [compileNames(names), except && compileNames(except)];
  return { kind, ...EFFECTS[kind], covers: (path) => guarded.test(path) && !spared?.test(path) };
}

/** The files of credentials that variables name. */
export function listSecretFiles(env: Env): string[] {
  return SECRET_FILE_VARIABLES.flatMap(
    (name) => (name === 'KUBECONFIG' ? env[name]?.split(':') : env[name]) ?? [],
  ).filter(Boolean);
}

function compileNames(names: string[]): RegExp {
  const sources = names.map((name) => {
    const source = name.replace(/[$()+.?[\\\]^{|}]/g, '\\$&').replaceAll('*', '[^/]{0,255}');
    return name.endsWith('/') ? `${source.slice(0, -1)}(?:/|$)` : `${source}$`;
  });
  return new RegExp(`(?:^|/)(?:${sources.join('|')})`, 'i');
}

/** Whether a pattern names guarded files on purpose, as `*.pem` does. `*` and `src/*` only happen to match them. */
export function namesGuard(pattern: string, guard: Guard): boolean {
  return guard.covers(pattern) || guard.covers(pattern.replaceAll('*', ''));
}

/** An absolute path that goes through a link, and its real path. A guard or rule on the name covers the target too. */
export interface Link {
  name: string;
  target: string;
}

/** Those of the paths that go through a link. A link to `dir` or above would close every file, so it is left out. */
export function resolveLinks(dir: string, paths: string[]): Link[] {
  return [...new Set(paths)]
    .map((name) => ({ name, target: realPath(dir, name) }))
    .filter(({ name, target }) => name !== target && !isInside(target, dir));
}

/**
 * The guarded links that a run has come across, so that their targets are guarded under their own names too. Folders
 * are listed as calls need them, and each only once.
 */
export class GuardedLinks {
  readonly found: Link[] = [];
  readonly #root: string;
  readonly #guards: Guard[];
  /** The subfolders of each folder that was listed. */
  readonly #listed = new Map<string, string[]>();

  constructor(root: string, guards: Guard[]) {
    this.#root = root;
    this.#guards = guards;
  }

  /** Looks in a folder and in each one above it, up to the root. */
  scanUp(folder: string): void {
    for (let at = folder; isInside(this.#root, at) && !this.#listed.has(at); at = dirname(at)) this.#scan(at);
  }

  /** Looks in a folder and in those beneath it, the nearest first, up to a limit. */
  scanDown(folder: string): void {
    this.scanUp(folder);
    const queue = [folder];
    for (const next of queue) queue.push(...this.#scan(next).slice(0, MAX_SCANNED_FOLDERS - queue.length));
  }

  #scan(folder: string): string[] {
    let subfolders = this.#listed.get(folder);
    if (subfolders) return subfolders;
    const entries = tryListFolder(folder);
    this.found.push(...findGuardedLinks(folder, entries, this.#guards));
    subfolders = entries
      .filter((entry) => entry.isDirectory() && !NOT_SCANNED.has(entry.name))
      .map(({ name }) => join(folder, name));
    this.#listed.set(folder, subfolders);
    return subfolders;
  }
}

/** The guarded links among a folder's entries, and the guarded paths there that go through a link. */
function findGuardedLinks(dir: string, entries: Dirent[], guards: Guard[]): Link[] {
  const present = new Set(entries.map(({ name }) => name));
  const paths = entries
    .filter((entry) => entry.isSymbolicLink() && guards.some((guard) => guard.covers(entry.name)))
    .map(({ name }) => join(dir, name));
  for (const { kind, names } of GUARDED_PATHS) {
    for (const name of names.filter((each) => present.has(each.split('/')[0]!))) {
      const path = join(dir, name.replace(/\/$/, ''));
      const inside = kind === 'runsLater' ? tryListFolder(path).filter((entry) => entry.isSymbolicLink()) : [];
      paths.push(path, ...inside.map((entry) => join(path, entry.name)));
    }
  }
  // `.env` is often a link to `.env.example`, which stays an ordinary file under its own name.
  return resolveLinks(dir, paths).filter(
    ({ target }) => !/\.env[^/]*[._-](example|sample|template|dist)$/i.test(target),
  );
}

/** The names that these links give to a real path. */
export function namesThrough(links: Link[], path: string): string[] {
  return links
    .filter(({ target }) => isInside(target, path))
    .map(({ name, target }) => name + path.slice(target === sep ? 0 : target.length));
}
