import { type Guard, namesGuard } from './guards.ts';
import { type Link, linksAmong } from './links.ts';
import { literalStart, type Place } from './patterns.ts';
import {
  checkPattern,
  type Matching,
  PATH_PERMISSIONS,
  rulesOn,
  type Ruling,
  type SourcedRule,
  stricter,
  STRICTNESS,
} from './rules.ts';

export const ALLOWED: Ruling = { action: 'allow' };

/** Ends the known start of a command whose rest the shell works out as it runs. No real command holds it. */
export const UNKNOWN = '\0';

/** One list of rules, in which the last match wins. What no rule matches is left to the other layers. */
export class Layer {
  readonly rules: SourcedRule[];
  readonly #place: Place;
  readonly #byPermission = new Map<string, Matching[]>();
  #links: Link[] | undefined;

  constructor(rules: SourcedRule[], place: Place) {
    for (const rule of rules) checkPattern(rule, place);
    this.rules = rules;
    this.#place = place;
  }

  judge(permission: string, matches: (rule: Matching) => boolean): Ruling {
    return this.#on(permission).find(matches) ?? ALLOWED;
  }

  /** Only a rule that names a guarded path opens it. */
  judgeGuarded(permission: string, guard: Guard, matches: (rule: Matching) => boolean): Ruling {
    return (
      this.#on(permission).find((rule) => matches(rule) && namesGuard(rule.pattern, guard)) ?? { action: guard.action }
    );
  }

  /** As `judge`, unless the winning rule also matches a path that is judged anyway, and so has had its say. */
  judgeFurther(permission: string, matches: (rule: Matching) => boolean, judged: (rule: Matching) => boolean): Ruling {
    const rule = this.#on(permission).find(matches);
    return rule && !judged(rule) ? rule : ALLOWED;
  }

  /** As `judge`, but a denial counts only if no later rule could open something beneath the path. */
  judgeWhole(permission: string, matches: (rule: Matching) => boolean): Ruling {
    const last = this.#on(permission).find((rule) => rule.action !== 'deny' || matches(rule));
    return last?.action === 'deny' ? last : ALLOWED;
  }

  /** The links that this layer's restrictions spell out, from its own folder or from `dir`. They are looked up once. */
  links(dir: string): Link[] {
    if (this.#links) return this.#links;
    const restrictions = [...PATH_PERMISSIONS]
      .flatMap((name) => this.#on(name))
      .filter(({ action }) => action !== 'allow');
    const paths = restrictions.flatMap(({ pattern }) => {
      // `**/secrets` names the one at the top, among others.
      const fromTop = pattern.replace(/^\*\*\//, '');
      return [literalStart(fromTop, this.#place.dir), literalStart(fromTop, dir)];
    });
    return (this.#links = linksAmong(dir, paths));
  }

  /** Another name for a command, such as `rm x` for `/bin/rm x`, meets only the rules that spell a command out. */
  judgeAlias(permission: string, alias: string): Ruling {
    const known = alias.endsWith(UNKNOWN) ? alias.slice(0, -1) : undefined;
    let ruling = ALLOWED;
    for (const rule of this.#on(permission)) {
      if (rule.pattern === '*') break;
      if (rule.matches(alias)) return stricter(ruling, rule);
      if (known === undefined || !rule.pattern.startsWith(known)) continue;
      const because = `what it expands to could match the rule "${rule.pattern}", so it must be written out`;
      ruling = stricter(ruling, { action: rule.action, because });
    }
    return ruling;
  }

  best(permission: string): Ruling {
    let best: Ruling | undefined;
    for (const rule of this.#on(permission)) {
      if (!best || STRICTNESS[rule.action] < STRICTNESS[best.action] || rule.action === best.action) best = rule;
      if (rule.pattern === '*') return best;
    }
    return ALLOWED;
  }

  #on(permission: string): Matching[] {
    let rules = this.#byPermission.get(permission);
    if (!rules) this.#byPermission.set(permission, (rules = rulesOn(permission, this.rules, this.#place)));
    return rules;
  }
}
