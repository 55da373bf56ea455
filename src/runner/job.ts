import type { RunSpec } from '../options/spec.ts';
import { unlessAborted } from '../util/abort.ts';
import { errorMessage } from '../util/errors.ts';
import { newID } from '../util/ids.ts';
import { Conversation } from './conversation.ts';
import { type Commit, type Root, withDeadline } from './invoke.ts';
import { emptyPrompt, readRequest, textParts } from './request.ts';
import { type FrontendOptions, recordSandbox, type Setup, setUp } from './setup.ts';

export interface JobOptions extends FrontendOptions {
  /** More of the message. It is asked for once all else has been checked, since it may take a while. */
  readInput?: (() => Promise<string>) | undefined;
  /** Narrows the set-up, for a front end that holds its callers to less. */
  restrict?: (setup: Setup) => Setup;
}

/** One request from start to end, as the command line, the library and the service run it. */
export function runJob(root: Root, spec: RunSpec, options: JobOptions): Promise<Commit | undefined> {
  const { readInput, restrict = (setup) => setup } = options;
  return withDeadline(root, spec.timeout, async () => {
    // Each of these may wait on a pipe that the user named.
    const step = <T>(work: () => Promise<T>): Promise<T> => unlessAborted(root.signal, work);
    const setup = restrict(await step(() => setUp(spec, options, root.feed.secrets)));
    recordSandbox(root, setup);
    const structured = spec.outputSchema !== undefined || spec.outputResult !== undefined;
    let output = structured
      ? await step(async () => (await import('./structured-output.ts')).prepareOutput(setup))
      : undefined;
    const selected = { agent: spec.agent, model: spec.model };
    const request = await step(() => readRequest(spec, setup, selected, root.signal));
    const { parts, selection, notReviewed } = request;
    root.facts.notReviewed = notReviewed;
    if (spec.sarif ?? spec.failOn) {
      output = await step(async () => (await import('./review-output.ts')).prepareFindings(setup, request));
    }
    if (readInput) {
      root.facts.phase = 'stdin';
      parts.push(...textParts(await readInput()));
      root.facts.phase = 'validation';
    }
    if (parts.length === 0) throw emptyPrompt();
    root.signal.throwIfAborted();

    // A job that fails before it starts must leave no session for `--continue` to pick.
    const conversation = new Conversation(setup, { draft: true });
    try {
      conversation.inbox.put({ id: newID('msg'), parts });
      await conversation.answer(root, { ...selection, result: output?.result });
    } catch (error) {
      root.fail(error);
      await conversation.close();
      // The first failure is the run's reason, but the user must still hear of this one.
      await setup.environment.checkProtectedPaths().catch((failure: unknown) => root.warn(errorMessage(failure)));
      throw error;
    }
    await conversation.close();
    await setup.environment.checkProtectedPaths();
    return output?.commit;
  });
}
