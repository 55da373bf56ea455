// A summary would paraphrase the instructions of a skill or lose them, so they follow it word for word.
import type { SessionEntry } from '../../session/session.ts';
import { skill } from '../../tools/skill.ts';

/** Quotes the skills that were loaded before the entry `from`, the latest first, and names those that do not fit. */
export function quoteLoadedSkills(entries: readonly SessionEntry[], from: number, maxCharacters: number): string {
  const names = new Map<string, string>();
  const loaded = new Map<string, string>();
  for (const [at, entry] of entries.entries()) {
    for (const part of entry.type === 'message' ? entry.message.content : []) {
      if (part.type === 'tool-call' && part.toolName === skill.name) {
        names.set(part.toolCallId, (part.input as { name: string }).name);
      }
      const name = part.type === 'tool-result' && names.get(part.toolCallId);
      if (!name || part.output.type !== 'text') continue;
      loaded.delete(name);
      if (at < from) loaded.set(name, part.output.value);
    }
  }
  let quoted = '';
  const leftOut: string[] = [];
  for (const [name, text] of [...loaded].toReversed()) {
    if (quoted.length + text.length > maxCharacters) leftOut.push(name);
    else quoted += `\n\nYou loaded the skill "${name}", which still applies:\n${text}`;
  }
  if (leftOut.length === 0) return quoted;
  return `${quoted}\n\nThese skills were too long to keep, so load them again if you need them: ${leftOut.join(', ')}.`;
}
