// The kinds of foreground work. Each runs inside one root span and fails by throwing, so all are reported alike.
import { Failure } from '../../protocol/failure.ts';
import type { Root } from '../../runner/invoke.ts';
import { readRequest } from '../../runner/request.ts';
import { newID } from '../../util/ids.ts';
import type { CallDescription, CallStatus, Question } from './client.ts';
import { localCommands } from './commands.ts';
import type { Prompt } from './prompts.ts';
import type { SessionContext } from './session-context.ts';
import { toCallStatus } from './tool-calls.ts';

const PLAN_OPTIONS: Question['options'] = [
  { optionId: 'implement_plan', name: 'Implement the plan', kind: 'allow_once' },
  { optionId: 'revise_plan', name: 'Keep planning', kind: 'reject_once' },
];

/** Does the work for one prompt. With no prompt, the agent reads the results of its background calls. */
export async function runForegroundWork(
  session: SessionContext,
  root: Root,
  prompt: Prompt | undefined,
): Promise<void> {
  if (!prompt?.command) return converse(session, root);
  const { name, args } = prompt.command;
  const local = localCommands.find((command) => command.name === name);
  if (!local && name !== 'compact') return runTemplate(session, root, prompt, name, args);

  if ((args && !local?.hint) || prompt.parts.length > 0) {
    throw new Failure('invalid_input', `/${name} cannot use the rest of this message. Send the two apart.`);
  }
  session.queue.insert(prompt);
  // The prompt is answered before the work can end.
  await root.waitForSinks();
  session.channel.say(local ? await local.run(session, args) : await compact(session, root));
}

async function compact({ conversation, promptOptions }: SessionContext, root: Root): Promise<string> {
  const compacted = await conversation.compact(root, promptOptions);
  return compacted ? 'The conversation was summarised.' : 'There is nothing to summarise yet.';
}

async function runTemplate(
  session: SessionContext,
  root: Root,
  prompt: Prompt,
  command: string,
  message: string,
): Promise<void> {
  const { conversation, settings, queue } = session;
  const { parts, selection, rules, notReviewed } = await readRequest(
    { command, message, file: [] },
    conversation.setup,
    conversation.selection,
    root,
  );
  root.facts.notReviewed = notReviewed;
  root.signal.throwIfAborted();
  queue.post(prompt, [...parts, ...prompt.parts]);
  const { commands, agents } = conversation.setup.project;
  const { withDiff, agent = '' } = commands.get(command)!;
  const readOnly = withDiff || agents.get(agent)?.readOnly;
  try {
    const options = { ...session.promptOptions, ...selection, rules, readOnly };
    await conversation.answer(root, { ...options, agent: selection.agent ?? settings.agent.name });
    await conversation.setup.environment.checkProtectedPaths();
    // Not every editor shows warnings. The indent keeps a file's name from being read as Markdown.
    const left = notReviewed?.map(({ path, reason }) => `    ${JSON.stringify(path)} (${reason})`);
    if (left) session.channel.say(`\n\nChanged, but not reviewed:\n\n${left.join('\n')}`);
  } finally {
    // The command's own agent and model were for this message alone.
    settings.store();
  }
}

async function converse(session: SessionContext, root: Root): Promise<void> {
  const planning = session.settings.agent.name === 'plan';
  await answer(session, root);
  if (!planning || !root.facts.text?.trim() || !(await approvePlan(session, root))) return;
  await session.switchMode(session.settings.buildMode);
  session.conversation.inbox.note('The user approved your plan, and you may now make changes. Carry it out.');
  await answer(session, root);
}

async function answer({ conversation, promptOptions, queue }: SessionContext, root: Root): Promise<void> {
  root.signal.throwIfAborted();
  queue.allowJoining();
  await conversation.answer(root, promptOptions);
  queue.recall();
  await conversation.setup.environment.checkProtectedPaths();
}

async function approvePlan({ channel }: SessionContext, root: Root): Promise<boolean> {
  const toolCallId = newID('plan');
  const call: CallDescription = {
    toolCallId,
    kind: 'switch_mode',
    title: 'Implement this plan?',
    rawInput: { plan: root.facts.text },
  };
  const close = (status: CallStatus): void =>
    channel.send({ sessionUpdate: 'progress', progress: { toolCallId, status } });
  channel.send({ sessionUpdate: 'call', call, progress: { toolCallId, status: 'pending' } });
  channel.reportState('requires_action');
  try {
    const chosen = await channel.ask({ call, title: call.title, options: PLAN_OPTIONS }, root.signal);
    const approved = chosen?.kind === 'allow_once';
    close(approved ? 'completed' : 'failed');
    if (approved) channel.reportState('running');
    return approved;
  } catch (error) {
    close(toCallStatus(Failure.from(error).reason));
    throw error;
  }
}
