import { type OptionName, type RunSpec, spellOption } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import { unlessAborted } from '../util/abort.ts';
import { errorMessage } from '../util/errors.ts';
import { newID } from '../util/ids.ts';
import { Conversation } from './conversation.ts';
import { type Commit, type Root, withDeadline } from './invoke.ts';
import type { JobWorkspace } from './job-workspace.ts';
import type { LateMessages } from './late-messages.ts';
import { emptyPrompt, readRequest, textParts } from './request.ts';
import { findAnswerOption } from './session-span.ts';
import { type FrontendOptions, recordSandbox, type Setup, setUp } from './setup.ts';

const NEW_CHECKOUT =
  'You are now in a new checkout, at another path. Your earlier changes are in it only if they have been committed since.';

export interface JobOptions extends FrontendOptions {
  /** More of the message. It is asked for once all else has been checked, since it may take a while. */
  readInput?: (() => Promise<string>) | undefined;
  /** Narrows the set-up, for a front end that holds its callers to less. */
  restrict?: (setup: Setup) => Setup;
}

/** The work of one kind of agent. `workspace.prepare` must come before the agent starts. */
type AgentWork = (setup: Setup, workspace: JobWorkspace | undefined) => Promise<Commit | undefined>;

/** One request from start to end, as the command line, the library and the service run it. */
export function runJob(root: Root, spec: RunSpec, options: JobOptions): Promise<Commit | undefined> {
  return runInWorkspace(root, spec, options, (setup, workspace) => answerRequest(root, setup, workspace, options));
}

/** What a job does around any agent: it sets up before, and delivers the changes afterwards, however the agent ends. */
export function runInWorkspace(
  root: Root,
  spec: RunSpec,
  options: JobOptions,
  work: AgentWork,
): Promise<Commit | undefined> {
  const { restrict = (setup) => setup } = options;
  return withDeadline(root, spec.timeout, async () => {
    checkCombination(spec, (name) => spellOption(root, name));
    const workspace =
      options.checkOut || needsWorkspace(spec)
        ? await (await import('./job-workspace.ts')).JobWorkspace.open(root, spec, options)
        : undefined;
    let setup: Setup | undefined;
    const commit = await withCleanup(root, async () => {
      setup = restrict(await unlessAborted(root.signal, () => setUp(spec, options, root.feed.secrets, workspace)));
      recordSandbox(root, setup);
      workspace?.attach(setup);
      return work(setup, workspace);
    }, [() => setup?.environment.checkProtectedPaths(), () => workspace?.finish(), () => workspace?.close()]);
    if (spec.requireChange && root.facts.changes?.length === 0) {
      throw new Failure('check_failed', `The run changed no file, and ${spellOption(root, 'requireChange')} is set.`);
    }
    return commit;
  });
}

async function answerRequest(
  root: Root,
  setup: Setup,
  workspace: JobWorkspace | undefined,
  { readInput, mailbox }: JobOptions,
): Promise<Commit | undefined> {
  const { spec } = setup;
  // Each of these may wait on a pipe that the user named.
  const step = <T>(work: () => Promise<T>): Promise<T> => unlessAborted(root.signal, work);
  const structured = spec.outputSchema !== undefined || spec.outputResult !== undefined;
  let output = structured
    ? await step(async () => (await import('./structured-output.ts')).prepareOutput(setup))
    : undefined;
  const selected = { agent: spec.agent, model: spec.model };
  const request = await step(() => readRequest(spec, setup, selected, root));
  const { parts, selection, rules, notReviewed } = request;
  root.facts.notReviewed = notReviewed;
  if (spec.sarif ?? spec.failOn) {
    output = await step(async () => (await import('./review-output.ts')).prepareFindings(setup, request));
  }
  workspace?.requirePatch(selection.agent);
  if (readInput) {
    root.facts.phase = 'stdin';
    parts.push(...textParts(await readInput()));
    root.facts.phase = 'validation';
  }
  if (parts.length === 0) throw emptyPrompt();
  root.signal.throwIfAborted();

  // A job that fails before it starts must leave no session for `--continue` to pick.
  const conversation = new Conversation(setup, { draft: true });
  const { inbox, session } = conversation;
  if (workspace?.checkout && session.entries.some(({ type }) => type === 'message')) inbox.note(NEW_CHECKOUT);
  inbox.put({ id: newID('msg'), parts });
  mailbox?.listen((message) =>
    inbox.put({ id: message.id, parts: textParts(message.text), onInserted: () => mailbox.unread.delete(message) }),
  );
  const lateMessages = findLateMessages(setup, workspace);
  const prepare = workspace?.prepare.bind(workspace);
  await withCleanup(
    root,
    () => conversation.answer(root, { ...selection, rules, result: output?.result, prepare, lateMessages }),
    [() => conversation.hooks?.endSession(root), () => conversation.close()],
  );
  return output?.commit;
}

/** What an engine needs to answer the messages that reach this job, if any can. */
export function findLateMessages({ mailbox }: Setup, workspace: JobWorkspace | undefined): LateMessages | undefined {
  return mailbox && { mailbox, reopen: () => workspace?.reopen() };
}

/** Does the work, and then each step whatever has failed. The first failure is the run's, and later ones are warnings. */
export async function withCleanup<T>(
  root: Root,
  work: () => Promise<T>,
  steps: (() => Promise<void> | undefined)[],
): Promise<T> {
  const errors: unknown[] = [];
  const note = (error: unknown): undefined => {
    if (errors.push(error) === 1) root.fail(error);
    else root.warn(errorMessage(error));
  };
  const value = await work().catch(note);
  for (const step of steps) await step()?.catch(note);
  if (errors.length > 0) throw errors[0];
  return value as T;
}

function needsWorkspace({ check, setup, patch, checkout, requireChange }: RunSpec): boolean {
  return check.length + setup.length > 0 || (patch ?? checkout) !== undefined || requireChange;
}

/** Throws `invalid_input` for options that cannot go together, and names them as `spell` does. */
export function checkCombination(spec: RunSpec, spell: (name: OptionName) => string): void {
  if (!spec.checkFirst) return;
  const refuse = (problem: string): Failure => new Failure('invalid_input', `${spell('checkFirst')} ${problem}.`);
  if (spec.check.length === 0) throw refuse(`needs ${spell('check')}`);
  const other = findAnswerOption(spec);
  if (other) throw refuse(`may end the run with no answer, so it cannot go with ${spell(other)}`);
}
