// What a provider's own error means, whether it came as an HTTP error or as an event inside HTTP 200.
import { Failure, type FailureReason } from '../protocol/failure.ts';
import { objectIn } from './json.ts';
import type { Model } from './model.ts';
import { waitAskedBy } from './wait.ts';

/** A server that asks for a longer wait has, for a job's purposes, run out of quota. */
const MAX_WAIT_MS = 5 * 60_000;
const MAX_QUOTED = 1000;

export class ProviderFailure extends Failure {
  retryAfterMs: number | undefined;
}

/** The fields that providers and their adapters give an error. */
export interface ProviderError {
  name?: string;
  message?: string;
  code?: unknown;
  type?: unknown;
  status?: unknown;
  details?: unknown;
  metadata?: unknown;
  statusCode?: number;
  responseHeaders?: Record<string, string>;
  responseBody?: string;
  data?: ProviderError;
  error?: ProviderError;
  response?: ProviderError;
  /** Set by our own clients, where the usual advice would not name the fix. */
  advice?: Partial<Record<FailureReason, string>>;
}

/** The status that an event's code stands for. */
const STATUS_OF_CODE: [RegExp, number][] = [
  [/rate_limit|resource_exhausted|throttl|too_many_requests|quota/i, 429],
  [/authentication|unauthenticated|unauthorized|api_key/i, 401],
  [/permission|forbidden/i, 403],
  [/overload|unavailable/i, 503],
  [/timeout|deadline/i, 504],
  [/server_?error|internal|api_error|modelStreamError/i, 500],
  [/invalid|validation|bad_request|not_found|too_large|context_length/i, 400],
];

/** Causes that have no status of their own, so the body has to tell. */
const SIGNS = {
  quota: [
    /insufficient_quota|usage_limit_reached|billing_(hard_limit|not_active)/, // OpenAI
    /billing_error|credit balance is too low|specified (workspace )?API usage limits/, // Anthropic
    /"quotaId": ?"\w*PerDay/, // Gemini, whose limits by the minute are also called quotas
    /Too many tokens per day/, // Bedrock
    /Key limit exceeded|budget_exceeded/, // OpenRouter, with status 403; LiteLLM
    /"quota_exceeded"|exceeded_current_quota|insufficient balance/i, // compatible servers
  ],
  // Overflows whose status says to try again, though no wait would help.
  tooLarge: [
    /Request too large for .* per min/, // OpenAI, with status 429
    /input length exceeds the context length/, // Ollama, with status 400 or 500
  ],
  badKey: [/API_KEY_INVALID/], // Gemini, with status 400
  textOnly: [/image input is not supported|missing data required for image input/], // llama.cpp, Ollama, with status 500
  overflow: [
    /context[_ ](length|window|size|limit)|maximum model length/i, // OpenAI, OpenRouter, vLLM, llama.cpp
    /(prompt|input) is too long/i, // Anthropic, Bedrock
    /exceeds the maximum number of tokens|input token count is \d+ but/, // Gemini, Vertex
    /maximum prompt length|reduce the length of the messages|exceeded model token limit/, // xAI, Groq, Moonshot
  ],
  blocked: [
    /"(content_filter|content_policy_violation)"|violating our usage policy/, // Azure, OpenAI
    /blocked by content filtering policy/, // Anthropic
    /"flagged_input"/, // OpenRouter, with status 403
  ],
};

const ADVICE: Partial<Record<FailureReason, string>> = {
  quota: 'Add credit, wait for the limit to reset, or give a --fallback-model.',
  rate_limit: 'Run it again later, or raise --max-retries.',
  provider_unavailable: 'Run it again later, or give a --fallback-model.',
  context_limit: 'Give it less to read, or use a model with a larger context window.',
  content_filter: 'Change the prompt or the files that it reads.',
  request_rejected: 'Check the model name, its options, the base URL and any proxy.',
  model_error: 'Run it again, or try another model.',
};

/** A word that is safe on a span: a provider's code, never its prose. */
export function safeCode(word: unknown): string | undefined {
  const text = typeof word === 'string' || typeof word === 'number' ? String(word) : '';
  return /^[\w.-]{1,64}$/.test(text) ? text : undefined;
}

/** `httpStatus` is absent for an event. */
export function refusalOf(error: ProviderError, httpStatus: number | undefined, model: Model): ProviderFailure {
  // Adapters make up a status for an event that has none, so the event itself is read.
  const event = error.data ?? objectIn<ProviderError>(error.responseBody ?? '') ?? error;
  const { code, status: word, type, details, metadata } = event.response?.error ?? event.error ?? event;
  const codes = [code, word, type, error.code, error.type].flatMap((candidate) => safeCode(candidate) ?? []);
  const status = httpStatus ?? statusOf(codes);
  const body = `${error.message} ${(httpStatus && error.responseBody) || JSON.stringify([codes, details, metadata])}`;
  const retryAfterMs = waitAskedBy(error.responseHeaders ?? {}, body);
  const reason = reasonOf(status, body, retryAfterMs);

  const what = httpStatus ? `answered HTTP ${httpStatus}` : `sent an error${codes[0] ? ` (${codes[0]})` : ''}`;
  const wait = reason === 'quota' && retryAfterMs ? ` It asks to wait ${Math.round(retryAfterMs / 1000)}s.` : '';
  const credential = model.usesIdentity ? "the cloud identity's access to this model" : (model.keySource ?? 'the key');
  const advice = reason === 'auth' ? `Check ${credential}.` : (error.advice?.[reason] ?? ADVICE[reason]);
  // Where the adapter found no message in an HTTP error, the whole body is the best account.
  const said = (httpStatus && !error.data && error.responseBody?.trim()) || error.message || 'no reason was given';
  const message = `${model.name} ${what}: ${shortened(String(said).trim())}.${wait} ${advice}`;
  return Object.assign(new ProviderFailure(reason, message, safeCode(status) ?? codes[0]), { retryAfterMs });
}

function statusOf(codes: string[]): number | undefined {
  const meant = codes.flatMap((code) => STATUS_OF_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? []);
  return [...codes.map(Number), ...meant].find((status) => status >= 400 && status < 600);
}

function reasonOf(status: number | undefined, body: string, waitMs: number | undefined): FailureReason {
  const shows = (sign: keyof typeof SIGNS): boolean => SIGNS[sign].some((pattern) => pattern.test(body));
  const temporary = status !== undefined && (status >= 500 || [408, 409, 429].includes(status));
  if (status === 402 || shows('quota') || (temporary && (waitMs ?? 0) > MAX_WAIT_MS)) return 'quota';
  if (shows('textOnly')) return 'request_rejected';
  if (shows('tooLarge')) return 'context_limit';
  if (temporary) return status === 429 ? 'rate_limit' : 'provider_unavailable';
  if (shows('blocked')) return 'content_filter';
  if (status === 401 || status === 403 || shows('badKey')) return 'auth';
  if (status === 413 || shows('overflow')) return 'context_limit';
  return status === undefined ? 'model_error' : 'request_rejected';
}

function shortened(said: string): string {
  if (said.length <= MAX_QUOTED) return said.replace(/\.$/, '');
  // Half of a key would not be masked, so the cut never falls inside a word.
  return `${said.slice(0, MAX_QUOTED).replace(/[\w+/=-]*$/, '')}…`;
}
