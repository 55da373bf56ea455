// Calls that the agent does not wait for. Their results reach it through its inbox.
import { setTimeout as sleep } from 'node:timers/promises';
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { reasons } from '../../protocol/reasons.ts';
import type { Session } from '../../session/session.ts';
import type { Tool, ToolResult } from '../../tools/tool.ts';
import { createDeferred } from '../../util/deferred.ts';
import { orUndefined } from '../../util/errors.ts';
import { isObject } from '../../util/json.ts';
import { type Detach, sessionFacts, type AgentContext } from './context.ts';
import type { Inbox, BackgroundJob, RunningJob } from './inbox.ts';
import type { ToolCall } from './transcript.ts';

const LEFTOVER_POLL_MS = 100;
const RESULT = /^Background call \S+ (ended|failed):/;

/** The job that a call asks for, if it asks to run in the background. */
export function findBackgroundJob({ id, input }: ToolCall, tool: Tool | undefined): BackgroundJob | undefined {
  if (!isObject(input)) return undefined;
  const mode = tool?.background?.(input);
  return mode && { callID: id, summary: summarize(input, tool!), awaited: mode.awaited };
}

function summarize(input: ToolCall['input'], { subject = '' }: Tool): string {
  return String((input as Record<string, unknown>)[subject]);
}

/** Treats whatever a finished command may have left running as background work, until it is found to have ended. */
export function watchLeftover(
  inbox: Inbox,
  { id, input }: ToolCall,
  tool: Tool,
  leftover: NonNullable<ToolResult['leftover']>,
  isDetached: boolean,
): void {
  const job: RunningJob = {
    ...leftover,
    callID: id,
    summary: summarize(input, tool),
    awaited: false,
    isDetached,
    async wait(signal) {
      while (await leftover.isRunning()) await sleep(LEFTOVER_POLL_MS, undefined, { signal });
      inbox.note(`What call ${id} left running has ended. Its exit code is not known, so read what it wrote.`);
    },
  };
  inbox.jobs.add(job);
}

/** Forgets the leftovers that have ended, and returns the jobs that remain. */
export async function listRunningJobs({ jobs }: Inbox): Promise<RunningJob[]> {
  await Promise.all([...jobs].map(async (job) => (await job.isRunning?.()) === false && jobs.delete(job)));
  return [...jobs];
}

/** The result that the model gets at once for a call that goes into the background. */
export function describeStart({ callID, awaited }: BackgroundJob, outlivesTurn: boolean): string {
  const how =
    awaited || outlivesTurn
      ? 'To wait for it, end your turn.'
      : 'It has no timeout, so it is taken for a server: it is stopped when you are done, unless you wait for it with the background tool.';
  return `Started in the background as ${callID}. Its result will come in a message when it ends. ${how}`;
}

/** Tells the model how a job ended, unless the job was only stopped along with the work around it. */
export async function reportWhenEnded(
  inbox: Inbox,
  { callID }: BackgroundJob,
  ended: Promise<Outcome<ToolResult> | undefined>,
): Promise<void> {
  const outcome = await ended;
  for (const job of inbox.jobs) if (job.callID === callID && !job.isRunning) inbox.jobs.delete(job);
  if (!outcome || reasons[outcome.reason].stop === 'cancelled') return;
  const result = outcome.reason === 'completed' ? `ended:\n${outcome.value.output}` : `failed:\n${outcome.message}`;
  inbox.note(`Background call ${callID} ${result}`.toWellFormed(), outcome.reason === 'completed');
}

/** Starts a call in a span of another invocation, which ends when the call does. */
export function startDetached(
  detach: Detach,
  context: AgentContext,
  job: BackgroundJob,
  facts: ToolFacts,
  work: (span: Scope<ToolFacts>) => Promise<ToolResult>,
): void {
  const started = createDeferred<Scope>();
  const stop = async (): Promise<void> => {
    (await Promise.race([started.promise, reported]))?.abort(new Failure('cancelled', 'The model stopped it.'));
    await reported;
  };
  context.inbox.jobs.add({ ...job, awaited: false, isDetached: true, stop, wait: () => reported });
  const outcome = detach<Outcome<ToolResult>>(facts.callID, async (root) => {
    started.resolve(root);
    const ended = await root.child(sessionFacts(context), (session) =>
      session.child({ ...facts, background: true }, work),
    );
    if (ended.reason === 'completed') return ended.value;
    // The model must hear of this too, or it would wait for a result that never comes.
    root.fail(ended);
    return ended;
  });
  const reported = reportWhenEnded(context.inbox, job, outcome);
}

/** Called when the model has given its answer. Resolves to whether there is now more for it to read. */
export async function awaitBackground(scope: Scope, inbox: Inbox): Promise<boolean> {
  const awaited = [...inbox.jobs].filter((job) => job.awaited).map((job) => job.callID);
  if (inbox.messages.length === 0 && awaited.length > 0) {
    scope.warn(`Waiting for background work: ${awaited.join(', ')}.`);
    await inbox.arrival(scope.signal);
  }
  return inbox.messages.length > 0;
}

/** Tells the model, once for each job, that its answer would stop work that still runs. It returns whether it did. */
export async function remindOfBackground(inbox: Inbox): Promise<boolean> {
  const jobs = (await listRunningJobs(inbox)).filter((job) => !job.awaited && !job.reminded && !job.isDetached);
  if (jobs.length === 0) return false;
  for (const job of jobs) job.reminded = true;
  const list = jobs.map(({ callID, summary }) => `- ${callID}: ${summary}`).join('\n');
  inbox.note(
    `This is still running in the background:\n${list}\nUse the background tool to wait for it or stop it. If you do not need it, as with a server, give your whole answer again, and it will be stopped.`,
  );
  return true;
}

/** The calls that went into the background, each with the note that tells how it ended, if there is one yet. */
export function findBackgroundResults({ entries }: Session, { messages }: Inbox): Map<string, string | undefined> {
  const jobs = new Map<string, string | undefined>();
  const stored = entries.map((entry) => (entry.type === 'message' ? entry.message.content[0] : undefined));
  for (const part of [...stored, ...messages.map(({ parts }) => parts[0])]) {
    if (part?.type === 'text') {
      const id = /^Background call (\S+)/.exec(part.text)?.[1] ?? '';
      if (jobs.has(id)) jobs.set(id, jobs.get(id) ?? part.text);
    }
    if (part?.type !== 'tool-result' || part.output.type !== 'text') continue;
    const { toolCallId: id, output } = part;
    if (output.value.startsWith(`Started in the background as ${id}.`)) jobs.set(id, undefined);
  }
  return jobs;
}

/** The job's output, if its note reports a success. */
export function parseBackgroundOutput(note: string | undefined): string | undefined {
  return /^Background call \S+ ended:\n(.*)/s.exec(note ?? '')?.[1];
}

/** Tells the model of jobs that ended with an earlier run, or it would wait for their results and give no answer. */
export function noteLostJobs(session: Session, inbox: Inbox): void {
  for (const [id, note] of findBackgroundResults(session, inbox)) {
    if (!note) inbox.note(`Background call ${id} ended with the run that started it, outcome unknown.`);
  }
}

/** Stores the results that the model has yet to read. If one cannot be stored, the next run reports it as unknown. */
export function storeBackgroundResults(session: Session, { messages }: Inbox): void {
  for (const { id, parts, synthetic } of messages.splice(0)) {
    if (!synthetic || parts[0]?.type !== 'text' || !RESULT.test(parts[0].text)) continue;
    orUndefined(() => session.append({ type: 'message', id, message: { role: 'user', content: parts }, synthetic }));
  }
}
