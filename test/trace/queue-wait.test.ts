import { expect, test } from 'vitest';
import { Failure } from '../../src/protocol/failure.ts';
import { invoke, withDeadline } from '../../src/runner/invoke.ts';
import { collectRuns } from '../../src/trace/report/collect.ts';
import { seal } from '../../src/trace/seal.ts';
import { verify } from '../../src/trace/verify.ts';
import { sandbox } from '../support/sandbox.ts';
import { truerun } from '../support/truerun.ts';
import { ndjson, sourceOf } from './streams.ts';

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
    if (length !== 1)
      expect(whole.at(-1)).toMatchObject({ queuedMs: expect.closeTo((whole[2] as any).durationMs, -1) });
    if (length === 0) expect(whole[2]).toMatchObject({ type: 'queue_complete', terminalReason: 'cancelled' });
  }
});

test('the wait is not counted as run time by the report or by trace, and a result cannot misstate it', async () => {
  const events = await runQueued(Date.now() - 3_600_000);
  const result = events.at(-1);
  const [run] = await collectRuns(sourceOf(events), 'run.ndjson');
  expect(run!.durationMs).toBeCloseTo(result.durationMs - events[2].durationMs, -1);
  const box = sandbox({ 'run.ndjson': ndjson(events) });
  const { stdout } = await truerun(['trace', 'run.ndjson'], { box });
  expect(stdout).toMatch(/completed, exit 0 · [\d.]+m?s after 1h 00m in the queue/);
  expect(stdout).toMatch(/^ +✓ queue +━ +1h 00m/m);
  const wrong = await verify(sourceOf(events.with(-1, { ...result, queuedMs: 5 })));
  expect(wrong).toMatchObject({ state: 'damaged', message: expect.stringContaining('queuedMs') });
});
