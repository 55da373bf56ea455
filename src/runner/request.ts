import type { NotReviewed } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import { withoutKeys } from '../environment/credentials.ts';
import type { Command, MessagePart, Project } from '../project/types.ts';
import type { Choices } from './conversation.ts';
import type { Request } from '../options/spec.ts';
import { findByName, type Setup } from './setup.ts';

/** The user's message, with its command expanded and its files attached, and the agent and model that the command asks for. */
export async function readRequest(
  { message = '', command: name, file = [] }: Request,
  setup: Setup,
  signal: AbortSignal,
): Promise<{ parts: MessagePart[]; choices: Choices; notReviewed?: NotReviewed[] | undefined }> {
  const { dir, policy, workspace, options, config } = setup;
  refuseSkipped(workspace, 'agent', options.agent ?? config.default_agent);
  refuseSkipped(workspace, 'command', name);
  const rules = { dir, mayRead: (path: string): boolean => policy.mayRead(path) };
  const files = file.length > 0 ? await (await import('../project/attach.ts')).attach(file, rules) : [];
  if (name === undefined) {
    const text = typeof message === 'string' ? message : message.join(' ');
    return { parts: [...textParts(text), ...files], choices: {} };
  }
  const command = findByName('command', name, workspace.commands);
  // What the user chose outranks the command: a stranger's command must not trade `--agent plan` for `build`.
  const choices = { agent: options.agent ?? findCommandAgent(command, setup), model: options.model ?? command.model };
  const { expandCommand } = await import('../project/command.ts');
  const env = withoutKeys(setup.env, setup.secrets);
  const mayShow = (path: string): boolean => policy.mayShow(path);
  const { parts, notReviewed, warning } = await expandCommand(command, message, { ...rules, mayShow, env, signal });
  if (warning) workspace.warnings.push(warning);
  return { parts: [...parts, ...files], choices, notReviewed };
}

/** A workspace's command replaces the user's `default_agent` only with an agent that has restrictions. */
function findCommandAgent({ agent: name, trusted }: Command, { workspace, config }: Setup): string | undefined {
  if (name === undefined) return undefined;
  refuseSkipped(workspace, 'agent', name);
  const { readOnly, permission } = findByName('agent', name, workspace.agents);
  return trusted || !config.default_agent || readOnly || permission ? name : undefined;
}

/** Gives the real cause when a run asks for an agent or a command whose file was skipped. */
export function refuseSkipped(workspace: Project, kind: 'agent' | 'command', name: string | undefined): void {
  if (name === undefined || workspace[`${kind}s`].has(name)) return;
  const problem = workspace.skipped[kind].get(name);
  if (problem) throw new Failure('invalid_input', problem);
}

export function textParts(text: string): MessagePart[] {
  return text.trim() ? [{ type: 'text', text: text.toWellFormed() }] : [];
}

export function emptyPrompt(): Failure {
  const message = 'The prompt is empty. Give a message, pipe one in, or name a --command.';
  return new Failure('invalid_input', message, 'INVOCATION_EMPTY_INPUT');
}
