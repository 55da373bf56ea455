import { expect, test } from 'vitest';
import { FailureRecords } from '../../src/frontends/acp/jetbrains.ts';
import { UpdateSink } from '../../src/frontends/acp/update-sink.ts';
import { check, command, hook, record, setup, steps } from '../trace/streams.ts';

test('checks and set-up commands are shown as calls, and a hook only when it blocks', async () => {
  const updates: object[] = [];
  const sink = new UpdateSink({ send: (update) => updates.push(update), state: 'running', client: {} } as any);
  const blocks = command({ kind: 'hook', event: 'Stop', command: './done.sh', decision: 'block' }, 2);
  for (const event of await record(steps(setup(), hook('SessionStart'), check(1), blocks))) sink.write(event);
  expect(updates).toMatchObject([
    { call: { kind: 'execute', title: 'setup npm ci' } },
    { progress: { status: 'completed' } },
    { call: { title: 'check npm test' }, progress: { status: 'in_progress' } },
    { progress: { status: 'failed', text: '```\nOutput of npm test\n```' } },
    { sessionUpdate: 'notice', title: 'hook Stop ./done.sh: block' },
  ]);
});

test.each(['gave_up', 'check_failed'] as const)('a JetBrains client is offered no retry after %s', (reason) => {
  expect(new FailureRecords().record('turn', 'error', reason, 'No.')).toMatchObject({
    air: { sessionFailure: { category: 'request', actions: [] } },
  });
});
