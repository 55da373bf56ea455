import { appendFileSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { truerun } from '../support/truerun.ts';
import { queueSuite } from './queue-suite.ts';
import { backendSuite, type Open } from './suite.ts';

const open: Open = async (args, launch) => {
  const server = await serve(args, launch);
  return { ...server, doer: server, again: () => serve(args, launch) };
};

backendSuite(open);
queueSuite(open);

function folderOf({ home }: Sandbox) {
  const all = join(home, '.local/share/truerun/service');
  return join(all, readdirSync(all)[0]);
}

test('a torn line is dropped at a restart, and finished runs and their keys are kept', async () => {
  const box = sandbox();
  const first = await serve([], { box });
  const done = await first.run({ model: 'script/ok' }, { 'idempotency-key': 'k' });
  const id = await first.submit({ model: 'script/hang' });
  await first.reaches(id, 'step_start');
  await first.stop('SIGKILL');
  const file = join(folderOf(box), `${id}.ndjson`);
  appendFileSync(file, '{"type":"invocation_complete","timest');

  const second = await serve([], { box });
  expect((await second.ended(id)).result.terminalReason).toBe('lost');
  expect((await truerun(['verify', file])).stdout).toContain('whole');
  expect(await second.submit({ model: 'script/ok' }, { 'idempotency-key': 'k' })).toBe(done.id);
  expect((await second.ended(done.id)).events).toEqual(done.events);
});

test('a second server is refused the same folder, and one that loses it stops', async () => {
  const box = sandbox();
  const first = await serve([], { box });
  const second = await truerun(['serve', '--port', '0'], { box });
  expect(second).toMatchObject({ code: 1, stderr: expect.stringContaining('another server is using it') });

  rmSync(join(folderOf(box), 'lock'), { recursive: true });
  expect((await first.post({ message: 'Hello' })).status).toBe(503);
  expect(await first.done).toMatchObject({ code: 1, stderr: expect.stringContaining('took it over') });
});
