// Approvals and messages reach a run that is under way.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { bash, bySession, call, done, read, task, together } from '../support/turns.ts';
import { gate, jobServer, plan } from './jobs.ts';

async function nextPending(get: (id: string) => Promise<any>, id: string, count = 1) {
  await expect.poll(async () => (await get(id)).pendingApprovals).toHaveLength(count);
  return (await get(id)).pendingApprovals;
}

test('a call that a rule asks about waits for its answer, and only with approvals', async () => {
  const { submit, get, approve, ended, run, launch } = await jobServer();
  const id = await submit({ message: plan(bash('touch first'), bash('touch second')), approvals: true });
  const [first] = await nextPending(get, id);
  expect(first).toMatchObject({ tool: 'bash', description: 'bash: touch first', input: { command: 'touch first' } });
  expect(existsSync(join(launch.box.dir, 'first'))).toBe(false);
  await approve(id, first.callID, true);
  await expect.poll(async () => (await get(id)).pendingApprovals[0]?.description).toBe('bash: touch second');
  await approve(id, (await get(id)).pendingApprovals[0].callID, false);
  const { result } = await ended(id);
  expect(result).toMatchObject({ terminalReason: 'completed', denials: 1, text: expect.stringContaining('refused') });
  expect(['first', 'second'].map((name) => existsSync(join(launch.box.dir, name)))).toEqual([true, false]);
  expect((await run({ message: plan(bash('touch third')) })).result.text).toContain('--allow');
});

test('a call that nobody answers is refused, and a cancel ends the wait', async () => {
  const [quick, patient] = await Promise.all([jobServer({ args: ['--approval-timeout', '500ms'] }), jobServer()]);
  const request = { message: plan(bash('touch a')), approvals: true };
  expect((await quick.run(request)).result).toMatchObject({ denials: 1, text: 'Nobody approved this call in time.' });
  const id = await patient.submit(request);
  await nextPending(patient.get, id);
  await patient.cancel(id);
  expect((await patient.ended(id)).result.terminalReason).toBe('cancelled');
  expect((await patient.get(id)).pendingApprovals).toEqual([]);
});

test('the calls of two children are answered apart, even if their ids are the same', async () => {
  const touch = (name: string) => ({ calls: [{ name: 'bash', id: 'call_1', input: { command: `touch ${name}` } }] });
  const turns = bySession({
    Do: [together(task('one'), task('two')), done],
    one: [touch('one'), done],
    two: [touch('two'), done],
  });
  const { submit, get, approve, ended, launch } = await jobServer({ turns });
  const id = await submit({ approvals: true });
  for (const { callID, description } of await nextPending(get, id, 2))
    await approve(id, callID, description.endsWith('two'));
  await ended(id);
  expect(['one', 'two'].map((name) => existsSync(join(launch.box.dir, name)))).toEqual([false, true]);
});

test("a tenant cannot approve its own way to others' files, to the worker's network or to a shell with no sandbox", async () => {
  const { shop, host } = await jobServer({ tenant: {}, args: ['--allow', 'edit'] });
  const message = plan(
    read('../bank/bank.txt'),
    bash('cat ../bank/bank.txt'),
    call('webfetch', { url: `${host.origin}/private` }),
    call('write', { filePath: '.git/objects/info/alternates', content: 'x' }),
  );
  expect((await shop.run({ message, approvals: true })).result.denials).toBe(4);
  expect(host.requests).toEqual([]);
});

test('a message that comes while the model gives its last answer gets a turn', async () => {
  const answering = gate();
  const { submit, say, ended, model } = await jobServer({
    turns: async ({ messages }) => (await answering.opened, { text: `I read: ${messages.at(-1)!.text}` }),
  });
  const id = await submit({});
  await expect.poll(() => model.requests).toHaveLength(1);
  expect((await say(id, 'And the docs too')).status).toBe(202);
  answering.open();
  const { result, all } = await ended(id);
  expect(result.text).toBe('I read: And the docs too');
  expect(all('user_message')).toHaveLength(2);
});

test('a message that comes during the last check gets a turn, whose changes are checked and are in the patch', async () => {
  const { host, submit, reaches, say, ended, patch, launch } = await jobServer({ args: ['--allow', 'bash'] });
  const go = join(launch.box.root, 'go');
  const id = await submit({
    repo: host.create('app', { a: '' }).url,
    message: plan(bash('echo 1 > one')),
    check: [`until test -e ${go}; do sleep 0.05; done`],
    checkRounds: 0,
    requireChange: true,
  });
  await reaches(id, 'check_start');
  await say(id, plan(bash('echo 2 > two')));
  launch.box.write('../go', '');
  const { result, all } = await ended(id);
  expect(result.terminalReason).toBe('completed');
  expect(all('check_complete').map(({ round }) => round)).toEqual([1, 2]);
  expect((await patch(id)).match(/^\+\d/gm)).toEqual(['+1', '+2']);
});

test('a run that ends before it could read a message says so', async () => {
  const { submit, say, cancel, ended, model } = await jobServer({ turns: [{ end: 'no-headers' }] });
  const id = await submit({});
  await expect.poll(() => model.requests).toHaveLength(1);
  await say(id, 'And the docs too');
  await cancel(id);
  expect((await ended(id)).all('warning').at(-1)!.message).toContain('1 of the messages sent to it unread');
});
