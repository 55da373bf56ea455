// Every way that a model's turn can end. The tests play these rows, and docs/terminal-reasons.md must list them.
import type { Reason } from '../../src/protocol/reasons.ts';
import type { Turn, Wire } from '../support/model-server.ts';
import { type Setting, write } from '../support/trial.ts';
import { event } from '../support/wires/wire.ts';

export interface Row {
  when: string;
  /** The last turn repeats, and one retry is allowed unless `setting` says more. */
  turns: Turn[];
  reason: Reason;
  requests: number;
  /** The wires that can express it. By default, all. */
  on?: Wire[];
  setting?: Setting;
  /** The answer, or a part of the error message. */
  says?: string;
  /** Whether a call ran. */
  ran?: true;
}

const [google, anthropic, openai, compatible] = ['google', 'anthropic', 'openai', 'openai-compatible'] as const;
const done = { text: 'Done.' };
const half = { text: 'Half', calls: [write] };
const word = (raw: string, turn: Turn = half): Turn => ({ ...turn, finish: { raw } });
const http = (status: number, error?: Turn['error'], headers?: Turn['headers']): Turn => ({ status, error, headers });
const silence = { idleTimeout: '300ms', maxRetries: 6 };
const item = { type: 'function_call', id: 'fc', call_id: 'c', name: 'write', arguments: '' };
const unendedCall =
  event('response.output_item.added', { output_index: 0, item }) + event('response.completed', { response: {} });
const result = { name: 'StructuredOutput', input: { ok: true } };

// prettier-ignore
export const matrix: Row[] = [
  { when: '`stop` with text', turns: [done], reason: 'completed', requests: 1, says: 'Done.' },
  { when: '`stop` with no text', turns: [{}], reason: 'completed', requests: 2, says: '' },
  { when: 'a call, then `stop` with no text', turns: [half, {}], reason: 'completed', requests: 3, says: '', ran: true },
  { when: 'a whole call under `stop`', turns: [{ ...half, finish: 'stop' }, done], reason: 'completed', requests: 2, ran: true },
  { when: 'a whole call under `eos`', turns: [word('eos'), done], reason: 'completed', requests: 2, ran: true, on: [google, anthropic, compatible] },
  { when: 'an accepted `StructuredOutput` call', turns: [{ calls: [result] }], reason: 'completed', requests: 1, setting: { outputSchema: 'schema.json' } },
  { when: "another server's normal end, such as `EOS_TOKEN`", turns: [word('EOS_TOKEN', done)], reason: 'completed', requests: 1, says: 'Done.', on: [google, anthropic, compatible] },
  { when: 'a word in `normal_finish`', turns: [word('Finished', done)], reason: 'completed', requests: 1, says: 'Done.', setting: { provider: { normal_finish: ['finished'] } } },
  { when: '`pause_turn`, then `stop`', turns: [word('pause_turn', { text: 'All ' }), done], reason: 'completed', requests: 2, says: 'All Done.', on: [anthropic, compatible] },
  { when: 'a finish with no `[DONE]`', turns: [{ ...done, end: 'no-done' }], reason: 'completed', requests: 1, says: 'Done.', on: [compatible] },
  { when: 'a finish, then a connection that stays open', turns: [{ ...done, end: 'open' }], reason: 'completed', requests: 1, says: 'Done.' },
  { when: 'a finish, then a broken socket', turns: [{ ...done, finish: 'stop', end: 'reset' }], reason: 'completed', requests: 1, says: 'Done.' },
  { when: '`length` twice, then `stop`', turns: [{ ...half, finish: 'length' }, { text: ' is ', finish: 'length' }, done], reason: 'completed', requests: 3, says: 'Half is Done.' },
  { when: '`length` every time, after reasoning only', turns: [{ reasoning: 'Hmm', finish: 'length' }], reason: 'output_limit', requests: 3 },
  { when: "`length` every time, inside a call's arguments", turns: [{ calls: [{ name: 'write', input: '{"filePath":"new.txt","content":"ne' }], finish: 'length' }], reason: 'output_limit', requests: 3, on: [anthropic, openai, compatible] },
  { when: '`tool-calls` with no call', turns: [{ ...done, finish: 'tool-calls' }], reason: 'model_error', requests: 1, on: [anthropic, compatible] },
  { when: 'an `error` finish', turns: [{ ...half, finish: 'error' }], reason: 'model_error', requests: 1 },
  { when: 'a word for failure, such as `UNEXPECTED_TOOL_CALL`', turns: [word('UNEXPECTED_TOOL_CALL')], reason: 'model_error', requests: 1, says: '"UNEXPECTED_TOOL_CALL"' },
  { when: 'a word like `schema_enforcement_failed`', turns: [word('schema_enforcement_failed')], reason: 'model_error', requests: 1 },
  { when: '`model_context_window_exceeded`', turns: [word('model_context_window_exceeded')], reason: 'context_limit', requests: 1 },
  { when: '`content-filter`', turns: [{ ...half, finish: 'content-filter' }], reason: 'content_filter', requests: 1 },
  { when: 'any other word', turns: [word('preempted', done)], reason: 'unknown_finish', requests: 1, says: 'normal_finish' },
  { when: 'any other word, after a call', turns: [word('preempted')], reason: 'unknown_finish', requests: 1, says: '"preempted"' },
  { when: '`incomplete` with no reason', turns: [{ ...half, finish: 'incomplete' }], reason: 'unknown_finish', requests: 1, says: '"incomplete"', on: [openai] },
  { when: 'a clean end with no finish', turns: [{ ...half, finish: null }], reason: 'stream_incomplete', requests: 2 },
  { when: '`stop` inside a call that never ends', turns: [{ body: unendedCall }], reason: 'stream_incomplete', requests: 2, on: [openai] },
  { when: 'a broken socket', turns: [{ ...half, end: 'reset' }], reason: 'stream_incomplete', requests: 2 },
  { when: 'a broken socket once, then `stop`', turns: [{ ...half, end: 'reset' }, done], reason: 'completed', requests: 2, says: 'Done.' },
  { when: 'an empty body, or a web page', turns: [{ body: '' }, { body: '<html>\nSign in\n</html>\n' }], reason: 'stream_incomplete', requests: 2 },
  { when: 'an event that is not JSON', turns: [{ body: 'data: {"a\n\n' }], reason: 'stream_incomplete', requests: 2 },
  { when: 'silence, after text or before any header', turns: [{ ...half, end: 'hang' }, { end: 'no-headers' }], reason: 'idle_timeout', requests: 3, setting: silence },
  { when: 'only keep-alives', turns: [{ ...half, end: 'pings' }], reason: 'idle_timeout', requests: 1, says: 'keep-alives', setting: { idleTimeout: '1s', maxRetries: 0 } },
  { when: 'an error event for 503, before any text', turns: [{ streamError: { status: 503, type: 'overloaded_error', first: true } }], reason: 'provider_unavailable', requests: 2 },
  { when: 'an error event for 401, before any text', turns: [{ streamError: { status: 401, first: true } }], reason: 'auth', requests: 1 },
  { when: 'an error event for 500, then `stop`', turns: [{ ...half, streamError: { status: 500, thenStop: true } }], reason: 'provider_unavailable', requests: 2 },
  { when: 'an error event for 429', turns: [{ ...half, streamError: { status: 429 } }], reason: 'rate_limit', requests: 2 },
  { when: 'an error event for 400', turns: [{ ...half, streamError: { status: 400, message: 'No such tool' } }], reason: 'request_rejected', requests: 1, says: 'No such tool' },
  { when: 'an error event with no status or known code', turns: [{ ...half, streamError: { code: 'gremlins' } }], reason: 'model_error', requests: 1, on: [anthropic, openai, compatible] },
  { when: '`response.failed` with `server_error`', turns: [{ ...half, finish: 'error', error: { code: 'server_error' } }], reason: 'provider_unavailable', requests: 2, on: [openai] },
  { when: 'an error for 404 as plain JSON inside HTTP 200', turns: [{ body: '{\n "error": {\n  "code": 404, "message": "No such model"\n }\n}\n' }], reason: 'request_rejected', requests: 1, says: 'No such model' },
  { when: 'HTTP 400', turns: [http(400, { message: 'Bad field' })], reason: 'request_rejected', requests: 1, says: 'Bad field', on: [google, anthropic, openai] },
  { when: 'HTTP 400, also without `stream_options`', turns: [http(400, { message: 'Bad field' })], reason: 'request_rejected', requests: 2, says: 'Bad field', on: [compatible] },
  { when: 'HTTP 400 for a prompt that is too long', turns: [http(400, { message: 'prompt is too long' })], reason: 'context_limit', requests: 1 },
  { when: 'HTTP 401', turns: [http(401)], reason: 'auth', requests: 1, says: '_API_KEY' },
  { when: 'HTTP 402', turns: [http(402)], reason: 'quota', requests: 1 },
  { when: 'HTTP 403', turns: [http(403)], reason: 'auth', requests: 1 },
  { when: 'HTTP 408 or 409', turns: [http(408), http(409)], reason: 'provider_unavailable', requests: 2 },
  { when: 'HTTP 429', turns: [http(429)], reason: 'rate_limit', requests: 2 },
  { when: 'HTTP 429 with a quota code', turns: [http(429, { code: 'insufficient_quota' })], reason: 'quota', requests: 1 },
  { when: 'HTTP 429 with `Retry-After: 86400`', turns: [http(429, {}, { 'retry-after': '86400' })], reason: 'quota', requests: 1, says: '86400s' },
  { when: 'HTTP 5xx', turns: [http(529), { status: 502, body: '<h1>Bad Gateway</h1>' }], reason: 'provider_unavailable', requests: 2, says: 'Bad Gateway' },
];
