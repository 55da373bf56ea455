import { expect, test } from 'vitest';
import { Failure } from '../../src/protocol/failure.ts';
import { invoke, withDeadline } from '../../src/runner/invoke.ts';
import { seal } from '../../src/trace/seal.ts';
import { verify } from '../../src/trace/verify.ts';
import { sourceOf } from './streams.ts';

const cancelled = new Failure('cancelled', 'It was cancelled.');
const unstarted = { invocationID: 'inv_1', command: 'serve' };
const tenants = (events) => [...new Set(events.filter((e) => e.span).map((e) => e.span.attributes['truerun.tenant']))];

async function runQueued(queuedAt) {
  const events: any[] = [];
  const sinks = [{ write: (event) => void events.push(event) }];
  await invoke({ command: 'serve', env: {}, sinks, tenant: 'shop', queuedAt }, (root) =>
    withDeadline(root, 60_000, async () => {
      await root.child({ kind: 'setup', command: 'true' }, async ({ facts }) => void (facts.exitCode = 0));
    }),
  ).result;
  return events;
}

test('a wait longer than the timeout is the first span of a run that completes, and every span has the tenant', async () => {
  const queuedAt = Date.now() - 3_600_000;
  const events = await runQueued(queuedAt);
  expect(await verify(sourceOf(events))).toMatchObject({ state: 'whole', exitCode: 0 });
  expect(events[2]).toMatchObject({ type: 'queue_complete', span: { startTimeUnixNano: `${queuedAt}000000` } });
  expect(events[2].durationMs).toBeGreaterThan(3_599_000);
  expect(tenants(events)).toEqual(['shop']);
});

test('a run that was queued by a clock ahead of ours still verifies', async () => {
  const events = await runQueued(Date.now() + 3_600_000);
  expect(await verify(sourceOf(events))).toMatchObject({ state: 'whole', exitCode: 0 });
});

test('every prefix of a queued run seals with its tenant, and one that never started shows its wait', async () => {
  const queuedAt = Date.now() - 9000;
  const events = await runQueued(queuedAt);
  for (let length = 0; length < events.length; length++) {
    const prefix = events.slice(0, length);
    const whole = [...prefix, ...seal(prefix, cancelled, { ...unstarted, tenant: 'shop', queuedAt })];
    expect(await verify(sourceOf(whole))).toMatchObject({ state: 'whole', reason: 'cancelled' });
    expect(tenants(whole)).toEqual(['shop']);
    if (length === 0) expect(whole[2]).toMatchObject({ type: 'queue_complete', terminalReason: 'cancelled' });
  }
});
