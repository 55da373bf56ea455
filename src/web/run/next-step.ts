import type { Reason } from '../../protocol/reasons.ts';
import type { TraceSummary } from '../../trace/summary.ts';

const RETRY = 'Run it again later.';
const FALLBACK = 'A `--fallback-model` can take over when this happens.';
const FALLBACK_REASONS = new Set<Reason>(['quota', 'rate_limit', 'provider_unavailable', 'stream_incomplete']);
const TENANT_BUDGET = "Wait for the tenant's next period, or ask the operator to raise its budget.";
const NOT_FOUND = 'The shell did not find a command. Correct the check, or install what it needs with `--setup`.';
const NOT_FOUND_EXIT = 127;
const SERVER_LIMITS = "A request cannot go above the server's or the tenant's own limit.";
const LIMIT_REASONS = new Set<Reason>(['turn_limit', 'budget_limit', 'deadline', 'idle_timeout']);

/** In Markdown. A run's own message names the particular cause, so these say only where to look or what to change. */
const NEXT_STEPS: Partial<Record<Reason, string>> = {
  model_error: 'Run it again. If it fails the same way, try another model.',
  content_filter: 'Reword the prompt, or leave out the content that was blocked.',
  unknown_finish: "If this finish reason is normal for the server, add it to the provider's `normal_finish` setting.",
  request_rejected: "Check the model's name, the provider's address and the options that the message names.",
  auth: 'Set a valid key for the provider, and run it again.',
  quota: 'Add credit or wait for the quota to renew.',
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

/** `--check-rounds` becomes `checkRounds`. */
function nameRequestFields(step: string): string {
  return step.replace(/`--([a-z-]+)`/g, (_, flag: string) => {
    return `the request's \`${flag.replace(/-(.)/g, (_dash, letter: string) => letter.toUpperCase())}\``;
  });
}

/** Names only what the person who started this run can set. */
function chooseStep(reason: Reason, { root, path }: TraceSummary): string {
  if (root?.run?.attributes['truerun.error.code'] === 'TENANT_BUDGET_SPENT') return TENANT_BUDGET;
  const isNotFound = reason === 'check_failed' && path.at(-1)?.exitCode === NOT_FOUND_EXIT;
  const step = isNotFound ? NOT_FOUND : (NEXT_STEPS[reason] ?? 'Run it again if the work is still needed.');
  if (root?.name === 'truerun serve')
    return nameRequestFields(step) + (LIMIT_REASONS.has(reason) ? ` ${SERVER_LIMITS}` : '');
  // A wrapped program chooses its own model.
  return FALLBACK_REASONS.has(reason) && root?.name !== 'truerun wrap' ? `${step} ${FALLBACK}` : step;
}

/** What a reader could do about a run that did not complete. */
export function suggestNextStep(summary: TraceSummary): string | undefined {
  const { state, reason, root } = summary;
  if (state === 'ok' || state === 'open') return undefined;
  if (!reason)
    return 'Do not rely on this page for how the run ended. Get an unchanged copy of the stream, or run it again.';
  const result = root?.run?.result;
  const step = chooseStep(reason, summary);
  const mayRepeat = !result || (result.sideEffects && (result.retryable || state === 'cancelled'));
  return mayRepeat ? `${step} It may already have changed something, which a second run could repeat.` : step;
}
