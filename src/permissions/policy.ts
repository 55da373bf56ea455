import { dirname, isAbsolute, join, resolve } from 'node:path';
import type { Env } from '../util/env.ts';
import { isInside, linkNames, realPath, shownPath } from '../util/paths.ts';
import type { Access } from './access.ts';
import { type Decision, combineOutcomes, type PatternOutcome } from './decision.ts';
import { createGuards, GuardedLinks, type Guard, type GuardKind, listSecretFiles, namesThrough } from './guards.ts';
import { ALLOWED, RuleLayer } from './layer.ts';
import { literalStart, type PatternBase } from './patterns.ts';
import {
  type Action,
  type AddedRules,
  type CompiledRule,
  PATH_PERMISSIONS,
  type PermissionConfig,
  type Rule,
  parseRuleFlag,
  parseRules,
  type RuleOutcome,
  type ExplainedRule,
  stricter,
} from './rules.ts';

export type { Decision } from './decision.ts';
export type { Action, PermissionConfig, Rule } from './rules.ts';

export interface PolicyOptions extends AddedRules {
  dir: string;
  /**
   * The folder, at or above `dir`, that config and flags were written for. Their paths start there, so that choosing a
   * workspace further down gains nothing. What they forbid is forbidden from `dir` as well.
   */
  root?: string | undefined;
  /** For a private checkout: its root, and the user's own. A rule's absolute path into the one covers the other too. */
  checkout?: { root: string; origin: string } | undefined;
  env: Env;
  config: PermissionConfig[];
  /** The values of `--allow` and `--deny`. A bad one throws `invalid_input`. */
  allow: readonly string[];
  deny: readonly string[];
  /** Our config and data folders: never read or written. */
  privateFolders: string[];
  /** Files that a flag names: never written. */
  namedFiles: string[];
  /** Files that grow as the run goes on. They are never read, since output that always differs would hide a loop. */
  eventFiles?: string[];
  /** Readable although outside the workspace or inside a private folder, as the user's skills are. */
  readableFolders?: string[];
  /** Edits are denied until a rule allows them. */
  editsOff?: boolean;
}

/** What an agent's definition adds to the run's rules. */
export interface AgentRules {
  permission?: PermissionConfig;
  /** The user's own rules may widen config, though never a flag. Those from the workspace only narrow. */
  trusted: boolean;
  readOnly?: boolean;
  /** More rules in the form of `--deny`, whose paths start in the workspace. */
  deny?: readonly string[] | undefined;
  /** Lists of rules that only narrow. In each the last match wins, and an allow is just an exception to that list. */
  limits?: ExplainedRule[][];
}

/** A rule on some paths, as a sandbox needs it. */
export interface PathRule {
  permission: string;
  action: Action;
  /** The absolute path that its pattern spells out before any wildcard. */
  start: string;
  /** Whether that is the whole pattern. */
  isLiteral: boolean;
}

/** What all the policies of one run share. Its paths are real. */
interface SharedState extends PatternBase {
  root: string;
  checkout: PolicyOptions['checkout'];
  /** The defaults, and then what other agents' settings grant. */
  defaults: ExplainedRule[];
  restrictions: RuleLayer[];
  config: ExplainedRule[];
  flags: ExplainedRule[];
  guards: Guard[];
  privateFolders: string[];
  namedFiles: string[];
  eventFiles: string[];
  readableFolders: string[];
  secretFiles: string[];
  granted: Set<string>;
  guardedLinks: GuardedLinks;
  /** The other names by which calls reached a real path. A search of it judges its results by them too. */
  reachedAs: Map<string, Set<string>>;
  /** Set once the run's tools are known. */
  checkRule?: (rule: Rule) => void;
}

const DEFAULTS: PermissionConfig = {
  '*': 'allow',
  bash: 'ask',
  webfetch: 'ask',
  external_directory: 'ask',
  net: 'deny',
  env: 'deny',
};
const SANDBOX_PATH_PERMISSIONS = ['read', 'edit', 'external_directory'];
const SEARCHES = ['grep', 'glob'];
const READING = ['read', 'glob', 'grep', 'external_directory', 'skill', 'task', 'webfetch'];
const READ_ONLY: PermissionConfig = { '*': 'deny', ...Object.fromEntries(READING.map((name) => [name, 'allow'])) };

function addRules(shared: SharedState, { grants = [], restrictions = [] }: AddedRules): SharedState {
  const layers = restrictions.filter((rules) => rules.length > 0).map((rules) => new RuleLayer(rules, shared));
  return { ...shared, defaults: [...shared.defaults, ...grants], restrictions: [...shared.restrictions, ...layers] };
}

/** What an agent may do: the strictest answer of its own rules and of each ancestor's. */
export class Policy {
  readonly #shared: SharedState;
  /** For this agent and each ancestor: the defaults, config and flags. Only these can open a guarded path. */
  readonly #bases: RuleLayer[];
  /** The layers that only narrow, then the bases. */
  readonly #layers: RuleLayer[];
  readonly #parent: Policy | undefined;
  readonly #agent: AgentRules;
  /** Set if commands may write in the workspace whatever the rules say. */
  #writable: { opensGuards: boolean } | undefined;

  static create(options: PolicyOptions): Policy {
    const { env, config, allow, deny, editsOff } = options;
    const dir = realPath(options.dir, '.');
    const root = options.root ?? dir;
    const real = (paths: string[] = []): string[] => paths.map((path) => realPath(dir, path));
    const guards = createGuards(env, (file) => shownPath(root, realPath(dir, file)));
    const shared = {
      dir,
      root,
      checkout: options.checkout,
      home: env.HOME,
      defaults: [...parseRules(DEFAULTS), ...parseRules(editsOff ? { edit: 'deny' } : {})],
      restrictions: [],
      config: config.flatMap((rules) => parseRules(rules)),
      flags: [...allow.map((rule) => parseRuleFlag('allow', rule)), ...deny.map((rule) => parseRuleFlag('deny', rule))],
      guards,
      guardedLinks: new GuardedLinks(root, guards),
      privateFolders: real(options.privateFolders),
      namedFiles: real(options.namedFiles),
      readableFolders: real(options.readableFolders),
      eventFiles: real(options.eventFiles),
      secretFiles: real(listSecretFiles(env)),
      granted: new Set<string>(),
      reachedAs: new Map<string, Set<string>>(),
    };
    return new Policy(addRules(shared, options), { trusted: true });
  }

  private constructor(shared: SharedState, agent: AgentRules, parent?: Policy) {
    const { permission, trusted, readOnly, deny = [] } = agent;
    const given = [...shared.defaults, ...shared.config, ...(trusted ? parseRules(permission) : []), ...shared.flags];
    const base = new RuleLayer(given, { dir: shared.root, home: shared.home });
    // No flag widens an agent that lists its tools, so its own restrictions narrow as a workspace agent's do.
    const listsTools = agent.limits?.flat().some(({ action }) => action === 'allow');
    const limits = [
      ...(agent.limits ?? []),
      deny.map((rule) => parseRuleFlag('deny', rule)),
      readOnly ? parseRules(READ_ONLY, 'this agent only reads') : [],
      trusted && !listsTools ? [] : parseRules(permission, "the agent's own rules restrict it"),
    ].flatMap((rules) => (rules.length > 0 ? new RuleLayer(rules, shared) : []));
    this.#shared = shared;
    this.#parent = parent;
    this.#agent = agent;
    this.#bases = [base, ...(parent ? parent.#bases : [])];
    this.#layers = [...new Set([...limits, ...shared.restrictions, ...(parent ? parent.#layers : []), base])];
    if (shared.checkRule) this.checkRules(shared.checkRule);
  }

  /** Calls `check`, which may throw, on each of this agent's rules now, and on any later agent's as it starts. */
  checkRules(check: (rule: Rule) => void): void {
    this.#shared.checkRule = check;
    const layers = this.#layers.filter((layer) => !this.#shared.restrictions.includes(layer));
    for (const layer of layers) for (const rule of layer.rules) check(rule);
  }

  /** This policy with more rules, which its children get too. A grant never exceeds what an ancestor allows. */
  withRules(added: AddedRules): Policy {
    return new Policy(addRules(this.#shared, added), this.#agent, this.#parent);
  }

  /** The policy for another agent in this one's place. The limits of its ancestors still apply. */
  forAgent(agent: AgentRules): Policy {
    return new Policy(this.#shared, agent, this.#parent);
  }

  /** As `forAgent`, but never more than this policy. */
  forChild(agent: AgentRules): Policy {
    return new Policy(this.#shared, agent, this);
  }

  /** The same rules, except that commands may write in the workspace. `opensGuards` adds the paths that run later. */
  withWritableWorkspace({ opensGuards = false }: { opensGuards?: boolean } = {}): Policy {
    const policy = new Policy(this.#shared, this.#agent, this.#parent);
    policy.#writable = { opensGuards };
    return policy;
  }

  /** This agent's base rules, and then those that narrow them. */
  get rules(): Rule[] {
    const limits = this.#layers.filter((layer) => !this.#bases.includes(layer));
    return [this.#bases[0]!, ...limits].flatMap((layer) =>
      layer.rules.map(({ permission, pattern, action }) => ({ permission, pattern, action })),
    );
  }

  /** The rules that were added to narrow the run, as from Claude Code's settings. */
  get restrictions(): Rule[] {
    return this.#shared.restrictions.flatMap((layer) => layer.rules);
  }

  /** The strictest answer. Paths must be real: absolute, or relative to the workspace. */
  decide(access: Access[]): Decision {
    const outcomes = access.flatMap(({ permission, patterns, aliases = [] }) =>
      patterns.flatMap((pattern) => {
        if (PATH_PERMISSIONS.has(permission)) {
          const { dir, reachedAs, guardedLinks } = this.#shared;
          // A search shows files that nobody named, so the links to them are looked for throughout the workspace.
          if (permission === 'grep') guardedLinks.scanDown(dir);
          const path = resolve(dir, pattern);
          if (aliases.length > 0) reachedAs.set(path, new Set([...(reachedAs.get(path) ?? []), ...aliases]));
          return this.#judgePath(permission, path, aliases);
        }
        const outcomes = this.#layers.flatMap((layer) => [
          layer.judge(permission, (rule) => rule.matches(pattern)),
          ...aliases.map((alias) => layer.judgeAlias(permission, alias)),
        ]);
        return this.#combine(permission, pattern, outcomes);
      }),
    );
    const restrict = (text: string, judge: (layer: RuleLayer) => RuleOutcome): void => {
      const outcome = this.#combine('bash', text, this.#layers.map(judge));
      if (outcome.action !== 'allow') outcomes.push(outcome);
    };
    for (const { line, likeCommand } of access) {
      if (line !== undefined) restrict(line, (layer) => layer.judgeLine(line));
      if (likeCommand !== undefined) restrict(likeCommand, (layer) => layer.judgeLikeCommand(likeCommand));
    }
    return combineOutcomes(outcomes);
  }

  /** The best that any call under this permission can get. */
  best(permission: string): Decision {
    const { action, because } = this.#layers.map((layer) => layer.best(permission)).reduce(stricter);
    return combineOutcomes([{ action, because, permission, pattern: '*' }]);
  }

  /** The rules on a permission, the last first: each layer's, and whether that layer can open anything. */
  listLayers(permission: string): { rules: CompiledRule[]; isBase: boolean }[] {
    return this.#layers.map((layer) => ({ rules: layer.rulesFor(permission), isBase: this.#bases.includes(layer) }));
  }

  /** Whether the file that a path leads to may be read unasked, under each name that it has on the way. */
  mayRead(path: string): boolean {
    const { dir } = this.#shared;
    return this.#judgePath('read', realPath(dir, path), linkNames(dir, path)).every(({ action }) => action === 'allow');
  }

  /**
   * Whether a path may be shown unasked. A link at its end is not followed. A search or a listing gives the real folder
   * that it was permitted as `searched`, beneath which `external_directory` is not asked for again.
   */
  mayShow(path: string, searched?: string): boolean {
    const links = searched
      ? [...(this.#shared.reachedAs.get(searched) ?? [])].map((name) => ({ name, target: searched }))
      : [];
    const aliases = namesThrough(links, path);
    const isApproved = !!searched && isInside(searched, path);
    if (isApproved && this.#isKeptFromSearches(path, searched, aliases)) return false;
    return this.#judgePath('read', path, aliases).every(
      ({ action, permission }) =>
        action === 'allow' || (action === 'ask' && permission === 'external_directory' && isApproved),
    );
  }

  /** The folder that the paths in config and flags start from. */
  get root(): string {
    return this.#shared.root;
  }

  get readableFolders(): readonly string[] {
    return this.#shared.readableFolders;
  }

  /** The real paths that are closed with no rule: truerun's own, and the files of credentials that variables name. */
  get closedPaths(): string[] {
    const { privateFolders, namedFiles, eventFiles, secretFiles } = this.#shared;
    return [...privateFolders, ...namedFiles, ...eventFiles, ...secretFiles];
  }

  /** The rules on reading, editing and leaving the workspace that have a pattern other than `*`. */
  get pathRules(): PathRule[] {
    return this.#layers.flatMap((layer) => {
      const base = this.#bases.includes(layer) ? this.#shared.root : this.#shared.dir;
      return SANDBOX_PATH_PERMISSIONS.flatMap((permission) =>
        layer
          .rulesFor(permission)
          .filter(({ pattern, isForFileTools }) => pattern !== '*' && !isForFileTools)
          .map(({ pattern, action }) => ({
            permission,
            action,
            start: literalStart(pattern, base),
            isLiteral: !/[*?]/.test(pattern),
          })),
      );
    });
  }

  /** A text that is the same for two policies of a run if they have the same rules on these permissions. */
  describeRules(permissions: string[]): string {
    const layers = this.#layers.flatMap((layer) =>
      permissions.flatMap((permission) => {
        const rules = layer.rulesFor(permission).map(({ pattern, action }) => [pattern, action]);
        return rules.length > 0 ? JSON.stringify([this.#bases.includes(layer), permission, rules]) : [];
      }),
    );
    return [...new Set(layers)].toSorted().join();
  }

  /** Whether a command may read or change a real path, with only these kinds of guard in force. Nobody is asked. */
  mayUse(use: 'read' | 'edit', path: string, kinds: readonly GuardKind[]): boolean {
    const writable = use === 'edit' && isInside(this.#shared.dir, path) ? this.#writable : undefined;
    const guards = this.#shared.guards.filter(
      ({ kind }) => kinds.includes(kind) && !(writable?.opensGuards && kind === 'runsLater'),
    );
    // A rule that turns every tool off, as an agent's list of tools has, takes the read tool away and hides no file.
    const counts = ({ permission, pattern, isForFileTools }: Rule): boolean =>
      use === 'edit' ? !writable && !isForFileTools : permission !== '*' || pattern !== '*';
    return this.#judgePath(use, path, [], guards, counts).every(({ action }) => action === 'allow');
  }

  /** A quick test for a walk of many files: it is false for a real path that no guard, pattern or link singles out. */
  createPathFilter(): (path: string) => boolean {
    const { root, guards } = this.#shared;
    const { closedPaths } = this;
    const patterned = this.#layers.flatMap((layer) => {
      const rules = SANDBOX_PATH_PERMISSIONS.flatMap((name) => layer.rulesFor(name)).filter(
        ({ pattern }) => pattern !== '*',
      );
      return rules.length > 0 ? { layer, rules } : [];
    });
    return (path) => {
      const shown = shownPath(root, path);
      return (
        guards.some((guard) => guard.covers(shown)) ||
        closedPaths.some((closed) => isInside(closed, path)) ||
        patterned.some(({ layer, rules }) => rules.some(this.#matcher(layer, path))) ||
        this.#otherNames(path, []).length > 0
      );
    };
  }

  /** Whether a guard for secrets covers a real path, and no rule opens it. */
  isGuardedSecret(path: string): boolean {
    const covering = this.#shared.guards.filter((guard) => guard.kind === 'secret' && guard.covers(path));
    return covering.some((guard) =>
      this.#bases.some((layer) => layer.judgeGuarded('read', guard, this.#matcher(layer, path)).action !== 'allow'),
    );
  }

  /** An editor's "always": the same question is not asked again. It never lifts a denial. */
  grant({ action, permission, patterns }: Decision): void {
    if (action === 'ask') for (const pattern of patterns) this.#shared.granted.add(`${permission}:${pattern}`);
  }

  /** `--deny grep:logs` must hold for a search of the folder above too. */
  #isKeptFromSearches(path: string, searched: string, aliases: string[]): boolean {
    const names = [path, ...this.#otherNames(path, aliases)];
    const outcomes = this.#layers.flatMap((layer) =>
      names.flatMap((name) =>
        SEARCHES.map((search) =>
          layer.judgeOtherName(search, this.#matcher(layer, name), this.#matcher(layer, searched)),
        ),
      ),
    );
    return outcomes.some(({ action }) => action !== 'allow');
  }

  #judgePath(
    permission: string,
    path: string,
    aliases: string[],
    guards: Guard[] = this.#shared.guards,
    counts: (rule: Rule) => boolean = () => true,
  ): PatternOutcome[] {
    const { dir, root, privateFolders, namedFiles, eventFiles, readableFolders } = this.#shared;
    const shown = shownPath(root, path);
    const others = this.#otherNames(path, aliases);
    const use = permission === 'edit' ? 'edit' : 'read';
    const readable = use === 'read' && readableFolders.some((folder) => isInside(folder, path));
    const never = (because: string): PatternOutcome[] => [{ action: 'deny', because, permission, pattern: shown }];
    if (!readable && privateFolders.some((folder) => [path, ...others].some((name) => isInside(folder, name)))) {
      return never("truerun's own config and sessions are private");
    }
    if (use === 'edit' && namedFiles.includes(path)) return never('the run itself uses this file');
    if (eventFiles.includes(path)) return never('the run writes its own events to this file');

    const outcomes: PatternOutcome[] = [];
    const add = (name: string, on: string, layers: RuleLayer[], judge: (layer: RuleLayer) => RuleOutcome): void => {
      outcomes.push(this.#combine(name, shownPath(root, on), layers.map(judge)));
    };
    const addFromRules = (name: string): void =>
      add(name, path, this.#layers, (layer) => {
        const matches = this.#matcher(layer, path);
        return layer.judge(name, (rule) => counts(rule) && matches(rule));
      });
    const isSearch = SEARCHES.includes(permission);

    addFromRules(permission);
    // A search of what may not be read is refused, since "no matches" would be a wrong answer.
    if (isSearch) {
      add('read', path, this.#layers, (layer) => {
        // `.*` matches the workspace, whose name is `.`, and yet not all that is in it.
        const matchers = [path, join(path, 'x')].map((each) => this.#matcher(layer, each));
        return layer.judgeFolder('read', (rule) => matchers.every((matches) => matches(rule)));
      });
    }
    for (const other of others) {
      for (const name of isSearch ? [permission, 'read'] : [permission]) {
        add(name, other, this.#layers, (layer) =>
          layer.judgeOtherName(name, this.#matcher(layer, other), this.#matcher(layer, path)),
        );
      }
    }
    for (const guard of guards.filter(({ permissions }) => permissions.includes(use))) {
      const guarded = guard.covers(shown) ? [path] : others.filter((other) => guard.covers(shownPath(root, other)));
      for (const name of guarded) {
        add(use, name, this.#bases, (layer) => layer.judgeGuarded(use, guard, this.#matcher(layer, name)));
      }
    }
    if (!readable && !isInside(dir, path)) addFromRules('external_directory');
    return outcomes;
  }

  /** The names that a call used for a real path, and those that guarded or restricted links give it. */
  #otherNames(path: string, aliases: string[]): string[] {
    const { dir, guardedLinks } = this.#shared;
    for (const folder of [dir, dirname(path)]) guardedLinks.scanUp(folder);
    const links = [guardedLinks.found, ...this.#layers.map((layer) => layer.links(dir))];
    return [...aliases, ...links.flatMap((each) => namesThrough(each, path))];
  }

  /** Whether a rule of this layer matches an absolute path. The paths of a base start at the root. */
  #matcher(layer: RuleLayer, path: string): (rule: CompiledRule) => boolean {
    const { dir, root, checkout } = this.#shared;
    const original = checkout && isInside(checkout.root, path) && checkout.origin + path.slice(checkout.root.length);
    const from = (folder: string, rule: CompiledRule): boolean =>
      rule.matches(isAbsolute(rule.pattern) ? path : shownPath(folder, path)) ||
      (!!original && /^[/~]/.test(rule.pattern) && rule.matches(original));
    if (root === dir || !this.#bases.includes(layer)) return (rule) => from(dir, rule);
    return (rule) => from(root, rule) || (rule.action !== 'allow' && from(dir, rule));
  }

  #combine(permission: string, pattern: string, outcomes: RuleOutcome[]): PatternOutcome {
    const { action, because } = outcomes.reduce(stricter, ALLOWED);
    const granted = action === 'ask' && this.#shared.granted.has(`${permission}:${pattern}`);
    return { action: granted ? 'allow' : action, because, permission, pattern };
  }
}
