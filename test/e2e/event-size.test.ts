// A server-sent event is held in memory until it ends, so one that does not end must stop the run.
import { expect, test } from 'vitest';
import { framesFor, wires } from '../support/model-server.ts';
import { play, run, serveModel } from '../support/truerun.ts';

const MIB = 2 ** 20;
const shapes = {
  'many lines': () => Buffer.alloc(66 * MIB, `data: ${'x'.repeat(100_000)}\n`),
  'one line': () => Buffer.alloc(66 * MIB, 'data: x'),
};

const cases = [...wires, 'openrouter' as const].flatMap((provider) =>
  (['many lines', 'one line'] as const).map((shape) => ({ provider, shape })),
);

test.each(cases)('on $provider, an event of $shape ends the run at 64 MiB', async ({ provider, shape }) => {
  const wire = provider === 'openrouter' ? 'openai-compatible' : provider;
  // The response stays open, so only the limit can end the run.
  const server = await serveModel(wire, [{ body: shapes[shape](), end: 'hang' }]);
  const env = { ...server.env, OPENROUTER_API_KEY: 'mock-key-0123456789', OPENROUTER_BASE_URL: server.url };
  const args = ['-m', `${provider}/mock-model`, '--max-retries', '0', 'Do the task'];
  const { result } = await run(args, { env });
  expect(result.terminalReason).toBe('stream_incomplete');
  expect(JSON.stringify(result)).toMatch(/64 MiB|67108864/);
});

test('the limit is on one event, and not on the whole stream', async () => {
  const comments = Buffer.alloc(66 * MIB, `:${'x'.repeat(MIB - 3)}\n\n`);
  const answer = Buffer.from(framesFor('anthropic', { text: 'Done.' }, 0).join(''));
  const { result } = await play('anthropic', [{ body: Buffer.concat([comments, answer]) }]);
  expect(result.terminalReason).toBe('completed');
});
