import { basename } from 'node:path';
import type { CommandArgument, WordPart } from 'unbash';
import { UNKNOWN } from './layer.ts';

/** A shell word with its quotes removed. */
export interface Argument {
  /** Expansions stay as they were written. */
  text: string;
  /** The same, or what comes before the first expansion and then `UNKNOWN`. */
  known: string;
}

/** Commands that run their arguments. */
const WRAPPERS = /^(builtin|command|doas|env|exec|nice|nohup|setsid|stdbuf|sudo|time|timeout|xargs)$/;
const SHELLS = /^(ba|da|z)?sh$/;
/** How many commands are looked for behind wrappers, before any is taken to be possible. */
const MAX_WRAPPED = 8;

export function argumentOf(word: CommandArgument): Argument {
  if (word.type === 'Assignment') return { text: word.text, known: word.text };
  const text = word.parts?.map(knownOf).join('') ?? word.value;
  return { text: word.value, known: text.slice(0, text.indexOf(UNKNOWN) + 1) || text };
}

function knownOf(part: WordPart): string {
  if (part.type === 'Literal' || part.type === 'SingleQuoted' || part.type === 'AnsiCQuoted') return part.value;
  if (part.type === 'DoubleQuoted' || part.type === 'LocaleString') return part.parts.map(knownOf).join('');
  return UNKNOWN;
}

/** The command itself, and those that it may run: `sudo -u me rm x` gives `me rm x` and `rm x` too. */
export function commandsIn(words: Argument[]): Argument[][] {
  const commands = [];
  for (const [at, { text }] of words.entries()) {
    if (at > 0 && /^(-|\d|\w+=)/.test(text)) continue;
    if (commands.length === MAX_WRAPPED) return [...commands, [{ text: '', known: UNKNOWN }]];
    // `command -v rm` only looks it up.
    if (words[at - 2]?.text === 'command' && /^-[vV]$/.test(words[at - 1]!.text)) break;
    commands.push(words.slice(at));
    const mayBeValue = /^-(\w|-[\w-]+)$/.test(words[at - 1]?.text ?? '');
    if (!WRAPPERS.test(basename(text)) && !mayBeValue) break;
  }
  return commands;
}

/** A command as written and as far as it is known, with and without its program's folder. */
export function spellings([program, ...args]: Argument[]): string[] {
  const all = (['text', 'known'] as const).flatMap((form) =>
    [program![form], basename(program![form])].map((name) => {
      const line = [name, ...args.map((word) => word[form])].join(' ');
      return line.slice(0, line.indexOf(UNKNOWN) + 1) || line;
    }),
  );
  return [...new Set(all)];
}

/** The shell text that a command is given to run. */
export function scriptIn([program, ...args]: Argument[]): string | undefined {
  const words = args.map(({ text }) => text);
  if (program!.text === 'eval') return words.join(' ');
  const option = SHELLS.test(basename(program!.text)) ? words.findIndex((word) => /^-(?=.*c)[a-z]+$/.test(word)) : -1;
  return option < 0 ? undefined : words.slice(option + 1).find((word) => !word.startsWith('-'));
}
