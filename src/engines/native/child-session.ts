import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { parseEffort } from '../../model/model.ts';
import { Failure } from '../../protocol/failure.ts';
import type { Session } from '../../session/session.ts';
import { truncate } from '../../tools/output.ts';
import type { Task, ToolResult } from '../../tools/tool.ts';
import { newID } from '../../util/ids.ts';
import type { Answer, Engine } from '../engine.ts';
import { noteLostJobs } from './background.ts';
import { sessionFacts, type AgentContext } from './context.ts';
import { Inbox } from './inbox.ts';
import { runLoop } from './loop.ts';
import { offerTools } from './offered-tools.ts';
import { maskForModel } from './transcript.ts';

/** Runs a child session beneath a `task` call. If the child fails, the call fails, and the parent's model decides what to do. */
export async function runChild(span: Scope<ToolFacts>, parent: AgentContext, task: Task): Promise<ToolResult> {
  const { run } = parent;
  const agent = run.project.agents.get(task.subagent_type);
  if (!agent || agent.mode === 'primary') {
    throw new Failure(
      'tool_invalid_input',
      `There is no child agent "${task.subagent_type}". Use one that the tool lists.`,
    );
  }
  if (!task.prompt.trim())
    throw new Failure('tool_invalid_input', 'The prompt is empty. Say what the child should do.');
  run.budget.startChild();
  const [inherited, ...fallbacks] = parent.models;
  const model = agent.model ? await run.resolveModel(agent.model) : inherited;
  const effort = parseEffort(agent.variant) ?? parent.effort;
  const policy = parent.policy.forChild(agent);
  const session = openChildSession(parent, task);
  try {
    const inbox = new Inbox();
    noteLostJobs(session, inbox);
    inbox.put({ id: newID('msg'), parts: [{ type: 'text', text: task.prompt }] });
    const context: AgentContext = {
      run,
      session,
      agent,
      policy,
      models: [model, ...fallbacks],
      effort,
      inbox,
      depth: parent.depth + 1,
    };
    const facts = { ...sessionFacts(context), child: { parentSessionID: parent.session.id, title: task.description } };
    const metadata = (span.facts.metadata = { sessionId: session.id });
    const outcome = await span.child(facts, async (scope) => {
      const tools = offerTools(context);
      const work = (): Promise<Answer> => runLoop(scope, context, tools);
      const followUp: Engine['followUp'] = (_scope, message) => {
        inbox.note(message);
        return work();
      };
      facts.text = (await (run.hooks?.superviseChild(scope, session, { facts, run: work, followUp }) ?? work())).text;
    });
    const footer = `\n\ntask_id: ${session.id}`;
    if (outcome.reason === 'completed')
      return { output: truncate(maskForModel(span, parent, facts.text ?? '')) + footer, metadata };
    if (outcome.reason === 'output_failed') throw outcome;
    throw new Failure('tool_error', `The child failed (${outcome.reason}). ${outcome.message}${footer}`);
  } finally {
    session.close();
  }
}

function openChildSession(
  { run: { store, environment }, session: parent }: AgentContext,
  { task_id: id }: Task,
): Session {
  if (!id) return store.create({ dir: environment.dir, parentID: parent.id });
  try {
    const session = store.open(id);
    if (session.parentID === parent.id) return session;
    session.close();
  } catch {
    // A session that cannot be opened gets the same error as another session's child.
  }
  throw new Failure(
    'tool_invalid_input',
    `No finished child of yours has the task_id "${id}". Leave it out to start one.`,
  );
}
