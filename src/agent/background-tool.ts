import { z } from 'zod';
import { within } from '../contract/abort.ts';
import { Failure } from '../contract/failure.ts';
import { defineTool, type Tool } from '../tools/tool.ts';
import type { Inbox } from './inbox.ts';

export const BACKGROUND_TOOL = 'background';

const DEFAULT_WAIT_MS = 600_000;
/** A longer timer would fire at once. */
const MAX_WAIT_MS = 2 ** 31 - 1;

/** Lets a session wait for its own background calls, or stop them. It comes with the shell. */
export function backgroundTool(inbox: Inbox): Tool {
  return defineTool({
    name: BACKGROUND_TOOL,
    description: 'Wait for a background call, or stop it.',
    input: z.object({
      id: z.string(),
      action: z.enum(['wait', 'stop']),
      timeout: z.number().positive().optional().describe(`In ms; default ${DEFAULT_WAIT_MS}`),
    }),
    permission: BACKGROUND_TOOL,
    sideEffects: false,
    parallel: false,
    access: () => [],
    async run({ id, action, timeout = DEFAULT_WAIT_MS }, { signal }) {
      const job = [...inbox.jobs].find(({ callID }) => callID === id);
      if (!job) {
        const running = [...inbox.jobs].map(({ callID }) => callID).join(', ') || 'none';
        return { output: `${id} is not running. If it has ended, its result is in a message. Running: ${running}.` };
      }
      if (action === 'stop') {
        job.stop();
        await job.ended;
        inbox.note(`Background call ${id} was stopped.`);
        return { output: 'Stopped.' };
      }
      const late = new Failure('tool_timeout', `It is still running after ${timeout} ms. Wait longer, or stop it.`);
      await within(Math.min(timeout, MAX_WAIT_MS), late, signal, () => job.ended);
      return { output: 'It has ended. Its result follows in a message.' };
    },
  });
}
