import { expect, onTestFinished, test, vi } from 'vitest';
import { computeRetryDelay } from '../../src/engines/native/model-call.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { type Turn, wires } from '../support/model-server.ts';
import { read, trial } from '../support/trial.ts';
import { serveModel } from '../support/truerun.ts';

const done = { text: 'Done.' };
const header = (headers: Record<string, string>): Turn => ({ status: 429, headers });
// The server's clock is years behind ours.
const date = 'Wed, 01 Jan 2020 00:00:00 GMT';
const retryInfo = {
  error: { code: 429, message: 'Slow', status: 'RESOURCE_EXHAUSTED', details: [{ retryDelay: '1s' }] },
};

test.concurrent.for([
  ['seconds', header({ 'retry-after': '1' }), 1000],
  ['a fraction', header({ 'retry-after': '0.6' }), 600],
  ['milliseconds', header({ 'retry-after-ms': '700', 'retry-after': '9' }), 700],
  ["Azure's milliseconds", header({ 'x-ms-retry-after-ms': '700' }), 700],
  ['a date', header({ date, 'retry-after': 'Wed, 01 Jan 2020 00:00:01 GMT' }), 1000],
  ['an ISO date', header({ date, 'retry-after': '2020-01-01T00:00:01Z' }), 1000],
  ['a Unix time', header({ date, 'retry-after': '1577836801' }), 1000],
  ["Gemini's body", { status: 429, body: JSON.stringify(retryInfo) }, 1000],
  ['an error event', { streamError: { status: 429, message: 'Please try again in 0.8s.' } }, 800],
  ['zero', header({ 'retry-after': '0' }), 250],
  ['a date that has passed', header({ 'retry-after': date }), 250],
  ['nonsense', header({ 'retry-after': '-5 soon' }), 250],
] as [string, Turn, number][])('a hint to wait, given as %s, sets the delay', async ([, turn, leastMs]) => {
  const { result, all } = await trial('google', [turn, done]);
  expect(result.text).toBe('Done.');
  const { delayMs } = all('retry')[0]!;
  expect(delayMs).toBeGreaterThanOrEqual(leastMs);
  expect(delayMs).toBeLessThanOrEqual(leastMs + 250);
});

test.concurrent.for(wires)('on %s, neither pings nor a slow tool are taken for silence', async (wire) => {
  const sleep = { name: 'bash', input: { command: 'sleep 1.2' } };
  const setting = { idleTimeout: '1s', maxRetries: 0, allow: ['bash'] };
  const { result, all } = await trial(wire, [{ calls: [sleep] }, { ...done, pingForMs: 1200 }], setting);
  expect([result.text, all('tool_use')[0]!.status]).toEqual(['Done.', 'completed']);
});

test('a fallback takes over after the retries and on quota, in mid-task, and keeps the rest of the run', async () => {
  const spent = await serveModel('openai', [{ status: 429, error: { code: 'insufficient_quota' } }]);
  const last = await serveModel('google', [{ calls: [read('b.txt')] }, done]);
  const turns = [{ reasoning: 'Hmm', calls: [read()] }, { status: 529 }];
  const fallbackModel = [spent.model, last.model];
  const setting = { fallbackModel, maxRetries: 1, env: { ...spent.env, ...last.env }, subprocess: true };
  const { result, all } = await trial('anthropic', turns, setting);

  expect(result.text).toBe('Done.');
  expect(all('message_complete').map((end) => `${end.providerID} ${end.terminalReason}`)).toEqual([
    'anthropic completed',
    'anthropic provider_unavailable',
    'anthropic provider_unavailable',
    'openai quota',
    'google completed',
    'google completed',
  ]);
  expect(all('retry').map(({ model }) => model)).toEqual(['anthropic/mock-model', ...fallbackModel]);
  expect(last.requests[0]!.raw).not.toContain('Hmm');
});

test('a fallback is not tried for a failure that is not temporary', async () => {
  const spare = await serveModel('google', [done]);
  const { result } = await trial('openai', [{ status: 401 }], { fallbackModel: [spare.model], env: spare.env });
  expect([result.terminalReason, spare.requests]).toEqual(['auth', []]);
});

test.concurrent.for([
  [{ model: 'nope' }, 'invalid_input', 'PROVIDER/MODEL'],
  [{ model: 'nope/x' }, 'invalid_input', 'define it in config'],
  [{ variant: 'loud' }, 'invalid_input', 'minimal'],
  [{ fallbackModel: ['google/x'] }, 'auth', 'GOOGLE_GENERATIVE_AI_API_KEY'],
  [{ env: { OPENAI_API_KEY: ' ' } }, 'auth', 'Set OPENAI_API_KEY'],
  [{ env: { OPENAI_API_KEY: 'sk-one\nsk-two' } }, 'auth', 'Copy the key again'],
  [{ env: { OPENAI_BASE_URL: 'localhost:1/v1' } }, 'invalid_input', 'not a URL'],
  [{ provider: { models: { 'mock-model': { options: { store: 'no' } } } } }, 'invalid_input', 'store'],
] as [object, string, string][])('%j fails before any request, and names the fix', async ([setting, reason, fix]) => {
  const { result, requests } = await trial('openai', [done], setting);
  expect([result.terminalReason, result.error?.message, requests]).toEqual([reason, expect.stringContaining(fix), []]);
});

const google = (code: number, message: string, details?: object[]) => ({
  error: { code, message, status: 'X', details },
});
const plain = (message: string, fields?: object) => ({ type: 'error', error: { type: 'x', message, ...fields } });

test.concurrent.for([
  ['google', 400, google(400, 'API key not valid.', [{ reason: 'API_KEY_INVALID' }]), 'auth'],
  [
    'google',
    400,
    google(400, 'The input token count (9) exceeds the maximum number of tokens allowed (8).'),
    'context_limit',
  ],
  ['google', 429, google(429, 'You exceeded your current quota', [{ quotaId: 'RequestsPerDayPerProject' }]), 'quota'],
  ['google', 429, google(429, 'You exceeded your current quota', [{ quotaId: 'RequestsPerMinute' }]), 'rate_limit'],
  ['anthropic', 400, plain('Your credit balance is too low to access the API.'), 'quota'],
  ['anthropic', 429, plain('Limit reached', { details: { error_code: 'enforced_spend_limit_reached' } }), 'quota'],
  ['anthropic', 429, plain("This request would exceed your account's monthly spend limit."), 'quota'],
  ['google', 429, google(429, 'Your project has exceeded its monthly spending cap.'), 'quota'],
  ['google', 429, google(429, 'Your prepayment credits are depleted.'), 'quota'],
  [
    'google',
    429,
    google(429, 'You exceeded your current quota, please check your plan and billing details.'),
    'rate_limit',
  ],
  ['openai-compatible', 403, plain('Budget limit exceeded (monthly limit).'), 'quota'],
  ['openai-compatible', 429, plain('Your team has used all available credits.'), 'quota'],
  ['anthropic', 400, plain('Output blocked by content filtering policy'), 'content_filter'],
  ['anthropic', 413, plain('Request exceeds the maximum size'), 'context_limit'],
  ['openai', 400, plain('Too big', { code: 'context_length_exceeded' }), 'context_limit'],
  ['openai', 400, plain('Your prompt was flagged as potentially violating our usage policy.'), 'content_filter'],
  ['openai', 429, plain('Request too large for gpt-5 on tokens per min (TPM): Limit 3, Requested 4.'), 'context_limit'],
  ['openai-compatible', 400, plain('The prompt is longer than the maximum model length of 8.'), 'context_limit'],
  ['openai-compatible', 403, plain('Key limit exceeded (total limit).'), 'quota'],
  ['openai-compatible', 400, plain('Budget has been exceeded.', { type: 'budget_exceeded' }), 'quota'],
  ['openai', 404, plain('No such model', { code: 'model_not_found' }), 'request_rejected'],
  ['openai-compatible', 400, plain('Please reduce the length of the messages or completion.'), 'context_limit'],
  ['openai-compatible', 403, plain('Flagged', { metadata: { flagged_input: 'x' } }), 'content_filter'],
  ['openai-compatible', 422, { detail: [{ msg: 'Extra inputs are not permitted' }] }, 'request_rejected'],
] as const)('on %s, HTTP %i with %j is %s', async ([wire, status, body, reason]) => {
  const { result, all } = await trial(wire, [{ status, body: JSON.stringify(body) }], { maxRetries: 0 });
  expect(result.terminalReason).toBe(reason);
  expect(result.error?.message).toContain('error' in body ? body.error.message.slice(0, -1) : body.detail[0].msg);
  expect(all('session_error')[0]!.code).toBe(String(status));
});

const inFlight = plain('Wait', {
  metadata: { reason: 'in_flight_budget_exhausted', headers: { 'Retry-After': '0.1' } },
});
const badCall = { code: 'tool_use_failed', message: 'Failed to call a function: raise the context window' };

test.concurrent.for([
  [{ status: 402, body: JSON.stringify(inFlight) }, 'rate_limit', 2],
  [{ status: 402, headers: { 'retry-after': '0.1' } }, 'quota', 1],
  [{ status: 402, headers: { 'retry-after': '9999' } }, 'quota', 1],
  [{ status: 400, error: badCall }, 'model_error', 2],
  [{ streamError: badCall }, 'model_error', 2],
  [{ status: 404, headers: { 'x-should-retry': 'true' } }, 'request_rejected', 2],
  [{ status: 529, headers: { 'x-should-retry': 'false' } }, 'provider_unavailable', 1],
] as [Turn, string, number][])('%j is %s after %i calls', async ([turn, reason, calls]) => {
  const { result, requests } = await trial('openai-compatible', [turn], { maxRetries: 1 });
  expect([result.terminalReason, requests.length]).toEqual([reason, calls]);
});

test('with the least jitter, the six retries of a rate limit that gives no hint still outlast a minute', () => {
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(Math, 'random').mockReturnValue(0);
  const delays = [0, 1, 2, 3, 4, 5].map((retries) => computeRetryDelay(new Failure('rate_limit', ''), retries));
  expect(delays.reduce((sum, delay) => sum + delay)).toBeGreaterThan(70_000);
});
