// What the agent and the user are told about the checks.
import type { Scope } from '../core/scope.ts';
import { spellOption } from '../options/spec.ts';
import { fenced, oneLine } from '../util/text.ts';
import type { FailedCommand } from './command.ts';
import type { Violation } from './protected-files.ts';
import type { Objection } from './rounds.ts';

const MAX_FILES_NAMED = 10;

const FRESH_CHECKOUT = 'They run on a fresh checkout with your changes, but with none of your files that git ignores.';
const RULES =
  'Existing tests, and the scripts and settings that define the checks, are protected: a change to one fails the checks.';
const MAY_GIVE_UP =
  'Fix the cause, and never special-case a test. If that cannot be done, or not with what you are allowed, give up and say why, with the give_up tool if you have it. That is better than a false success.';

/** What one round of checks found wrong. */
export interface Findings {
  commands: FailedCommand[];
  violations: Violation[];
  /** The new tests that were left out when the commands failed. */
  leftOut: string[];
}

/** What joins the first prompt, so that the agent knows how its work will be judged. */
export function describeChecks(checks: readonly string[], isPrivateCheckout: boolean, failed: FailedCommand[]): string {
  const opening = `When you have answered, your work is checked. Each of these commands must then exit 0:\n${fenced(checks.join('\n'))}`;
  return [
    opening,
    isPrivateCheckout ? `${FRESH_CHECKOUT} ${RULES}` : RULES,
    ...(failed.length > 0 ? ['They have just been run.', ...failed.map(quote)] : []),
  ].join('\n\n');
}

/** Turns what a round of checks found into feedback for the agent and a summary for the run's error. */
export function createObjection(scope: Scope, { commands, violations, leftOut }: Findings): Objection {
  const tests = listNames(leftOut);
  const unprotect = spellOption(scope, 'unprotect');
  const feedback = [
    'The task is not done: the checks failed.',
    violations.length > 0 && `${describeViolations(violations)} The checks fail until that is undone.`,
    tests && `The checks must also pass without your new test files, and this run left them out: ${tests}.`,
    ...commands.map(quote),
    MAY_GIVE_UP,
  ];
  const summary = [
    ...commands.map(({ message }) => message),
    tests &&
      `That was without the agent's new test files, ${tests}. If the check needs them, name them with ${unprotect}.`,
    violations.length > 0 && `${describeViolations(violations)} If that is wanted, name the file with ${unprotect}.`,
  ];
  return { feedback: feedback.filter(Boolean).join('\n\n'), summary: summary.filter(Boolean).join(' ') };
}

export function describeViolations(violations: Violation[]): string {
  const sentences = violations
    .slice(0, MAX_FILES_NAMED)
    .map(({ path, why }) => `The protected file ${oneLine(path, 200)} ${why}.`);
  const more = violations.length - sentences.length;
  return [...sentences, ...(more > 0 ? [`${more} more protected files differ.`] : [])].join(' ');
}

/** The first few of these paths, for a sentence. */
export function listNames(paths: string[]): string {
  const more = paths.length - MAX_FILES_NAMED;
  return (
    paths
      .slice(0, MAX_FILES_NAMED)
      .map((path) => oneLine(path, 200))
      .join(', ') + (more > 0 ? ` and ${more} more` : '')
  );
}

function quote({ message, output }: FailedCommand): string {
  return output.trim() ? `${message} Its output:\n${fenced(output)}` : `${message} It printed nothing.`;
}
