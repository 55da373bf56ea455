// The words in which every view shows a run's commands, checks and changed files. All of it is printable.
import type { Change, CheckResult, EventOf, RunResult } from '../protocol/events.ts';
import { formatCount, oneLine, plural } from '../util/text.ts';

const MAX_NAME = 200;
const STATUS_LETTERS = { added: 'A', modified: 'M', deleted: 'D' };

export type CommandStart = EventOf<'check_start' | 'setup_start' | 'hook_start'>;
export type CommandEnd = EventOf<'check_complete' | 'setup_complete' | 'hook_complete'>;

/** Such as `check npm test`, or `check npm test (without new tests)`. */
export function describeCommand(event: CommandStart | CommandEnd): string {
  return oneLine(`${event.span.name} ${event.command}${formatVariant(event)}`, MAX_NAME);
}

export function formatVariant(event: CommandStart | CommandEnd): string {
  return 'variant' in event && event.variant ? ` (${event.variant.replaceAll('_', ' ')})` : '';
}

/** What a person should hear of a hook that has ended. One that ran and let the work go on gives undefined. */
export function describeHookProblem(end: EventOf<'hook_complete'>): string | undefined {
  const problem = end.error?.message ?? (end.decision === 'allow' ? undefined : end.decision);
  return problem && `${describeCommand(end)}: ${oneLine(problem, MAX_NAME * 2)}`;
}

/** One line for each check of the last round, and then the changed files, of which at most `maxFiles` are named. */
export function summarizeJob(
  { checks = [], changes }: Pick<RunResult, 'checks' | 'changes'>,
  maxFiles: number,
): string[] {
  return [...checks.map(formatCheck), ...(changes ? formatChanges(changes, maxFiles) : [])];
}

function formatCheck({ command, passed, exitCode }: CheckResult): string {
  return `${passed ? '✓' : '✗'} check ${oneLine(command, MAX_NAME)}${exitCode ? ` (exit ${exitCode})` : ''}`;
}

function formatChanges(changes: Change[], maxFiles: number): string[] {
  if (changes.length === 0) return ['no files changed'];
  const total = (field: 'added' | 'removed'): number => changes.reduce((sum, change) => sum + (change[field] ?? 0), 0);
  const files = changes.slice(0, maxFiles).map(({ status, path, added, removed }) => {
    return `  ${STATUS_LETTERS[status]} ${oneLine(path, MAX_NAME)} (${formatLineCounts(added, removed)})`;
  });
  const more = changes.length > maxFiles ? [`  … and ${formatCount(changes.length - maxFiles)} more`] : [];
  const heading = `${plural(changes.length, 'file')} changed (${formatLineCounts(total('added'), total('removed'))})`;
  return [heading, ...files, ...more];
}

function formatLineCounts(added: number | null, removed: number | null): string {
  return added === null || removed === null ? 'binary' : `+${formatCount(added)} -${formatCount(removed)}`;
}
