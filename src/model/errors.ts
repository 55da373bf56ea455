// Turns what an adapter threw or streamed into a failure with a reason. An error object holds the whole request, so
// only named fields are ever read from it.
import { explainShortage, Failure, type FailureReason } from '../protocol/failure.ts';
import { errorCode } from '../util/errors.ts';
import { type ErrorKind, joinPatterns } from './dialect.ts';
import type { Model } from './model.ts';
import { dialects } from './providers/index.ts';
import { tryParseObject } from './transport.ts';

const MAX_CAUSES = 8;

/** Node's codes for a connection that failed. */
const UNTRUSTED_CERTIFICATE = /CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)|^INVALID_(CA|PURPOSE)$/;
const NOT_TLS = /^(EPROTO|ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG))$/;
const CONNECTION_FAILED =
  /^(E(CONN|HOST|NET|ADDR|AI_)\w+|ENOTFOUND|ETIMEDOUT|EPIPE|(HPE|UND_ERR|Z|ERR_(SSL|TLS))_\w+)$/;
/** The AI SDK's names for a response that it could not parse, and for a request that it could not make. */
const UNPARSABLE = /^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/;
const UNSUPPORTED = /^AI_(UnsupportedFunctionality|InvalidArgument|InvalidPrompt)Error$/;

/** The failure for a stream that did not end properly. `how` completes the sentence "The stream ...". */
export function incompleteStream(model: Model, how: string, code?: string): Failure {
  const advice = 'Run it again; if it keeps happening, check the base URL and any proxy.';
  return new Failure('stream_incomplete', `The stream from ${model.name} ${how}. ${advice}`, code);
}

/** The failure that an adapter's error stands for. `httpStatus` is the status of the response, if one began. */
export function classifyError(thrown: unknown, httpStatus: number | undefined, model: Model): Failure {
  const error: ProviderError = typeof thrown === 'object' && thrown ? thrown : { message: String(thrown) };
  const status = httpStatus ?? error.statusCode;
  if (status !== undefined && status >= 300) return classifyProviderError(error, status, model);

  const causes = listCauses(thrown);
  const ours = causes.find((cause) => cause instanceof Failure);
  if (ours) return ours;
  if (isUnparsable(error)) return incompleteStream(model, 'was not a whole, well-formed response');
  // An error event is either a plain object, or an error that carries the event.
  const isEvent = causes.length === 0 || (error.data ?? error.responseBody) !== undefined;
  if (isEvent) return classifyProviderError(error, undefined, model);

  const cause = causes.find((candidate) => errorCode(candidate)) ?? causes.at(-1)!;
  if (status) return incompleteStream(model, `broke off (${errorCode(cause) ?? cause.message})`, errorCode(cause));
  return explainShortage(errorCode(cause)) ?? classifyUnanswered(error, cause, model);
}

/** Whether an adapter's error says that the response was damaged. */
export function isUnparsable(error: unknown): boolean {
  return UNPARSABLE.test((error as ProviderError | undefined)?.name ?? '');
}

function listCauses(error: unknown): Error[] {
  const causes: Error[] = [];
  for (let cause = error; cause instanceof Error && causes.length < MAX_CAUSES; cause = cause.cause) causes.push(cause);
  return causes;
}

/** Classifies an error that came before any response. */
function classifyUnanswered(error: ProviderError, cause: Error, model: Model): Failure {
  const server = model.server?.host ?? model.name;
  const code = errorCode(cause) ?? '';
  if (UNTRUSTED_CERTIFICATE.test(code)) {
    const advice = 'For a private certificate authority, name its file in NODE_EXTRA_CA_CERTS.';
    const message = `The TLS certificate of ${server} was not accepted: ${cause.message} (${code}). ${advice}`;
    return new Failure('request_rejected', message, code);
  }
  if (NOT_TLS.test(code)) {
    const advice = 'Check whether the base URL, and any proxy, should begin with http:// or https://.';
    return new Failure('request_rejected', `No TLS connection to ${server} could be agreed (${code}). ${advice}`, code);
  }
  if (UNSUPPORTED.test(error.name ?? '')) {
    const advice = 'Change it, or use another model.';
    return new Failure('invalid_input', `${model.name} cannot take this request: ${cause.message}\n${advice}`);
  }
  if (model.usesIdentity && !CONNECTION_FAILED.test(code)) {
    const advice = `Set ${model.keySource}, or check the cloud identity.`;
    return new Failure('auth', `Could not sign in to ${model.providerID}: ${error.message}\n${advice}`);
  }
  // Any other failure of a request to a known address is a fault of the network, such as a proxy that hangs up.
  if (CONNECTION_FAILED.test(code) || model.server) {
    const message = `Could not reach ${server} (${code || cause.message}). Check the base URL, the network and any proxy.`;
    return new Failure('provider_unavailable', message, code || undefined);
  }
  return classifyProviderError(error, undefined, model);
}

/** A server that asks for a longer wait has, for a job's purposes, run out of quota. */
const MAX_WAIT_MS = 5 * 60_000;
const MAX_QUOTED = 1000;
/** An error may quote the whole request, and only its start is searched for the cause. */
const MAX_SEARCHED = 16_000;

/** A failure that the provider itself reported, with the delay that it asked for before a retry. */
export class ProviderFailure extends Failure {
  retryAfterMs: number | undefined;
  /** Set when the provider shows whether another try is worthwhile, whatever the reason suggests. */
  shouldRetry: boolean | undefined;
  /** Whether it came inside a stream, so that the server had accepted the request. */
  isEvent = false;
  /** This is private so that nothing prints or stores it, since it may quote the prompt. */
  readonly #details: string;

  constructor(reason: FailureReason, message: string, code: string | undefined, details: string) {
    super(reason, message, code);
    this.#details = details;
  }

  /** All that the provider said, to be searched for the cause. */
  get details(): string {
    return this.#details;
  }

  /** Whether its status blames the body of the request, as opposed to the address or the account. */
  get isBadRequest(): boolean {
    return this.code === '400' || this.code === '422';
  }
}

/** The fields that providers and their adapters give an error. */
interface ProviderError {
  name?: string;
  message?: string;
  code?: unknown;
  type?: unknown;
  status?: unknown;
  details?: unknown;
  metadata?: unknown;
  param?: unknown;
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
  [/server_?error|internal|api_error/i, 500],
  [/invalid|validation|bad_request|not_found|too_large|context_length/i, 400],
  ...dialects.flatMap(({ errorCodes }) => errorCodes ?? []),
];

const ADVICE: Partial<Record<FailureReason, string>> = {
  quota: 'Add credit, wait for the limit to reset, or give a --fallback-model.',
  rate_limit: 'Run it again later, or raise --max-retries.',
  provider_unavailable: 'Run it again later, or give a --fallback-model.',
  context_limit: 'Give it less to read, or use a model with a larger context window.',
  content_filter: 'Change the prompt or the files that it reads.',
  request_rejected: 'Check the model name, its options, the base URL and any proxy.',
  model_error: 'Run it again, or try another model.',
};

/** Returns the word if it looks like a code. A provider's prose may quote the prompt, so it never goes on a span. */
export function toSafeCode(word: unknown): string | undefined {
  const text = typeof word === 'string' || typeof word === 'number' ? String(word) : '';
  return /^[\w.-]{1,64}$/.test(text) ? text : undefined;
}

/** Classifies an error that the provider sent. `httpStatus` is absent if it came as an event inside HTTP 200. */
function classifyProviderError(error: ProviderError, httpStatus: number | undefined, model: Model): ProviderFailure {
  // Adapters make up a status for an event that has none, so the event itself is read.
  const event = error.data ?? tryParseObject<ProviderError>(error.responseBody ?? '') ?? error;
  const { code, status: word, type, details, metadata, param } = event.response?.error ?? event.error ?? event;
  const codes = [code, word, type, error.code, error.type].flatMap((candidate) => toSafeCode(candidate) ?? []);
  const status = httpStatus ?? inferStatus(codes);
  const said = (httpStatus && error.responseBody) || JSON.stringify([codes, details, metadata, param]);
  const body = `${error.message} ${said}`.slice(0, MAX_SEARCHED);
  const retryAfterMs = parseRetryDelay(error.responseHeaders ?? {}, body);
  const reason = chooseReason(status, body, retryAfterMs);

  const what = httpStatus ? `answered HTTP ${httpStatus}` : `sent an error${codes[0] ? ` (${codes[0]})` : ''}`;
  const wait = reason === 'quota' && retryAfterMs ? ` It asks to wait ${Math.round(retryAfterMs / 1000)}s.` : '';
  const credential = model.usesIdentity ? "the cloud identity's access to this model" : (model.keySource ?? 'the key');
  const advice = reason === 'auth' ? `Check ${credential}.` : (error.advice?.[reason] ?? ADVICE[reason]);
  // Where the adapter found no message in an HTTP error, the whole body is quoted instead.
  const quoted = (httpStatus && !error.data && error.responseBody?.trim()) || error.message || 'no reason was given';
  const message = `${model.name} ${what}: ${shorten(String(quoted).trim())}.${wait} ${advice}`;
  const failure = new ProviderFailure(reason, message, toSafeCode(status) ?? codes[0], body);
  const shouldRetry = readRetryAdvice(error, body, retryAfterMs);
  return Object.assign(failure, { retryAfterMs, shouldRetry, isEvent: httpStatus === undefined });
}

function readRetryAdvice({ responseHeaders }: ProviderError, body: string, waitMs = 0): boolean | undefined {
  const header = responseHeaders?.['x-should-retry'];
  if (header === 'false') return false;
  const helps = header === 'true' || matchesErrorKind(body, 'badOutput');
  return helps && waitMs <= MAX_WAIT_MS && !matchesErrorKind(body, 'quota') ? true : undefined;
}

function inferStatus(codes: string[]): number | undefined {
  const meant = codes.flatMap((code) => STATUS_OF_CODE.find(([pattern]) => pattern.test(code))?.[1] ?? []);
  return [...codes.map(Number), ...meant].find((status) => status >= 400 && status < 600);
}

/** Whether the text of an error has any provider's wording for this cause. */
export function matchesErrorKind(text: string, kind: ErrorKind): boolean {
  return dialects.some(({ errors }) => errors?.[kind]?.test(text));
}

function chooseReason(status: number | undefined, body: string, waitMs: number | undefined): FailureReason {
  const shows = (kind: ErrorKind): boolean => matchesErrorKind(body, kind);
  // This comes first, since such an error quotes what the model wrote.
  if (shows('badOutput')) return 'model_error';
  const throttled = shows('throttled');
  const temporary = throttled || (status !== undefined && (status >= 500 || [408, 409, 429].includes(status)));
  if (shows('quota') || (temporary ? (waitMs ?? 0) > MAX_WAIT_MS : status === 402)) return 'quota';
  if (shows('rejected')) return 'request_rejected';
  if (shows('tooLarge')) return 'context_limit';
  if (temporary) return throttled || status === 429 ? 'rate_limit' : 'provider_unavailable';
  if (shows('blocked')) return 'content_filter';
  if (status === 401 || status === 403 || shows('badKey')) return 'auth';
  if (status === 413 || shows('overflow')) return 'context_limit';
  return status === undefined ? 'model_error' : 'request_rejected';
}

function shorten(quoted: string): string {
  if (quoted.length <= MAX_QUOTED) return quoted.replace(/\.$/, '');
  // Half of a key would not be masked, so the cut never falls inside a word.
  return `${quoted.slice(0, MAX_QUOTED).replace(/[\w+/=-]*$/, '')}…`;
}

const DURATION = /^(\d+(?:\.\d+)?) ?(ms|s)?$/;
/** A number this large is a Unix time, since no server asks for a wait of thirty years. */
const EPOCH_SECONDS = 1e9;

/** How many milliseconds a server asks us to wait before the next try. */
export function parseRetryDelay(headers: Record<string, string>, body: string): number | undefined {
  const exact = dialects.flatMap(({ retryHeader }) => (retryHeader && headers[retryHeader]) ?? [])[0] ?? '';
  if (DURATION.test(exact)) return Number.parseFloat(exact);

  const prefix = joinPatterns(dialects.map(({ retryPrefix }) => retryPrefix)).source;
  const asked = headers['retry-after'] ?? new RegExp(`(?:${prefix})([\\d.]+(?:m?s\\b|(?=")))`).exec(body)?.[1] ?? '';
  const [, number, unit] = DURATION.exec(asked) ?? [];
  if (Number(number) < EPOCH_SECONDS) return Number(number) * (unit === 'ms' ? 1 : 1000);

  // A point in time is compared with the server's own clock, since ours may be wrong.
  const until = number ? Number(number) * 1000 : Date.parse(asked);
  const wait = until - (Date.parse(headers.date ?? '') || Date.now());
  return wait > 0 ? wait : undefined;
}
