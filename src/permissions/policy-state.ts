// What all the policies of one run share: its rules as they were given, its guarded paths, and what the user has granted.
import type { Env } from '../util/env.ts';
import { realPath, shownPath } from '../util/paths.ts';
import type { PatternOutcome } from './decision.ts';
import { createGuards, type Guard, GuardedLinks, listSecretFiles } from './guards.ts';
import { ALLOWED, RuleLayer } from './layer.ts';
import type { PatternBase } from './patterns.ts';
import {
  type AddedRules,
  type ExplainedRule,
  parseRuleFlag,
  parseRules,
  type PermissionConfig,
  type Rule,
  type RuleOutcome,
  stricter,
} from './rules.ts';

/** The rules and paths from which a run's first policy is made. */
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

/** What all the policies of one run share. Its paths are real. */
export interface SharedState extends PatternBase {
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

/** Parses a run's rules and resolves its paths. */
export function createSharedState(options: PolicyOptions): SharedState {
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
  return addRules(shared, options);
}

/** A copy of the state with more grants and restrictions. */
export function addRules(shared: SharedState, { grants = [], restrictions = [] }: AddedRules): SharedState {
  const layers = restrictions.filter((rules) => rules.length > 0).map((rules) => new RuleLayer(rules, shared));
  return { ...shared, defaults: [...shared.defaults, ...grants], restrictions: [...shared.restrictions, ...layers] };
}

/** The strictest of the layers' outcomes for one pattern. A question that the user answered with "always" is allowed. */
export function combineLayers(
  { granted }: SharedState,
  permission: string,
  pattern: string,
  outcomes: RuleOutcome[],
): PatternOutcome {
  const { action, because } = outcomes.reduce(stricter, ALLOWED);
  const isGranted = action === 'ask' && granted.has(`${permission}:${pattern}`);
  return { action: isGranted ? 'allow' : action, because, permission, pattern };
}

/** The real paths that are closed with no rule: truerun's own, and the files of credentials that variables name. */
export function listClosedPaths({ privateFolders, namedFiles, eventFiles, secretFiles }: SharedState): string[] {
  return [...privateFolders, ...namedFiles, ...eventFiles, ...secretFiles];
}
