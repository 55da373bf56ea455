import { STATUS_CODES } from 'node:http';
import { HTTPException } from 'hono/http-exception';
import type { ContentfulStatusCode } from 'hono/utils/http-status';
import { Failure } from '../../../protocol/failure.ts';
import { errorMessage } from '../../../util/errors.ts';

const RETRY_AFTER = { 'retry-after': '5' };
const HEADERS: Record<number, object> = { 401: { 'www-authenticate': 'Bearer' }, 429: RETRY_AFTER, 503: RETRY_AFTER };

/** An error response in the format of RFC 9457. */
export function problem(status: number, detail: string, extraHeaders: Record<string, string> = {}): Response {
  const headers = { 'content-type': 'application/problem+json', ...HEADERS[status], ...extraHeaders };
  const document = { type: 'about:blank', title: STATUS_CODES[status], status, detail };
  return new Response(JSON.stringify(document), { status, headers });
}

/** Ends the request with a problem document. */
export function refuse(status: ContentfulStatusCode, message: string): never {
  throw new HTTPException(status, { message });
}

/** The response for an error that a route threw. What is not the caller's fault is taken to be the store's. */
export function errorToProblem(error: unknown): Response {
  if (error instanceof HTTPException) {
    return problem(error.status, error.status === 415 ? 'Send Content-Type: application/json.' : error.message);
  }
  if (error instanceof Failure && error.reason === 'invalid_input') return problem(400, error.message);
  return problem(503, `Runs cannot be stored or read just now: ${errorMessage(error)}`);
}
