// The fields that a consumer of aictrl's stream reads.
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, config, done, modelConfig, read } from '../support/turns.ts';

test("steps, parts and tools have aictrl's fields", async () => {
  const turns = [bash('echo hi', { description: 'Greets' }), read('a.txt'), done];
  const env = config(modelConfig({ cost: { input: 1, output: 2 } }));
  const { all, events } = await play('openai-compatible', turns, ['--allow', 'bash'], {
    box: sandbox({ 'a.txt': 'a' }),
    env,
  });
  expect(all('step_finish').map(({ part }) => [part.reason, part.tokens, part.cost])).toEqual(
    all('message_complete').map(({ finish, tokens, usage }) => [finish, tokens, usage.costUSD]),
  );
  expect(all('step_finish').at(-1)!.part).toMatchObject({ reason: 'stop', cost: expect.any(Number) });
  const [shell, file] = all('tool_use').map(({ part }) => part.state);
  expect([shell!.title, shell!.metadata.output, file!.title]).toEqual(['Greets', shell!.output, 'a.txt']);

  const ids = events.flatMap((event) => ('part' in event && event.type !== 'tool_start' ? [event.part.id] : []));
  expect(ids).toEqual(Array(9).fill(expect.stringMatching(/^prt_/)));
  expect(new Set(ids).size).toBe(9);
  expect(all('tool_start').map(({ part }) => part.id)).toEqual(all('tool_use').map(({ part }) => part.id));
});

test('an error has the HTTP status, and a step that reported nothing has no counts', async () => {
  const { all } = await play('openai-compatible', [{ status: 401, error: { message: 'no' } }]);
  expect(all('error')[0]!.error.data.statusCode).toBe(401);
  const cut = await play(
    'openai-compatible',
    [{ text: 'Hi', end: 'hang' }],
    ['--idle-timeout', '300ms', '--max-retries', '0'],
  );
  expect(cut.all('error')[0]!.error.data).not.toHaveProperty('statusCode');
  expect(cut.all('step_finish')[0]!.part).toMatchObject({ tokens: null, cost: null });
});
