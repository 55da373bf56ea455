// From what an adapter threw or streamed to a reason. An error object holds the whole request, so only named fields
// are ever read from it.
import { Failure, type FailureReason, shortageOf } from '../contract/failure.ts';
import type { Model } from './model.ts';

/** A server that asks for a longer wait has, for a job's purposes, run out of quota. */
const MAX_WAIT_MS = 5 * 60_000;
const MAX_QUOTED = 1000;

export class ProviderFailure extends Failure {
  retryAfterMs: number | undefined;
}

interface Fields {
  name?: string;
  message?: string;
  code?: unknown;
  type?: unknown;
  status?: unknown;
  statusCode?: number;
  responseHeaders?: Record<string, string>;
  responseBody?: string;
  data?: Fields;
  error?: Fields;
  response?: Fields;
  cause?: Fields;
}

/** The status that an error's code stands for when it comes inside HTTP 200. */
const STATUS_OF_CODE: [RegExp, number][] = [
  [/rate_limit|resource_exhausted|throttl|too_many_requests|quota/i, 429],
  [/authentication|unauthenticated|unauthorized|api_key/i, 401],
  [/permission|forbidden/i, 403],
  [/overload|unavailable/i, 503],
  [/timeout|deadline/i, 504],
  [/server_?error|internal|api_error|modelStreamError/i, 500],
  [/invalid|validation|bad_request|not_found|too_large|context_length/i, 400],
];

/** Causes that providers give no status of their own, so the body has to tell. */
const QUOTA =
  /insufficient_quota|usage_limit_reached|billing_(hard_limit|not_active|error)|credit balance is too low|specified (workspace )?API usage limits|"quotaId": ?"\w*PerDay|"quota_exceeded"/i;
const OVERFLOW =
  /context[_ ](length|window|size|limit)|(prompt|input) is too long|exceeds the maximum number of tokens|maximum prompt length/i;
const BLOCKED = /"(content_filter|content_policy_violation)"/;
const BAD_KEY = /API_KEY_INVALID/;

const CERTIFICATE = /CERT|UNABLE_TO_(VERIFY|GET_ISSUER)|ERR_TLS|ERR_SSL|^EPROTO$/;
const NETWORK = /^(E[A-Z_]+|HPE_\w+|UND_ERR_\w+|Z_\w+)$/;
const GARBLED = /^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/;
const UNSUPPORTED = /^AI_(UnsupportedFunctionality|InvalidArgument|InvalidPrompt)Error$/;
const NO_IDENTITY = /credential|invalid_grant/i;

const ADVICE: Partial<Record<FailureReason, string>> = {
  quota: 'Add credit, wait for the limit to reset, or give a --fallback-model.',
  rate_limit: 'Run it again later, or raise --max-retries.',
  provider_unavailable: 'Run it again later, or give a --fallback-model.',
  context_limit: 'Give it less to read, or use a model with a larger context window.',
  content_filter: 'Change the prompt or the files that it reads.',
  request_rejected: 'Check the model name, its options and the base URL.',
  model_error: 'Run it again, or try another model.',
};

/** A word that is safe on a span: a provider's code, never its prose. */
export function token(word: unknown): string | undefined {
  return (typeof word === 'string' || typeof word === 'number') && /^[\w.-]{1,64}$/.test(String(word))
    ? String(word)
    : undefined;
}

export function incomplete(model: Model, how: string, code?: string): Failure {
  const advice = 'Run it again; if it keeps happening, check the base URL and any proxy.';
  return new Failure('stream_incomplete', `The stream from ${model.name} ${how}. ${advice}`, code);
}

export function failureOf(thrown: unknown, httpStatus: number | undefined, model: Model): Failure {
  const error: Fields = typeof thrown === 'object' && thrown ? thrown : { message: String(thrown) };
  const status = httpStatus ?? error.statusCode;
  if (status !== undefined && status >= 300) return answered(error, status, model);

  const causes: Fields[] = [];
  for (
    let cause: Fields | undefined = error;
    cause instanceof Error && causes.length < 8;
    cause = (cause as Fields).cause
  ) {
    causes.push(cause);
  }
  const said = causes.at(-1)?.message;
  const code = causes
    .map((cause) => token(cause.code) ?? '')
    .find((word) => CERTIFICATE.test(word) || NETWORK.test(word));
  const server = model.server?.host ?? model.name;
  const shortage = shortageOf(code);
  if (shortage) return shortage;
  if (code && status) return incomplete(model, `broke off (${code})`, code);
  if (code && CERTIFICATE.test(code)) {
    const advice = 'For a private certificate authority, name its file in NODE_EXTRA_CA_CERTS.';
    return new Failure(
      'request_rejected',
      `The TLS certificate of ${server} was not accepted: ${said} (${code}). ${advice}`,
      code,
    );
  }
  if (!status && !model.server && NO_IDENTITY.test(`${error.message} ${said}`)) {
    return new Failure(
      'auth',
      `Could not sign in to ${model.providerID}: ${error.message} Set ${model.keySource}, or check the cloud identity.`,
    );
  }
  if (code) {
    return new Failure(
      'provider_unavailable',
      `Could not reach ${server} (${code}). Check the base URL, the network and any proxy.`,
      code,
    );
  }
  if (GARBLED.test(error.name ?? '')) return incomplete(model, 'was not a whole, well-formed response');
  if (UNSUPPORTED.test(error.name ?? '')) {
    return new Failure(
      'invalid_input',
      `${model.name} cannot take this request: ${error.message} Change it, or use another model.`,
    );
  }
  if (status && causes.length > 0 && !error.data) return incomplete(model, `could not be read (${said})`);
  return answered(error, undefined, model);
}

/** The provider's own error: an HTTP error, or an event inside HTTP 200. */
function answered(error: Fields, httpStatus: number | undefined, model: Model): Failure {
  // Adapters make up a status for an event that has none, so the event itself is read.
  const frame = error.data ?? error;
  const inner = frame.response?.error ?? frame.error ?? frame;
  const words = [inner.code, inner.status, inner.type, error.code, error.type].flatMap((word) => token(word) ?? []);
  const status =
    httpStatus ??
    words.map(Number).find((number) => number >= 400 && number < 600) ??
    words.flatMap((word) => STATUS_OF_CODE.find(([pattern]) => pattern.test(word))?.[1] ?? [])[0];
  const body = `${error.message} ${error.responseBody ?? JSON.stringify(words)}`;
  const retryAfterMs = waitOf(error.responseHeaders ?? {}, body);
  const reason = reasonOf(status, body, retryAfterMs ?? 0);

  const quoted = ((error.data || !error.responseBody?.trim() ? error.message : error.responseBody) ?? '').trim();
  const what = httpStatus ? `answered HTTP ${httpStatus}` : `sent an error${words[0] ? ` (${words[0]})` : ''}`;
  const wait = reason === 'quota' && retryAfterMs ? ` It asks to wait ${Math.round(retryAfterMs / 1000)}s.` : '';
  const advice = reason === 'auth' ? `Check ${model.keySource ?? 'the key'}.` : ADVICE[reason];
  const message = `${model.name} ${what}: ${quoted.slice(0, MAX_QUOTED).replace(/\.$/, '')}.${wait} ${advice}`;
  return Object.assign(new ProviderFailure(reason, message, token(status) ?? words[0]), { retryAfterMs });
}

function reasonOf(status: number | undefined, body: string, waitMs: number): FailureReason {
  const temporary = status !== undefined && (status >= 500 || [408, 409, 429].includes(status));
  if (status === 402 || QUOTA.test(body) || (temporary && waitMs > MAX_WAIT_MS)) return 'quota';
  if (status === 401 || status === 403 || BAD_KEY.test(body)) return 'auth';
  if (temporary) return status === 429 ? 'rate_limit' : 'provider_unavailable';
  if (status === 413 || OVERFLOW.test(body)) return 'context_limit';
  if (BLOCKED.test(body)) return 'content_filter';
  return status === undefined ? 'model_error' : 'request_rejected';
}

/** Servers send milliseconds, seconds or a date in a header, and Gemini a delay in the body. */
function waitOf(headers: Record<string, string>, body: string): number | undefined {
  const after = headers['retry-after'] ?? /"retryDelay": ?"([\d.]+)s"/.exec(body)?.[1] ?? '';
  const forms = [
    Number.parseFloat(headers['retry-after-ms'] ?? ''),
    Number.parseFloat(after) * 1000,
    Date.parse(after) - Date.now(),
  ];
  return forms.find((ms) => !Number.isNaN(ms));
}
