export interface ReasonRow {
  /** The exit code when the root span ends this way. Reasons that occur only below the root have none. */
  exit?: number;
  /** `session_error.reason`; `unknown` if absent. */
  session?: 'provider' | 'auth' | 'usage_limit' | 'rate_limit' | 'timeout' | 'interrupted' | 'terminated';
  /** The ACP stop reason; `error` if absent. */
  stop?: 'end_turn' | 'refusal' | 'max_tokens' | 'max_turn_requests' | 'cancelled';
  /** The JSON-RPC code of an ACP error; -32603 if absent. */
  rpc?: number;
  /** Free of content, so it can be a span's status message. */
  meaning: string;
}

const rows = {
  completed: { exit: 0, stop: 'end_turn', meaning: 'the work ended normally' },
  model_error: { exit: 1, session: 'provider', meaning: "the model's turn ended in an error" },
  content_filter: { exit: 1, session: 'provider', stop: 'refusal', meaning: 'the prompt or the output was blocked' },
  unknown_finish: { exit: 1, session: 'provider', meaning: 'the turn ended in a way not known to be normal' },
  request_rejected: { exit: 1, session: 'provider', meaning: 'the request or the certificate was rejected' },
  auth: { exit: 1, session: 'auth', rpc: -32000, meaning: 'the key is missing or was refused' },
  quota: { exit: 1, session: 'usage_limit', rpc: -32003, meaning: 'the credit or plan is used up' },
  agent_failed: { exit: 1, meaning: 'the wrapped program failed, and its model calls show no cause' },
  setup_failed: { exit: 1, meaning: 'something that the run needs did not start' },
  output_failed: { exit: 1, meaning: 'the output could not be delivered or stored' },
  internal_error: { exit: 1, meaning: 'truerun hit a bug of its own' },
  invalid_input: { exit: 2, rpc: -32602, meaning: 'a flag, file, setting or prompt is not usable' },
  result_invalid: { exit: 3, meaning: 'the run did not give the result that was required' },
  check_failed: { exit: 3, meaning: 'a check failed, or a protected file differs' },
  gave_up: { exit: 3, meaning: 'the model said that the task cannot be done' },
  output_limit: { exit: 4, session: 'provider', stop: 'max_tokens', meaning: 'the answer was still cut by length' },
  context_limit: { exit: 4, session: 'provider', meaning: 'the conversation does not fit the model' },
  turn_limit: { exit: 4, stop: 'max_turn_requests', meaning: 'the limit on turns was reached' },
  budget_limit: { exit: 4, meaning: 'the limit on tokens or cost was reached' },
  deadline: { exit: 4, session: 'timeout', meaning: 'the limit on time was reached' },
  loop_detected: { exit: 4, meaning: 'the model kept repeating the same calls' },
  rate_limit: { exit: 75, session: 'rate_limit', meaning: 'the provider is limiting requests' },
  provider_unavailable: { exit: 75, session: 'provider', meaning: 'the provider is down or out of reach' },
  stream_incomplete: { exit: 75, session: 'provider', meaning: "the model's stream ended with no finish" },
  idle_timeout: { exit: 75, session: 'timeout', meaning: 'the model went silent' },
  repo_unavailable: { exit: 75, meaning: "the repository's host is down or out of reach" },
  lost: { exit: 75, rpc: 1001, meaning: 'a process died while the run needed it' },
  preempted: { exit: 75, session: 'terminated', meaning: 'the server or worker shut down under the run' },
  interrupted: { exit: 130, session: 'interrupted', stop: 'cancelled', meaning: 'SIGINT stopped the run' },
  terminated: { exit: 143, session: 'terminated', stop: 'cancelled', meaning: 'SIGTERM or SIGHUP stopped the run' },
  cancelled: { exit: 130, session: 'interrupted', stop: 'cancelled', meaning: 'the caller cancelled the run' },
  tool_error: { meaning: 'the tool failed' },
  tool_denied: { meaning: 'the call was not permitted' },
  tool_timeout: { meaning: 'the tool ran out of time' },
  tool_invalid_input: { meaning: 'the tool or its arguments were not valid' },
  abandoned: { stop: 'cancelled', meaning: 'it was still open when its parent ended' },
} as const satisfies Record<string, ReasonRow>;

export type Reason = keyof typeof rows;

/** Every way that a span can end. */
export const reasons: Readonly<Record<Reason, ReasonRow>> = rows;

/** EX_TEMPFAIL: running it again may work. */
export const TEMPORARY_FAILURE = 75;

/** Zero exactly when the status is OK: an unset status, or a reason that claims success without it, is a failure. */
export function exitCodeFor(status: string, reason: Reason): number {
  return status === 'OK' ? 0 : reasons[reason].exit || 1;
}
