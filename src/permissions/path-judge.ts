// Judges a path by an agent's rules and by the guards, under its own name and each name that a link gives it.
import { dirname, isAbsolute, join } from 'node:path';
import { isInside, shownPath } from '../util/paths.ts';
import type { PatternOutcome } from './decision.ts';
import { type Guard, namesThrough } from './guards.ts';
import type { RuleLayer } from './layer.ts';
import { combineLayers, listClosedPaths, type SharedState } from './policy-state.ts';
import { type CompiledRule, type Rule, type RuleOutcome, SANDBOX_PATH_PERMISSIONS } from './rules.ts';

const SEARCHES = ['grep', 'glob'];

/** The part of a `Policy` that knows about paths. Its layers and bases are the policy's. */
export class PathJudge {
  readonly #shared: SharedState;
  readonly #layers: RuleLayer[];
  readonly #bases: RuleLayer[];

  constructor(shared: SharedState, layers: RuleLayer[], bases: RuleLayer[]) {
    this.#shared = shared;
    this.#layers = layers;
    this.#bases = bases;
  }

  /** Every outcome that bears on a real path. Only the rules that `counts` accepts are matched against its own name. */
  judge(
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
      outcomes.push(combineLayers(this.#shared, name, shownPath(root, on), layers.map(judge)));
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

  /** Whether a search must leave a path out. `--deny grep:logs` must hold for a search of the folder above too. */
  isKeptFromSearches(path: string, searched: string, aliases: string[]): boolean {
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

  /** A quick test for a walk of many files: it is false for a real path that no guard, pattern or link singles out. */
  createFilter(): (path: string) => boolean {
    const { root, guards } = this.#shared;
    const closedPaths = listClosedPaths(this.#shared);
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
}
