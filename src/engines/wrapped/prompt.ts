// Finds the task among a wrapped program's arguments.
import type { RequestMessage } from './wires/wire.ts';

/**
 * The longest argument that the program passed on to the model in a user's message. The message itself will not do,
 * since agents put pages of their own text around the task. One word, such as `exec`, counts only as a whole line.
 */
export function findPrompt(args: readonly string[], messages: readonly RequestMessage[]): string | undefined {
  const said = messages.flatMap(({ role, text }) => (role === 'user' ? text : [])).join('\n');
  const isSaid = (arg: string): boolean => (/\s/.test(arg) ? said.includes(arg) : `\n${said}\n`.includes(`\n${arg}\n`));
  return args
    .map((arg) => arg.replace(/^--[\w-]+=/, '').trim())
    .filter((arg) => arg !== '' && isSaid(arg))
    .toSorted((a, b) => b.length - a.length)[0];
}
