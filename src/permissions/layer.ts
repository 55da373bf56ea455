import { type Guard, type Link, namesGuard, resolveLinks } from './guards.ts';
import { literalStart, matchesInLine, type PatternBase } from './patterns.ts';
import {
  checkPattern,
  type CompiledRule,
  PATH_PERMISSIONS,
  compileRules,
  type RuleOutcome,
  type ExplainedRule,
  stricter,
  STRICTNESS,
} from './rules.ts';

/** The outcome when no rule objects. */
export const ALLOWED: RuleOutcome = { action: 'allow' };

/** Marks where the known part of a command ends and a run-time expansion begins. No real command contains it. */
export const UNKNOWN = '\0';

/** One list of rules, in which the last match wins. What no rule matches is left to the other layers. */
export class RuleLayer {
  readonly rules: ExplainedRule[];
  readonly #base: PatternBase;
  readonly #byPermission = new Map<string, CompiledRule[]>();
  #links: Link[] | undefined;

  constructor(rules: ExplainedRule[], base: PatternBase) {
    for (const rule of rules) checkPattern(rule, base);
    this.rules = rules;
    this.#base = base;
  }

  /** The last rule on this permission that matches. With none, the layer allows the call. */
  judge(permission: string, matches: (rule: CompiledRule) => boolean): RuleOutcome {
    return this.rulesFor(permission).find(matches) ?? ALLOWED;
  }

  /** Only a rule that names a guarded path opens it. */
  judgeGuarded(permission: string, guard: Guard, matches: (rule: CompiledRule) => boolean): RuleOutcome {
    return (
      this.rulesFor(permission).find((rule) => matches(rule) && namesGuard(rule.pattern, guard)) ?? {
        action: guard.action,
      }
    );
  }

  /** Judges another name of a path. A rule that also matches the path's own name is skipped, since it counts there. */
  judgeOtherName(
    permission: string,
    matches: (rule: CompiledRule) => boolean,
    judged: (rule: CompiledRule) => boolean,
  ): RuleOutcome {
    const rule = this.rulesFor(permission).find(matches);
    return rule && !judged(rule) ? rule : ALLOWED;
  }

  /** Judges a whole folder. A denial counts only if no later rule could allow something inside it. */
  judgeFolder(permission: string, matches: (rule: CompiledRule) => boolean): RuleOutcome {
    const last = this.rulesFor(permission).find((rule) => rule.action !== 'deny' || matches(rule));
    return last?.action === 'deny' ? last : ALLOWED;
  }

  /** The links that this layer's restrictions spell out, from its own folder or from `dir`. They are looked up once. */
  links(dir: string): Link[] {
    if (this.#links) return this.#links;
    const restrictions = [...PATH_PERMISSIONS]
      .flatMap((name) => this.rulesFor(name))
      .filter(({ action }) => action !== 'allow');
    const paths = restrictions.flatMap(({ pattern }) => {
      // `**/secrets` names the one at the top, among others.
      const fromTop = pattern.replace(/^\*\*\//, '');
      return [literalStart(fromTop, this.#base.dir), literalStart(fromTop, dir)];
    });
    return (this.#links = resolveLinks(dir, paths));
  }

  /** Judges another form of a command, such as `rm x` for `/bin/rm x`. Only rules that name a command apply to it. */
  judgeAlias(permission: string, alias: string): RuleOutcome {
    const known = alias.endsWith(UNKNOWN) ? alias.slice(0, -1) : undefined;
    let outcome = ALLOWED;
    for (const rule of this.rulesFor(permission)) {
      if (rule.pattern === '*') break;
      if (rule.matches(alias)) return stricter(outcome, rule);
      if (known === undefined || !rule.pattern.startsWith(known)) continue;
      const because = `what it expands to could match the rule "${rule.pattern}", so it must be written out`;
      outcome = stricter(outcome, { action: rule.action, because });
    }
    return outcome;
  }

  /** Judges a file tool's call by the command that would do the same. That the whole shell is off does not count. */
  judgeLikeCommand(command: string): RuleOutcome {
    return this.judge('bash', (rule) => (rule.pattern !== '*' || rule.action === 'allow') && rule.matches(command));
  }

  /** Judges a whole shell line by the rules that were written for one. */
  judgeLine(line: string): RuleOutcome {
    return this.rules.findLast((rule) => rule.isForWholeLine && matchesInLine(rule.pattern, line)) ?? ALLOWED;
  }

  /** The most permissive outcome that any call under this permission can get. */
  best(permission: string): RuleOutcome {
    let best: RuleOutcome | undefined;
    for (const rule of this.rulesFor(permission)) {
      if (!best || STRICTNESS[rule.action] < STRICTNESS[best.action] || rule.action === best.action) best = rule;
      if (rule.pattern === '*') return best;
    }
    return ALLOWED;
  }

  /** The rules on one permission, the last first. */
  rulesFor(permission: string): CompiledRule[] {
    let rules = this.#byPermission.get(permission);
    if (!rules) this.#byPermission.set(permission, (rules = compileRules(permission, this.rules, this.#base)));
    return rules;
  }
}
