import type { Reason } from '../../protocol/reasons.ts';
import type { TraceSummary } from '../../trace/summary.ts';

const RETRY = 'Run it again later, or name a `--fallback-model`.';

/** In Markdown. A run's own message names the particular cause, so these say only where to look or what to change. */
const NEXT_STEPS: Partial<Record<Reason, string>> = {
  model_error: 'Run it again. If it fails the same way, try another model.',
  content_filter: 'Reword the prompt, or leave out the content that was blocked.',
  unknown_finish: "If this finish reason is normal for the server, add it to the provider's `normal_finish` setting.",
  request_rejected: "Check the model's name, the provider's address and the options that the message names.",
  auth: 'Set a valid key for the provider, and run it again.',
  quota: 'Add credit or wait for the quota to renew, or name a `--fallback-model`.',
  agent_failed: "Read the program's own output, which is not in the stream, and its last calls in the conversation.",
  setup_failed: 'Fix what did not start, and run it again.',
  output_failed: 'Check that the output can be written, and that its reader stays until the end.',
  internal_error: 'This is a bug in truerun. Report it with the message above.',
  invalid_input: 'Correct the input that the message names, and run it again.',
  result_invalid: "Compare the model's last turns with what the run required, and make the prompt ask for it.",
  check_failed: 'Read what failed and what the agent changed. Then say more in the prompt, or raise `--check-rounds`.',
  gave_up: 'Give the agent what it says that it lacks, such as a permission, or change the task.',
  output_limit: "Ask for a shorter answer, or raise the model's output limit.",
  context_limit: 'Attach less, split the task, or use a model with a larger context window.',
  turn_limit: 'If the last turns were making progress, raise `--max-turns`. Otherwise split the task.',
  budget_limit: 'See where the cost went, and raise `--max-cost` or `--max-total-tokens` if it was well spent.',
  deadline: 'See which spans were slowest, and raise `--timeout` if they need the time.',
  loop_detected: 'Read the repeated calls to see what the model was missing, and put that in the prompt.',
  rate_limit: RETRY,
  provider_unavailable: RETRY,
  stream_incomplete: RETRY,
  idle_timeout: 'Run it again. If the model needs longer to start its answer, raise `--idle-timeout`.',
  preempted: 'Nothing was wrong with the job. Run it again once the server is back.',
  lost: 'Find out what ended the process, such as a memory limit or a CI time limit, and run it again.',
};

export function suggestNextStep({ state, reason, root }: TraceSummary): string | undefined {
  if (state === 'ok' || state === 'open') return undefined;
  if (!reason)
    return 'Do not rely on this page for how the run ended. Get an unchanged copy of the stream, or run it again.';
  const result = root?.run?.result;
  const step = NEXT_STEPS[reason] ?? 'Run it again if the work is still needed.';
  const mayRepeat = !result || (result.sideEffects && (result.retryable || state === 'cancelled'));
  return mayRepeat ? `${step} It may already have changed something, which a second run could repeat.` : step;
}
