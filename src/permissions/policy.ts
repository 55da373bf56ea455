import { isAbsolute, resolve } from 'node:path';
import type { Env } from '../contract/env.ts';
import { isInside, realPath, shownPath } from './paths.ts';
import { type Decision, decisionOf, type Finding } from './decision.ts';
import { type Guard, guardsFor } from './guards.ts';
import { ALLOWED, Layer } from './layer.ts';
import { ON_PATHS, ruleOfFlag, rulesOfConfig, stricter } from './rules.ts';
import type { Matching, PermissionConfig, Place, Rule, Ruling, SourcedRule } from './rules.ts';
import type { ShellAccess } from './shell.ts';

export type { Decision } from './decision.ts';
export type { Action, PermissionConfig, Rule } from './rules.ts';

export interface PolicyOptions {
  dir: string;
  /**
   * The folder, at or above `dir`, that config and flags were written for. Their paths start there, so that choosing a
   * workspace further down gains nothing. What they forbid is forbidden from `dir` as well.
   */
  root?: string | undefined;
  env: Env;
  config: PermissionConfig[];
  /** The values of `--allow` and `--deny`. A bad one throws `invalid_input`. */
  allow: string[];
  deny: string[];
  /** Our config and data folders: never read or written. */
  privateFolders: string[];
  /** Files that a flag names: never written. */
  namedFiles: string[];
  /** Readable although outside the workspace or inside a private folder, as the user's skills are. */
  readableFolders?: string[];
  /** Edits are denied until a rule allows them. */
  editsOff?: boolean;
}

export interface AgentRules {
  permission?: PermissionConfig;
  /** The user's own rules may widen config, though never a flag. Those from the workspace only narrow. */
  trusted: boolean;
  readOnly?: boolean;
  /** More rules in the form of `--deny`, whose paths start in the workspace. */
  deny?: string[] | undefined;
}

/** What all the policies of one run share. Its paths are real. */
interface Ground extends Place {
  root: string;
  config: SourcedRule[];
  flags: SourcedRule[];
  guards: Guard[];
  privateFolders: string[];
  namedFiles: string[];
  readableFolders: string[];
  granted: Set<string>;
}

const DEFAULTS: PermissionConfig = { '*': 'allow', bash: 'ask', webfetch: 'ask', external_directory: 'ask' };
const READING = ['read', 'glob', 'grep', 'external_directory', 'skill', 'task', 'webfetch'];
const READ_ONLY: PermissionConfig = { '*': 'deny', ...Object.fromEntries(READING.map((name) => [name, 'allow'])) };

/** What an agent may do: the strictest answer of its own rules and of each ancestor's. */
export class Policy {
  readonly #ground: Ground;
  /** For this agent and each ancestor: the defaults, config and flags. Only these can open a guarded path. */
  readonly #bases: Layer[];
  /** The layers that only narrow, then the bases. */
  readonly #layers: Layer[];
  readonly #parent: Policy | undefined;

  static create(options: PolicyOptions): Policy {
    const { env, config, allow, deny, editsOff } = options;
    const dir = realPath(options.dir, '.');
    const root = options.root ?? dir;
    const real = (paths: string[] = []): string[] => paths.map((path) => realPath(dir, path));
    const keyFile = env.GOOGLE_APPLICATION_CREDENTIALS;
    const configs: PermissionConfig[] = [DEFAULTS, editsOff ? { edit: 'deny' } : {}, ...config];
    const ground = {
      dir,
      root,
      home: env.HOME,
      config: configs.flatMap((rules) => rulesOfConfig(rules)),
      flags: [...allow.map((rule) => ruleOfFlag('allow', rule)), ...deny.map((rule) => ruleOfFlag('deny', rule))],
      guards: guardsFor(keyFile && shownPath(root, realPath(dir, keyFile))),
      privateFolders: real(options.privateFolders),
      namedFiles: real(options.namedFiles),
      readableFolders: real(options.readableFolders),
      granted: new Set<string>(),
    };
    return new Policy(ground, { trusted: true });
  }

  private constructor(ground: Ground, { permission, trusted, readOnly, deny = [] }: AgentRules, parent?: Policy) {
    const given = [...ground.config, ...(trusted ? rulesOfConfig(permission) : []), ...ground.flags];
    const base = new Layer(given, { dir: ground.root, home: ground.home });
    const limits = [
      deny.map((rule) => ruleOfFlag('deny', rule)),
      readOnly ? rulesOfConfig(READ_ONLY, 'this agent only reads') : [],
      trusted ? [] : rulesOfConfig(permission, "the agent's own rules restrict it"),
    ].flatMap((rules) => (rules.length > 0 ? new Layer(rules, ground) : []));
    this.#ground = ground;
    this.#parent = parent;
    this.#bases = [base, ...(parent ? parent.#bases : [])];
    this.#layers = [...limits, ...(parent ? parent.#layers : []), base];
  }

  forAgent(agent: AgentRules): Policy {
    return new Policy(this.#ground, agent, this.#parent);
  }

  /** As `forAgent`, but never more than this policy. */
  forChild(agent: AgentRules): Policy {
    return new Policy(this.#ground, agent, this);
  }

  /** This agent's base, and then what narrows it. */
  get rules(): Rule[] {
    const limits = this.#layers.filter((layer) => !this.#bases.includes(layer));
    return [this.#bases[0]!, ...limits].flatMap((layer) =>
      layer.rules.map(({ permission, pattern, action }) => ({ permission, pattern, action })),
    );
  }

  /** The strictest answer. Paths must be real: absolute, or relative to the workspace. */
  decide(access: ShellAccess[]): Decision {
    const findings = access.flatMap(({ permission, patterns, aliases = [] }) =>
      patterns.flatMap((pattern) => {
        if (ON_PATHS.has(permission)) return this.#onPath(permission, resolve(this.#ground.dir, pattern));
        const rulings = this.#layers.flatMap((layer) => [
          layer.judge(permission, (rule) => rule.matches(pattern)),
          ...aliases.map((alias) => layer.judgeAlias(permission, alias)),
        ]);
        return this.#finding(permission, pattern, rulings);
      }),
    );
    return decisionOf(findings);
  }

  /** The best that any call under this permission can get. */
  best(permission: string): Decision {
    const { action, because } = this.#layers.map((layer) => layer.best(permission)).reduce(stricter);
    return decisionOf([{ action, because, permission, pattern: '*' }]);
  }

  /** Whether a file may be read unasked. Beneath `approved`, leave to go outside the workspace has been given. */
  mayShow(path: string, approved?: string): boolean {
    return this.#onPath('read', path).every(
      ({ action, permission }) =>
        action === 'allow' ||
        (action === 'ask' && permission === 'external_directory' && !!approved && isInside(approved, path)),
    );
  }

  /** An editor's "always": the same question is not asked again. It never lifts a denial. */
  grant({ action, permission, patterns }: Decision): void {
    if (action === 'ask') for (const pattern of patterns) this.#ground.granted.add(`${permission}:${pattern}`);
  }

  #onPath(permission: string, path: string): Finding[] {
    const { dir, root, guards, privateFolders, namedFiles, readableFolders } = this.#ground;
    const shown = shownPath(root, path);
    const inDir = shownPath(dir, path);
    const inLimit = (rule: Matching, seen = inDir): boolean => rule.matches(isAbsolute(rule.pattern) ? path : seen);
    const inBase = (rule: Matching): boolean =>
      inLimit(rule, shown) || (root !== dir && rule.action !== 'allow' && inLimit(rule));
    const ruled = (name: string): Ruling[] =>
      this.#layers.map((layer) => layer.judge(name, this.#bases.includes(layer) ? inBase : (rule) => inLimit(rule)));
    const use = permission === 'edit' ? 'edit' : 'read';
    const readable = use === 'read' && readableFolders.some((folder) => isInside(folder, path));
    const never = (because: string): Finding[] => [{ action: 'deny', because, permission, pattern: shown }];
    if (!readable && privateFolders.some((folder) => isInside(folder, path))) {
      return never("truerun's own config and sessions are private");
    }
    if (use === 'edit' && namedFiles.includes(path)) return never('the run itself uses this file');

    const findings = [this.#finding(permission, shown, ruled(permission))];
    for (const guard of guards) {
      if (!guard.permissions.includes(use) || !guard.covers(shown)) continue;
      const rulings = this.#bases.map((layer) => layer.judgeGuarded(use, guard, inBase));
      findings.push(this.#finding(use, shown, rulings));
    }
    if (!readable && !isInside(dir, path)) {
      findings.push(this.#finding('external_directory', shown, ruled('external_directory')));
    }
    return findings;
  }

  #finding(permission: string, pattern: string, rulings: Ruling[]): Finding {
    const { action, because } = rulings.reduce(stricter, ALLOWED);
    const granted = action === 'ask' && this.#ground.granted.has(`${permission}:${pattern}`);
    return { action: granted ? 'allow' : action, because, permission, pattern };
  }
}
