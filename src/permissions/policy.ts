import { resolve } from 'node:path';
import { isInside, linkNames, realPath } from '../util/paths.ts';
import type { Access } from './access.ts';
import { combineOutcomes, type Decision } from './decision.ts';
import { type GuardKind, namesThrough } from './guards.ts';
import { RuleLayer } from './layer.ts';
import { PathJudge } from './path-judge.ts';
import { literalStart } from './patterns.ts';
import {
  addRules,
  combineLayers,
  createSharedState,
  listClosedPaths,
  type PolicyOptions,
  type SharedState,
} from './policy-state.ts';
import {
  type Action,
  type AddedRules,
  type CompiledRule,
  type ExplainedRule,
  parseRuleFlag,
  parseRules,
  PATH_PERMISSIONS,
  type PermissionConfig,
  type Rule,
  type RuleOutcome,
  SANDBOX_PATH_PERMISSIONS,
  stricter,
} from './rules.ts';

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

const READING = ['read', 'glob', 'grep', 'external_directory', 'skill', 'task', 'webfetch'];
const READ_ONLY: PermissionConfig = { '*': 'deny', ...Object.fromEntries(READING.map((name) => [name, 'allow'])) };

/** What an agent may do: the strictest answer of its own rules and of each ancestor's. */
export class Policy {
  readonly #shared: SharedState;
  /** For this agent and each ancestor: the defaults, config and flags. Only these can open a guarded path. */
  readonly #bases: RuleLayer[];
  /** The layers that only narrow, then the bases. */
  readonly #layers: RuleLayer[];
  readonly #paths: PathJudge;
  readonly #parent: Policy | undefined;
  readonly #agent: AgentRules;
  /** Set if commands may write in the workspace whatever the rules say. */
  #writable: { opensGuards: boolean } | undefined;

  static create(options: PolicyOptions): Policy {
    return new Policy(createSharedState(options), { trusted: true });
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
    this.#paths = new PathJudge(shared, this.#layers, this.#bases);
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
          return this.#paths.judge(permission, path, aliases);
        }
        const outcomes = this.#layers.flatMap((layer) => [
          layer.judge(permission, (rule) => rule.matches(pattern)),
          ...aliases.map((alias) => layer.judgeAlias(permission, alias)),
        ]);
        return combineLayers(this.#shared, permission, pattern, outcomes);
      }),
    );
    const restrict = (text: string, judge: (layer: RuleLayer) => RuleOutcome): void => {
      const outcome = combineLayers(this.#shared, 'bash', text, this.#layers.map(judge));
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
    return this.#paths
      .judge('read', realPath(dir, path), linkNames(dir, path))
      .every(({ action }) => action === 'allow');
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
    if (isApproved && this.#paths.isKeptFromSearches(path, searched, aliases)) return false;
    return this.#paths
      .judge('read', path, aliases)
      .every(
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

  get closedPaths(): string[] {
    return listClosedPaths(this.#shared);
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
    return this.#paths.judge(use, path, [], guards, counts).every(({ action }) => action === 'allow');
  }

  /** A quick test for a walk of many files: it is false for a real path that no guard, pattern or link singles out. */
  createPathFilter(): (path: string) => boolean {
    return this.#paths.createFilter();
  }

  /** Whether a guard for secrets covers a real path, and no rule opens it. */
  isGuardedSecret(path: string): boolean {
    return this.#paths.isGuardedSecret(path);
  }

  /** An editor's "always": the same question is not asked again. It never lifts a denial. */
  grant({ action, permission, patterns }: Decision): void {
    if (action === 'ask') for (const pattern of patterns) this.#shared.granted.add(`${permission}:${pattern}`);
  }
}
