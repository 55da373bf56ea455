import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { Failure } from '../../protocol/failure.ts';
import { withNote } from '../../tools/output.ts';
import { defineTool, type Tool } from '../../tools/tool.ts';
import { withTimeout } from '../../util/abort.ts';
import { listRunningJobs } from './background.ts';
import type { Inbox, RunningJob } from './inbox.ts';

export const BACKGROUND_TOOL = 'background';

const DEFAULT_WAIT_MS = 600_000;
const DEFAULT_UNTIL_MS = 30_000;
/** A longer timer would fire at once. */
const MAX_WAIT_MS = 2 ** 31 - 1;
const POLL_MS = 100;
const ENDED = 'It has ended. Its result follows in a message.';

/** Lets a session read the output of its own background calls, wait for them or stop them. It comes with the shell. */
export function backgroundTool(inbox: Inbox): Tool {
  return defineTool({
    name: BACKGROUND_TOOL,
    description: 'Read the new output of a background call, wait for its end, or stop it.',
    input: z.object({
      id: z.string().optional().describe('Default: the latest that still runs'),
      action: z.enum(['read', 'wait', 'stop']),
      until: z.string().optional().describe('With read: first wait for this text, such as "listening"'),
      timeout: z
        .number()
        .positive()
        .optional()
        .describe(`In ms; default ${DEFAULT_WAIT_MS}, or ${DEFAULT_UNTIL_MS} for until`),
    }),
    permission: BACKGROUND_TOOL,
    sideEffects: false,
    parallel: false,
    access: () => [],
    async run({ id, action, until = '', timeout }, { signal }) {
      const jobs = await listRunningJobs(inbox);
      const job = id ? jobs.find(({ callID }) => callID === id) : jobs.at(-1);
      if (!job) {
        const running = jobs.map(({ callID }) => callID).join(', ') || 'none';
        return {
          output: `${id || 'It'} is not running. If it has ended, its result is in a message. Running: ${running}.`,
        };
      }
      if (action === 'stop') {
        await job.stop();
        inbox.note(`Background call ${job.callID} was stopped.`);
        return { output: 'Stopped.' };
      }
      if (action === 'read' || until)
        return { output: await readOutput(inbox, job, until, timeout ?? DEFAULT_UNTIL_MS, signal) };
      const limit = timeout ?? DEFAULT_WAIT_MS;
      const late = new Failure('tool_timeout', `It is still running after ${limit} ms. Wait longer, or stop it.`);
      await withTimeout(Math.min(limit, MAX_WAIT_MS), late, signal, (limited) => job.wait(limited));
      return { output: ENDED };
    },
  });
}

async function readOutput(
  inbox: Inbox,
  job: RunningJob,
  until: string,
  timeout: number,
  signal: AbortSignal,
): Promise<string> {
  const deadline = performance.now() + timeout;
  for (;;) {
    const isRunning = (await listRunningJobs(inbox)).includes(job);
    // What a finished command left running has no result of its own, so its last output is given here.
    if (!isRunning) return job.isRunning ? withNote((await job.readOutput?.()) ?? '', 'It has ended.') : ENDED;
    const isLate = performance.now() >= deadline;
    const output = await job.readOutput?.(isLate ? '' : until);
    if (output !== undefined || isLate || !until) {
      const missing = until && isLate ? ` "${until}" did not appear in ${timeout} ms.` : '';
      return withNote(output || '[No new output.]', `It is still running.${missing}`);
    }
    await sleep(POLL_MS, undefined, { signal });
  }
}
