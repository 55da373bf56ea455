// Short forms of long texts.
import type { StartEvent } from '../protocol/events.ts';
import { oneLine, plural } from '../util/text.ts';
import { formatVariant } from './job-summary.ts';

export const MAX_EXCERPT = 2000;
const MAX_SUBJECT = 120;

/** The arguments that say what a call is about, best first. Tools from elsewhere often use the same names as ours. */
const SUBJECTS = ['command', 'description', 'pattern', 'url', 'name', 'filePath', 'from', 'input', 'file_path', 'path'];

/** Cuts the middle out of a text of more than `max` characters, since a command gives its cause at the end. */
export function keepEnds(text: string, max: number): string {
  if (text.length <= max) return text;
  const gap = `\n[${plural(text.length - max, 'character')} left out]\n`;
  return (text.slice(0, max / 2) + gap + text.slice(-max / 2)).toWellFormed();
}

/** The command, file or task that a span is about. */
export function findCallSubject(start: StartEvent): string | undefined {
  if ('command' in start) return oneLine(start.command + formatVariant(start), MAX_SUBJECT);
  if (start.type !== 'tool_start') return undefined;
  const input = Object(start.part.state.input) as Record<string, unknown>;
  const subject = SUBJECTS.map((name) => input[name]).find((value) => typeof value === 'string');
  return subject && oneLine(subject, MAX_SUBJECT);
}
