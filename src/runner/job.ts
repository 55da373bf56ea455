import { unlessAborted } from '../util/abort.ts';
import type { Env } from '../util/env.ts';
import { newID } from '../util/ids.ts';
import { Conversation } from './conversation.ts';
import { type Commit, type Root, withDeadline } from './invoke.ts';
import { limitsOf, type Options, type Request } from '../options/spec.ts';
import { emptyPrompt, readRequest, textParts } from './request.ts';
import { setUp } from './setup.ts';

export interface Job extends Options, Request {
  /** More of the message. It is asked for once all else has been checked, since it may take a while. */
  input?: () => Promise<string>;
  /** Open files that the process has other uses for, which the result must not replace. */
  descriptors?: number[];
  /** Takes the place of the usual set-up, for a front end that holds its callers to less. */
  setUp?: typeof setUp;
}

/** One request from start to end, as the command line, the library and the service run it. */
export function runJob(root: Root, job: Job, env: Env): Promise<Commit | undefined> {
  return withDeadline(root, limitsOf(job, env).timeoutMs, async () => {
    // Each of these may wait on a pipe that the user named.
    const step = <T>(work: () => Promise<T>): Promise<T> => unlessAborted(root.signal, work);
    const setup = await step(() => (job.setUp ?? setUp)(job, env, root.feed.secrets));
    const structured = job.outputSchema !== undefined || job.outputResult !== undefined;
    const output = structured
      ? await step(async () => (await import('./output.ts')).prepareOutput(setup, job))
      : undefined;
    const { parts, choices, notReviewed } = await step(() => readRequest(job, setup, root.signal));
    root.facts.notReviewed = notReviewed;
    if (job.input) {
      root.facts.phase = 'stdin';
      parts.push(...textParts(await job.input()));
      root.facts.phase = 'validation';
    }
    if (parts.length === 0) throw emptyPrompt();
    root.signal.throwIfAborted();

    // A job that fails before it starts must leave no session for `--continue` to pick.
    const conversation = new Conversation({ ...setup, draft: true });
    try {
      conversation.inbox.put({ id: newID('msg'), parts });
      await conversation.answer(root, { ...choices, result: output?.result });
    } catch (error) {
      root.fail(error);
      throw error;
    } finally {
      await conversation.close();
    }
    return output?.commit;
  });
}
