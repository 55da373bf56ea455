import { Failure } from '../contract/failure.ts';
import { childEnv } from '../permissions/env.ts';
import type { Part } from '../workspace/types.ts';
import type { Choices } from './conversation.ts';
import type { Request } from './options.ts';
import { named, type Setup } from './setup.ts';

/** The user's message, with its command expanded and its files attached, and the agent and model that the command asks for. */
export async function readRequest(
  { message = '', command: name, file = [] }: Request,
  setup: Setup,
  signal: AbortSignal,
): Promise<{ parts: Part[]; choices: Choices }> {
  const { dir, policy, workspace, options } = setup;
  const rules = { dir, mayRead: (path: string): boolean => policy.mayShow(path) };
  const files = file.length > 0 ? await (await import('../workspace/attach.ts')).attach(file, rules) : [];
  if (name === undefined) {
    const text = typeof message === 'string' ? message : message.join(' ');
    return { parts: [...textParts(text), ...files], choices: {} };
  }
  const command = named('command', name, workspace.commands);
  const { expandCommand } = await import('../workspace/command.ts');
  const parts = await expandCommand(command, message, { ...rules, env: childEnv(setup.env, setup.secrets), signal });
  // What the user chose outranks the command: a stranger's command must not trade `--agent plan` for `build`.
  const agent = options.agent ?? (command.trusted || !setup.config.default_agent ? command.agent : undefined);
  return { parts: [...parts, ...files], choices: { agent, model: options.model ?? command.model } };
}

export function textParts(text: string): Part[] {
  return text.trim() ? [{ type: 'text', text: text.toWellFormed() }] : [];
}

export function emptyPrompt(): Failure {
  const message = 'The prompt is empty. Give a message, pipe one in, or name a --command.';
  return new Failure('invalid_input', message, 'INVOCATION_EMPTY_INPUT');
}
