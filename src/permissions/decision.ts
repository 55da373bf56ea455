import { type Action, formatFlag, type RuleOutcome, stricter } from './rules.ts';

/** The policy's answer for one call, with the permission and the patterns that decided it. */
export interface Decision {
  action: Action;
  permission: string;
  patterns: string[];
  /** A sentence for the model and the user, naming the flag that would allow it, or why nothing can. */
  fix: string;
}

/** The outcome for one path, command or name. */
export interface PatternOutcome extends RuleOutcome {
  permission: string;
  pattern: string;
}

const MAX_FLAGS_NAMED = 5;
const MAX_PATTERN_SHOWN = 200;

/** The decision for a whole call, which is the strictest of its outcomes. */
export function combineOutcomes(outcomes: PatternOutcome[]): Decision {
  if (outcomes.length === 0) return { action: 'allow', permission: '*', patterns: [], fix: '' };
  const { action, permission } = outcomes.reduce(stricter);
  const alike = outcomes.filter((outcome) => outcome.action === action && outcome.permission === permission);
  const patterns = [...new Set(alike.map((outcome) => outcome.pattern))];
  const fix = describeFix(outcomes.filter((outcome) => outcome.action !== 'allow'));
  // A model that is refused `npm test | tail` would otherwise conclude that it cannot run the tests.
  const part = outcomes.find((outcome) => outcome.action === 'allow' && outcome.permission === 'bash');
  const hint =
    fix && part && permission === 'bash'
      ? ` Alone, this part would run: \`${part.pattern.slice(0, MAX_PATTERN_SHOWN)}\`.`
      : '';
  return { action, permission, patterns, fix: fix + hint };
}

function describeFix(refused: PatternOutcome[]): string {
  if (refused.length === 0) return '';
  const because = refused.find((outcome) => outcome.because)?.because;
  if (because) return `No --allow can permit this: ${because}.`;
  const flags = new Set(refused.map((outcome) => formatFlag('allow', formatRule(outcome))));
  return `To permit this, run with ${[...flags].slice(0, MAX_FLAGS_NAMED).join(' ')}.`;
}

function formatRule({ permission, pattern }: PatternOutcome): string {
  if (pattern === '*') return permission;
  return `${permission}:${pattern.length > MAX_PATTERN_SHOWN ? `${pattern.slice(0, MAX_PATTERN_SHOWN)}*` : pattern}`;
}
