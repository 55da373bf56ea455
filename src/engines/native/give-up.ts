import { Failure } from '../../protocol/failure.ts';
import type { Tool } from '../../tools/tool.ts';
import { isObject } from '../../util/json.ts';
import type { ToolCall } from './transcript.ts';

/** The model's way to say that it failed. No rule or allow list removes it. The loop, not the tool, ends the run. */
export const giveUpTool: Tool = {
  name: 'give_up',
  description: 'End the task as failed, when it cannot be done, or not with what you are allowed.',
  parameters: { type: 'object', properties: { reason: { type: 'string' } }, required: ['reason'] },
  permission: 'give_up',
  sideEffects: false,
  parallel: false,
  parse: (input) => input,
  access: () => [],
  succeeded: () => false,
  run: async () => ({ output: 'The task has ended as failed.', metadata: {} }),
};

/** Throws if the model gave up. Any call to the tool counts, since refusing its arguments could turn a failure into a success. */
export function failIfGivenUp(calls: ToolCall[]): void {
  const input = calls.find(({ name }) => name === giveUpTool.name)?.input;
  if (input === undefined) return;
  const reason = isObject(input) ? (input.reason ?? Object.values(input)[0]) : input;
  throw new Failure(
    'gave_up',
    (typeof reason === 'string' && reason.trim()) || 'The model gave up, and gave no reason.',
  );
}
