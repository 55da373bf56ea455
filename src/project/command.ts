import { existsSync } from 'node:fs';
import type { NotReviewed } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { resolveFrom } from '../util/env.ts';
import { isShellPipe } from '../util/files.ts';
import { attach } from './attach.ts';
import { NOT_READABLE } from './links.ts';
import type { ShownLines } from './numbered-diff.ts';
import { describeSkillFolder } from './skills.ts';
import { parseTemplate, type Token } from './template.ts';
import type { Command, CommandOptions, MessagePart } from './types.ts';

const MAX_EXPANDED_CHARACTERS = 32 * MIB;

/** Quotes group only around a whole word, so an apostrophe is just a letter. */
const WORD = /"([^"]*)"(?!\S)|'([^']*)'(?!\S)|\S+/g;
/** A command between !` and `, or in a fence that is marked with !. */
const SHELL_SPAN = /(?<![^\s(])!`([^`\n]+)`|^```! *\n([^]*?)\n```/gm;
/** Stands for a span's output while the placeholders are looked for. No file holds it. */
const OUTPUT_MARK = '\0';
const MENTION = /(?<![^\s(])@([^\s`]*[^\s`.,;:!?)])/g;

export interface ExpandedCommand {
  parts: MessagePart[];
  /** The changed files that a review left out, if there are any. */
  notReviewed?: NotReviewed[] | undefined;
  /** The lines that a review showed. */
  shownLines?: ShownLines | undefined;
  warning?: string | undefined;
}

/** Splits text into words at spaces, keeping a quoted word whole. */
export function splitArguments(text: string): string[] {
  return Array.from(text.matchAll(WORD), ([word, double, single]) => double ?? single ?? word);
}

/** Whether the command's template runs shell commands when it is expanded. */
export function hasShellSpans({ template }: Command): boolean {
  return template.search(SHELL_SPAN) >= 0;
}

/** Fills in a command's template. `args` is the words as a shell gave them, or one string that is still to be split. */
export async function expandCommand(
  command: Command,
  args: readonly string[] | string,
  options: CommandOptions,
): Promise<ExpandedCommand> {
  const words = typeof args === 'string' ? splitArguments(args) : args;
  const typedFrom = (index: number): string => {
    if (typeof args !== 'string') return args.slice(index).join(' ');
    return index === 0 ? args : args.slice([...args.matchAll(WORD)][index]?.index ?? args.length);
  };

  if (command.withDiff) {
    const { describeChanges } = await import('./review.ts');
    const { text, ...review } = await describeChanges(words[0] || undefined, options);
    return { parts: [textPart(command.template, typedFrom(1)), textPart(text)], ...review };
  }

  const { runShell } = options;
  const spans = runShell ? [...command.template.matchAll(SHELL_SPAN)] : [];
  const template = spans.length > 0 ? command.template.replace(SHELL_SPAN, OUTPUT_MARK) : command.template;
  const outputs: string[] = [];
  for (const [, inline, fenced] of spans)
    outputs.push(await runShell!(inline ?? fenced!, { all: typedFrom(0), words }));
  const { tokens: marked, unfilled } = parseTemplate(template, words.length);
  // Neither an argument nor an output is looked at again.
  const tokens = marked.map((token) =>
    typeof token === 'string' ? token.replaceAll(OUTPUT_MARK, () => outputs.shift() ?? '') : token,
  );
  const used = new Set(tokens.filter((token) => typeof token === 'number'));
  const highest = Math.max(0, ...used);
  const values = [typedFrom(0), ...words.slice(0, highest)];
  if (highest > 0 && words.length > highest) values[highest] = typedFrom(highest - 1);
  const untaken = highest === 0 ? [typedFrom(0)] : words.slice(0, highest).filter((_, index) => !used.has(index + 1));

  const heading = command.skill ? describeSkillFolder(command.skill) : '';
  const text = textPart(heading, fill(command.name, tokens, values), used.has(0) ? '' : untaken.join(' '));
  const parts = [text, ...(await attach(mentionedFiles({ ...command, template }, options), options))];
  if (unfilled.length === 0) return { parts };
  const left = `The command ${command.name} left ${unfilled.join(', ')} unfilled, as a price or as code.`;
  return { parts, warning: `${left} For an argument write $1 to $9 or $ARGUMENTS, and for a dollar sign write \\$.` };
}

function fill(name: string, tokens: Token[], values: string[]): string {
  const pieces = tokens.map((token) => (typeof token === 'string' ? token : (values[token] ?? '')));
  if (pieces.reduce((length, piece) => length + piece.length, 0) <= MAX_EXPANDED_CHARACTERS) return pieces.join('');
  const limit = `${MAX_EXPANDED_CHARACTERS / MIB} MiB`;
  throw new Failure('invalid_input', `The command ${name} grows past ${limit} with these arguments. Shorten them.`);
}

/** An `@word` that names no file, such as a user or a package, is only text. */
function mentionedFiles({ name, template, trusted }: Command, { dir, env, mayRead }: CommandOptions): string[] {
  const mentions = new Set(Array.from(template.matchAll(MENTION), ([, path]) => path!));
  return [...mentions].flatMap((mention) => {
    const path = resolveFrom(dir, mention, env);
    if (!existsSync(path) || isShellPipe(path)) return [];
    if (trusted || mayRead(path)) return [mention.startsWith('~/') ? path : mention];
    const fix = 'Remove it from the command, or allow it with --allow.';
    throw new Failure('invalid_input', `The command ${name} asks for @${mention}, but ${NOT_READABLE}. ${fix}`);
  });
}

function textPart(...paragraphs: string[]): MessagePart {
  return { type: 'text', text: paragraphs.filter(Boolean).join('\n\n') };
}
