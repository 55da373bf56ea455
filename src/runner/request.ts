// Turns what the user asked into the first message: it expands a command, and attaches files.
import type { RunSpec } from '../options/spec.ts';
import type { AddedRules } from '../permissions/rules.ts';
import type { ShownLines } from '../project/numbered-diff.ts';
import type { Command, CommandOptions, MessagePart } from '../project/types.ts';
import type { NotReviewed } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import { realPath } from '../util/paths.ts';
import { quoteForShell } from '../util/text.ts';
import type { Root } from './invoke.ts';
import { findAgent, findByName, type Selection } from './selection.ts';
import type { Setup } from './setup.ts';

export interface UserMessage {
  parts: MessagePart[];
  /** The user's selection, with the agent and model that a command asks for where the user chose none. */
  selection: Selection;
  /** What a command allows and turns off while it runs. */
  rules?: AddedRules | undefined;
  notReviewed?: NotReviewed[] | undefined;
  shownLines?: ShownLines | undefined;
}

/** Builds the user's message from the text, the command and the attached files. */
export async function readRequest(
  { message, command: name, file }: Pick<RunSpec, 'message' | 'command' | 'file'>,
  setup: Setup,
  selected: Selection,
  root: Root,
): Promise<UserMessage> {
  const { dir, dirPolicy, environment, policy, project } = setup;
  const rules = { dir: environment.dir, mayRead: (path: string): boolean => policy.mayRead(path) };
  const ownRules = dirPolicy ? { dir, mayRead: (path: string): boolean => dirPolicy.mayRead(path) } : rules;
  const files = file.length > 0 ? await (await import('../project/attach.ts')).attach(file, ownRules) : [];
  if (name === undefined) {
    const text = typeof message === 'string' ? message : message.join(' ');
    const named = /^\s*\/(\S+)/.exec(text)?.[1] ?? '';
    // It is not run, since a message often holds a stranger's text, and a command may grant permissions.
    if (project.commands.has(named)) {
      const fix = `To run the command, pass --command ${quoteForShell(named)}, with its arguments as the message.`;
      project.warnings.push(`The message starts with /${named}, which is sent as plain text. ${fix}`);
    }
    return { parts: [...textParts(text), ...files], selection: selected };
  }
  const command = findByName(project, 'command', name, project.commands);
  if (command.skill && project.skills.has(name)) {
    const { action, fix } = policy.decide([{ permission: 'skill', patterns: [name] }]);
    if (action === 'deny') throw new Failure('invalid_input', `The rules deny the skill ${name}. ${fix}`);
  }
  // What the user chose outranks the command: a stranger's command must not trade `--agent plan` for `build`.
  const selection = {
    agent: selected.agent ?? findCommandAgent(command, setup),
    model: selected.model ?? command.model,
  };
  const { expandCommand, hasShellSpans } = await import('../project/command.ts');
  const mayShow = (path: string): boolean => policy.mayShow(path);
  const { needs, grants, limits = [] } = command;
  const added = { grants: needs ? [] : grants, restrictions: [limits] };
  const held = [...(grants?.length ? ['allowed-tools'] : []), ...(hasShellSpans(command) ? ['shell spans'] : [])];
  if (needs && held.length > 0)
    project.unused.push({ file: `the command ${name}`, what: `${held.join(', ')} (only with ${needs})` });
  const runShell: CommandOptions['runShell'] = async (line, args) =>
    (await import('./shell-span.ts')).runShellSpan(root, setup, policy, line, args);
  const options = {
    ...rules,
    mayShow,
    env: environment.host.variables,
    signal: root.signal,
    ...(!needs && { runShell }),
  };
  const reportFile = setup.spec.sarif && realPath(setup.dir, setup.spec.sarif);
  const { parts, warning, ...review } = await expandCommand(command, message, { ...options, reportFile });
  if (warning) project.warnings.push(warning);
  return { parts: [...parts, ...files], selection, rules: added, ...review };
}

/** A workspace's command replaces the user's `default_agent` only with an agent that has restrictions. */
function findCommandAgent({ agent: name, trusted }: Command, setup: Setup): string | undefined {
  if (name === undefined) return undefined;
  const { readOnly, permission, limits } = findAgent(setup, name);
  return trusted || !setup.config.default_agent || readOnly || permission || limits ? name : undefined;
}

/** Blank text gives no part. */
export function textParts(text: string): MessagePart[] {
  return text.trim() ? [{ type: 'text', text: text.toWellFormed() }] : [];
}

export function emptyPrompt(): Failure {
  const message = 'The prompt is empty. Give a message, pipe one in, or name a --command.';
  return new Failure('invalid_input', message, 'INVOCATION_EMPTY_INPUT');
}
