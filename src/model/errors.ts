// From what an adapter threw or streamed to a reason. An error object holds the whole request, so only named fields
// are ever read from it.
import { Failure, explainShortage } from '../protocol/failure.ts';
import { errorCode } from '../util/errors.ts';
import type { Model } from './model.ts';
import { type ProviderError, refusalOf } from './refusal.ts';

const MAX_CAUSES = 8;

/** Node's codes for a connection that failed. */
const UNTRUSTED = /CERT|^UNABLE_TO_(VERIFY|GET_ISSUER)|^INVALID_(CA|PURPOSE)$/;
const NOT_TLS = /^(EPROTO|ERR_SSL_(WRONG_VERSION_NUMBER|PACKET_LENGTH_TOO_LONG))$/;
const BROKEN = /^(E(CONN|HOST|NET|ADDR|AI_)\w+|ENOTFOUND|ETIMEDOUT|EPIPE|(HPE|UND_ERR|Z|ERR_(SSL|TLS))_\w+)$/;
/** The AI SDK's names for a response that it could not parse, and for a request that it could not make. */
const GARBLED = /^AI_(JSONParse|TypeValidation|InvalidResponseData|EmptyResponseBody)Error$/;
const UNSUPPORTED = /^AI_(UnsupportedFunctionality|InvalidArgument|InvalidPrompt)Error$/;

export function incomplete(model: Model, how: string, code?: string): Failure {
  const advice = 'Run it again; if it keeps happening, check the base URL and any proxy.';
  return new Failure('stream_incomplete', `The stream from ${model.name} ${how}. ${advice}`, code);
}

/** `httpStatus` is the status of the response, if one began. */
export function failureOf(thrown: unknown, httpStatus: number | undefined, model: Model): Failure {
  const error: ProviderError = typeof thrown === 'object' && thrown ? thrown : { message: String(thrown) };
  const status = httpStatus ?? error.statusCode;
  if (status !== undefined && status >= 300) return refusalOf(error, status, model);

  const causes = causesOf(thrown);
  const ours = causes.find((cause) => cause instanceof Failure);
  if (ours) return ours;
  if (GARBLED.test(error.name ?? '')) return incomplete(model, 'was not a whole, well-formed response');
  // An error event is either a plain object, or an error that carries the event.
  const isEvent = causes.length === 0 || (error.data ?? error.responseBody) !== undefined;
  if (isEvent) return refusalOf(error, undefined, model);

  const cause = causes.find((candidate) => errorCode(candidate)) ?? causes.at(-1)!;
  if (status) return incomplete(model, `broke off (${errorCode(cause) ?? cause.message})`, errorCode(cause));
  return explainShortage(errorCode(cause)) ?? unanswered(error, cause, model);
}

function causesOf(error: unknown): Error[] {
  const causes: Error[] = [];
  for (let cause = error; cause instanceof Error && causes.length < MAX_CAUSES; cause = cause.cause) causes.push(cause);
  return causes;
}

/** No response began. */
function unanswered(error: ProviderError, cause: Error, model: Model): Failure {
  const server = model.server?.host ?? model.name;
  const code = errorCode(cause) ?? '';
  if (UNTRUSTED.test(code)) {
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
  if (model.usesIdentity && !BROKEN.test(code)) {
    const advice = `Set ${model.keySource}, or check the cloud identity.`;
    return new Failure('auth', `Could not sign in to ${model.providerID}: ${error.message}\n${advice}`);
  }
  // Whatever stops a request to a known address is the way there, such as a proxy that hangs up.
  if (BROKEN.test(code) || model.server) {
    const message = `Could not reach ${server} (${code || cause.message}). Check the base URL, the network and any proxy.`;
    return new Failure('provider_unavailable', message, code || undefined);
  }
  return refusalOf(error, undefined, model);
}
