// Runs one tool call in a span of its own, after checking its arguments and getting permission.
import { resolve } from 'node:path';
import type { ToolFacts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Access } from '../../permissions/access.ts';
import type { Decision } from '../../permissions/decision.ts';
import { Failure, type Outcome } from '../../protocol/failure.ts';
import { findViews } from '../../session/session.ts';
import type { Tool, ToolContext, ToolResult } from '../../tools/tool.ts';
import { unlessAborted } from '../../util/abort.ts';
import { errorMessage } from '../../util/errors.ts';
import { realPath, shownPath } from '../../util/paths.ts';
import { pathChanged } from '../../util/real-files.ts';
import type { ToolVerdict } from '../hooks.ts';
import { withAdvice } from './allowed.ts';
import { describeStart, findBackgroundJob, reportWhenEnded, startDetached, watchLeftover } from './background.ts';
import { runChild } from './child-session.ts';
import type { AgentContext, RunContext } from './context.ts';
import type { OfferedTools } from './offered-tools.ts';
import { noteInstructions } from './project-notes.ts';
import { applyVerdict, askHooks, reportToHooks } from './tool-hooks.ts';
import { maskForModel, type ToolCall } from './transcript.ts';

/** These say that the run itself cannot go on, so they are not left to the model to handle. */
const FATAL_REASONS = new Set<Failure['reason']>(['lost', 'output_failed', 'setup_failed']);
const MAX_QUOTED_ARGUMENTS = 200;
const REFUSALS = { reject: 'The user refused this call.', expired: 'Nobody approved this call in time.' };

/** A call's parsed arguments, and what it was permitted. */
interface CheckedCall {
  input: unknown;
  access: Access[];
}

/** Resolves when the call ends, or when it has gone into the background. Given a `refusal`, the call fails with it. */
export function runToolCall(
  scope: Scope,
  context: AgentContext,
  tools: OfferedTools,
  call: ToolCall,
  refusal?: Failure,
): Promise<Outcome<ToolResult>> {
  const { inbox } = context;
  const job = findBackgroundJob(call, tools.all.get(call.name));
  const detach = context.depth === 0 ? context.run.detach : undefined;
  const facts: ToolFacts = {
    kind: 'tool',
    tool: call.name,
    callID: call.id,
    input: call.input,
    known: tools.all.has(call.name),
    background: !!job && !detach,
  };
  return new Promise((answer) => {
    const ended: Promise<Outcome<ToolResult>> = scope.child(facts, async (span) => {
      span.capture('arguments', () => call.input);
      if (refusal) throw refusal;
      const tool = findTool(tools, call);
      const checked = await checkCall(span, context, tools, tool, call);
      const work = (own: Scope<ToolFacts>): Promise<ToolResult> => execute(own, context, tool, checked);
      if (job && detach) {
        startDetached(detach, context, job, facts, work);
        span.root.facts.sideEffects ||= tool.sideEffects;
        facts.metadata = { background: true };
        return { output: (facts.output = describeStart(job, true)) };
      }
      if (job) {
        const reported = reportWhenEnded(inbox, job, ended);
        const stop = (): Promise<void> => {
          span.abort(new Failure('abandoned', 'The model stopped it.'));
          return reported;
        };
        inbox.jobs.add({ ...job, stop, wait: () => reported });
        answer({ reason: 'completed', value: { output: describeStart(job, false) } });
      }
      const result = await work(span);
      if (result.leftover) watchLeftover(inbox, call, tool, result.leftover, !!detach);
      return result;
    });
    void ended.then(answer);
  });
}

function findTool({ all, offered }: OfferedTools, call: ToolCall): Tool {
  const tool = all.get(call.name);
  if (tool) return tool;
  const names = offered.map(({ name }) => name).join(', ') || 'none';
  throw new Failure('tool_invalid_input', `There is no tool "${call.name}". The tools are: ${names}.`);
}

/** Checks a call's arguments and its permissions. A call that may not run throws. */
async function checkCall(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tools: OfferedTools,
  tool: Tool,
  call: ToolCall,
): Promise<CheckedCall> {
  const { run, policy } = context;
  let input: unknown;
  let access: Access[] = [];
  let decision: Decision;
  let verdict: ToolVerdict | undefined;
  try {
    const whyOff = tools.unlisted.get(tool.name);
    if (whyOff) throw new Failure('tool_denied', `${tool.name} is off. ${whyOff}`);
    if (typeof call.input === 'string') {
      const start = maskForModel(span, context, call.input).slice(0, MAX_QUOTED_ARGUMENTS);
      throw new Failure('tool_invalid_input', `The arguments were not a JSON object: ${start}`);
    }
    input = await tool.parse(call.input);
    verdict = await askHooks(span, context, tool);
    if (verdict?.input) input = await tool.parse(verdict.input);
    const rules = run.turnedReadOnly() ? policy.forChild({ trusted: true, readOnly: true }) : policy;
    access = await tool.access(input, run.environment.dir, run.environment.isSandboxed);
    decision = withAdvice(rules.decide(access.filter((each) => !readsSavedOutput(run, each))), context, tools);
    if (tool.permission === 'edit' && decision.action !== 'deny') decision = findProtected(run, access) ?? decision;
  } catch (error) {
    const failure = toToolFailure(error);
    if (failure.reason !== 'tool_denied') throw failure;
    // A call that no rule can decide, such as a shell line that does not parse, is refused like any other.
    decision = { action: 'deny', permission: tool.permission, patterns: ['*'], fix: failure.message };
  }
  await authorize(span, context, applyVerdict(decision, verdict, run.ask !== undefined), access);
  return { input, access };
}

/** The model may always look at the rest of an output whose ends it was shown. */
function readsSavedOutput({ environment }: RunContext, { permission, patterns }: Access): boolean {
  return ['read', 'grep'].includes(permission) && patterns.every((path) => environment.savedOutputs.has(path));
}

/** The refusal for an edit of a file that the checks protect. */
function findProtected({ environment, refuseEdit }: RunContext, access: Access[]): Decision | undefined {
  for (const path of access.flatMap(({ permission, patterns }) => (permission === 'edit' ? patterns : []))) {
    const fix = refuseEdit?.(resolve(environment.dir, path));
    if (fix) return { action: 'deny', permission: 'edit', patterns: [shownPath(environment.dir, path)], fix };
  }
  return undefined;
}

/** Acts on the policy's decision, asking if there is someone to ask. A refusal is counted, and throws. */
async function authorize(
  span: Scope<ToolFacts>,
  context: AgentContext,
  decision: Decision,
  access: Access[],
): Promise<void> {
  const { signal, facts } = span;
  const { action, permission, patterns, fix } = decision;
  const about = { callID: facts.callID, tool: facts.tool, permission, patterns, input: facts.input };
  const { ask } = context.run;
  const answer =
    action === 'ask' &&
    ask &&
    mayAsk(context, access) &&
    (await unlessAborted(signal, () => ask({ ...about, sessionID: context.session.id, signal })));
  if (answer === 'always') context.policy.grant(decision);
  if (action === 'allow' || answer === 'once' || answer === 'always') {
    span.emit({ type: 'permission_granted', ...about });
    return;
  }
  span.root.facts.denials++;
  span.emit({ type: 'permission_rejected', ...about });
  throw new Failure('tool_denied', (answer && REFUSALS[answer]) || fix);
}

function mayAsk({ run, policy }: AgentContext, access: Access[]): boolean {
  return !run.neverAsk || policy.forChild({ trusted: true, deny: run.neverAsk }).decide(access).action !== 'deny';
}

/** Runs a call that has been allowed. */
async function execute(
  span: Scope<ToolFacts>,
  context: AgentContext,
  tool: Tool,
  { input, access }: CheckedCall,
): Promise<ToolResult> {
  // A run whose stream can no longer be written, as when it was sealed as lost, must change nothing more.
  if (tool.sideEffects) await span.waitForSinks();
  span.signal.throwIfAborted();
  if (tool.sideEffects) span.root.facts.sideEffects = true;
  span.feed.secrets.hasMasked ||= context.session.hasMasked;
  try {
    const given = await tool.run(input, createToolContext(span, context, access));
    const result = { ...given, output: maskForModel(span, context, given.output) };
    span.signal.throwIfAborted();
    span.facts.output = result.output;
    span.facts.metadata = result.metadata;
    span.capture('result', () => result.output);
    await noteInstructions(span, context, access);
    await reportToHooks(span, context, tool, result);
    return result;
  } catch (error) {
    const { reason, message, code } = toToolFailure(error);
    const failure = new Failure(reason, maskForModel(span, context, message), code);
    const needsLogin = reason === 'auth' && tool.server !== undefined;
    if (FATAL_REASONS.has(reason) || needsLogin) span.root.abort(failure);
    throw failure;
  } finally {
    span.facts.mcp = tool.describeLink?.();
  }
}

function toToolFailure(error: unknown): Failure {
  return error instanceof Failure ? error : new Failure('tool_error', errorMessage(error));
}

function createToolContext(span: Scope<ToolFacts>, context: AgentContext, judged: Access[]): ToolContext {
  const { environment, project, editJournal } = context.run;
  const { policy, session } = context;
  return {
    callID: span.facts.callID,
    dir: environment.dir,
    environment: environment.withPolicy(policy),
    project,
    editJournal,
    traceContext: span.traceContext,
    child: (facts, work) => span.child(facts, work),
    signal: span.signal,
    secrets: span.feed.secrets,
    resolvePath(path, locate = realPath) {
      const real = locate(environment.dir, path);
      if (judged.some(({ patterns }) => patterns.includes(shownPath(environment.dir, real)))) return real;
      throw pathChanged(path);
    },
    mayShow: (path, searched) => environment.savedOutputs.has(path) || policy.mayShow(path, searched),
    authorize: (access) => authorize(span, context, policy.decide(access), access),
    fileViews: (path) => findViews(session.entries, path),
    emit: (event) => span.emit(event),
    shareOutput(readOutput) {
      for (const job of context.inbox.jobs) if (job.callID === span.facts.callID) job.readOutput = readOutput;
    },
    delegate: (task) => runChild(span, context, task),
  };
}
