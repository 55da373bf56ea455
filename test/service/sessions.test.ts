// Whose sessions a run of the service can continue, and for how long.
import { appendFileSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import type { ModelRequest } from '../support/model-server.ts';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { run as runCommand } from '../support/truerun.ts';
import { jobServer } from './jobs.ts';

/** It answers with all the words in capitals that it has been told. */
const turns = ({ messages }: ModelRequest) => ({
  text: messages.flatMap(({ role, text }) => (role === 'user' && text.match(/\b[A-Z]{3,}\b/g)) || []).join(' '),
});

function listSessionFiles({ home }: Sandbox) {
  const folder = join(home, '.local/share/truerun');
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.filter((name) => /sessions\/.*\.jsonl$/.test(name)).map((name) => join(folder, name));
}

test("each tenant has its own sessions, and none has the command line's", async () => {
  const box = sandbox();
  const { shop, bank, run } = await jobServer({ box, turns, tenant: {} });
  await runCommand(['-m', 'script/ok', '--session-id', 'chat', 'CLI'], { box });
  const say = async (client: typeof shop.run, message: string, sessionId = 'chat') =>
    (await client({ message, sessionId })).result.text;
  expect([await say(shop.run, 'ONE'), await say(bank.run, 'TWO'), await say(run, 'OURS')]).toEqual([
    'ONE',
    'TWO',
    'CLI OURS',
  ]);
  expect(await say(shop.run, 'THREE')).toBe('ONE THREE');

  const { sessionID } = (await shop.run({ message: 'UNNAMED' })).result;
  expect([await say(bank.run, 'GUESS', sessionID), await say(shop.run, 'MORE', sessionID)]).toEqual([
    'GUESS',
    'UNNAMED MORE',
  ]);
});

test('a session goes on in a new checkout of its own repository, and nowhere else', async () => {
  const { host, run, model } = await jobServer({ turns });
  const [app, other] = [host.create('app', { a: '' }), host.create('other', { a: '' })];
  await run({ repo: app.url, sessionId: 'chat', message: 'ONE' });
  app.commit({ a: 'moved' });
  expect((await run({ repo: app.url, sessionId: 'chat', message: 'TWO' })).result.text).toBe('ONE TWO');
  expect(model.requests.map(({ raw }) => raw.includes('in a new checkout'))).toEqual([false, true]);
  for (const elsewhere of [{ repo: other.url }, {}]) {
    const { result } = await run({ ...elsewhere, sessionId: 'chat' });
    expect(result).toMatchObject({
      terminalReason: 'invalid_input',
      error: { message: expect.stringContaining(app.url) },
    });
  }
});

test.each([
  ['is deleted', []],
  ['expires', ['--retention', '2s']],
])("a session goes when its run %s, but the command line's stays", async (how, args) => {
  const box = sandbox();
  await runCommand(['-m', 'script/ok', '--session-id', 'old', 'CLI'], { box });
  const { run, remove } = await jobServer({ box, turns, args });
  for (const sessionId of ['old', 'new', undefined]) {
    const { id } = await run({ sessionId, message: 'SERVICE' });
    if (how === 'is deleted') await remove(id);
  }
  await expect.poll(() => listSessionFiles(box)).toHaveLength(1);
  expect(readFileSync(listSessionFiles(box)[0]!, 'utf8')).toMatch(/CLI[^]*SERVICE/);
});

test('a session over the size limit is refused, and not begun again', async () => {
  const box = sandbox();
  const { run } = await jobServer({ box, turns });
  await run({ sessionId: 'chat' });
  appendFileSync(listSessionFiles(box)[0]!, `${JSON.stringify({ type: 'settings', title: 'x'.repeat(2 ** 26) })}\n`);
  const { result } = await run({ sessionId: 'chat' });
  expect(result).toMatchObject({
    terminalReason: 'invalid_input',
    error: { message: expect.stringContaining('64 MiB') },
  });
});
