import { type Action, flagFor, type Ruling, stricter } from './rules.ts';

export interface Decision {
  action: Action;
  permission: string;
  patterns: string[];
  /** A sentence for the model and the user, naming the flag that would allow it, or why nothing can. */
  fix: string;
}

/** The ruling on one path, command or name. */
export interface Finding extends Ruling {
  permission: string;
  pattern: string;
}

const MAX_FLAGS_NAMED = 5;
const MAX_PATTERN_SHOWN = 200;

/** The strictest of the findings. */
export function decisionOf(findings: Finding[]): Decision {
  if (findings.length === 0) return { action: 'allow', permission: '*', patterns: [], fix: '' };
  const { action, permission } = findings.reduce(stricter);
  const alike = findings.filter((finding) => finding.action === action && finding.permission === permission);
  const patterns = [...new Set(alike.map((finding) => finding.pattern))];
  const fix = fixFor(findings.filter((finding) => finding.action !== 'allow'));
  // A model that is refused `npm test | tail` would otherwise conclude that it cannot run the tests.
  const part = findings.find((finding) => finding.action === 'allow' && finding.permission === 'bash');
  const hint =
    fix && part && permission === 'bash'
      ? ` Alone, this part would run: ${part.pattern.slice(0, MAX_PATTERN_SHOWN)}`
      : '';
  return { action, permission, patterns, fix: fix + hint };
}

function fixFor(refused: Finding[]): string {
  if (refused.length === 0) return '';
  const because = refused.find((finding) => finding.because)?.because;
  if (because) return `No --allow can permit this: ${because}.`;
  const flags = new Set(refused.map((finding) => flagFor('allow', ruleFor(finding))));
  return `To permit this, run with ${[...flags].slice(0, MAX_FLAGS_NAMED).join(' ')}.`;
}

function ruleFor({ permission, pattern }: Finding): string {
  if (pattern === '*') return permission;
  return `${permission}:${pattern.length > MAX_PATTERN_SHOWN ? `${pattern.slice(0, MAX_PATTERN_SHOWN)}*` : pattern}`;
}
