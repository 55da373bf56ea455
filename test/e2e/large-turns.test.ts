// Turns that ask for far more than usual can still be stopped, and stay within bounds.
import { expect, test } from 'vitest';
import type { ModelRequest } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, serveModel, startRun } from '../support/truerun.ts';
import { call, done, read, task, together } from '../support/turns.ts';

const times = (count: number) => Array.from({ length: count }, (_, at) => at);

test('a signal stops a turn of synchronous edits', async () => {
  const box = sandbox({ 'schema.json': '{"type":"object"}', 'big.txt': `v0;\n${'line\n'.repeat(1_000_000)}` });
  const edits = times(200).map((at) =>
    call('edit', { filePath: 'big.txt', oldString: `v${at};`, newString: `v${at + 1};` }),
  );
  const server = await serveModel('openai', [together(...edits, call('StructuredOutput'))]);
  const flags = ['-m', server.model, '--output-schema', 'schema.json', '--events', '../events.ndjson', 'Go'];
  const { child, ended } = startRun(flags, { box, env: server.env });
  await expect.poll(() => box.read('big.txt').startsWith('v0;'), { interval: 5 }).toBe(false);
  child.kill('SIGTERM');
  const { code, all } = await ended();
  expect([code, all('structured_output')]).toEqual([143, []]);
  expect(box.read('big.txt').startsWith('v200;')).toBe(false);
});

test('a run starts at most 500 children, however they nest', async () => {
  const fanOut = together(...times(12).map((at) => task(`Part ${at}`)));
  const turns = ({ messages, tools }: ModelRequest) =>
    messages.length === 1 && tools.includes('task') ? fanOut : done;
  const { all, code } = await play('openai-compatible', turns, ['--no-save']);
  expect([code, all('subagent_start').length]).toEqual([0, 500]);
  expect(all('tool_use').some(({ part }) => part.state.error?.includes('500 children'))).toBe(true);
});

const image = Buffer.concat([Buffer.from('\x89PNG\r\n', 'latin1'), Buffer.alloc(3_000_000)]);
const imagesIn = ({ raw }: ModelRequest) => raw.split('"type":"image"').length - 1;
const images = () => ({ box: sandbox(Object.fromEntries(times(8).map((at) => [`${at}.png`, image]))) });

test('one turn attaches images up to the limit, and the model is told of the rest', async () => {
  const { requests } = await play(
    'anthropic',
    [together(...times(8).map((at) => read(`${at}.png`))), done],
    [],
    images(),
  );
  expect([imagesIn(requests[1]!), requests[1]!.raw.split('is not shown').length - 1]).toEqual([4, 4]);
});

test('past the limit the oldest images are left out, several at a time', async () => {
  const { requests } = await play('anthropic', [...times(8).map((at) => read(`${at}.png`)), done], [], images());
  expect(requests.map(imagesIn)).toEqual([0, 1, 2, 3, 4, 2, 3, 4, 2]);
});
