import { setImmediate as nextTurn } from 'node:timers/promises';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { BatchQueue } from '../../src/otel/batch-queue.ts';
import { ExportFailures } from '../../src/otel/failures.ts';

const item = (size: number) => ({ attributes: { text: 'x'.repeat(size) } });
type Item = ReturnType<typeof item>;

test('every item is sent once and in order, in batches under 1 MB', async () => {
  const steps = fc.array(fc.oneof(fc.nat(300_000), fc.constant('pause' as const)), { maxLength: 60, size: 'max' });
  const property = fc.asyncProperty(steps, fc.integer({ min: 1, max: 20 }), async (all, maxItems) => {
    const batches: Item[][] = [];
    const send = (batch: Item[]) => nextTurn().then(() => void batches.push(batch));
    const queue = new BatchQueue({ send, overflow: () => expect.fail(), delayMs: 1, maxItems });
    for (const step of all) {
      if (step === 'pause') await nextTurn();
      else queue.add(item(step));
    }
    await queue.flush();
    expect(batches.flat().map(({ attributes }) => attributes.text.length)).toEqual(
      all.filter((step) => step !== 'pause'),
    );
    for (const batch of batches) expect(batch.length <= maxItems && JSON.stringify(batch).length < 1e6).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test('behind a collector that never answers, it keeps a bounded amount and reports the rest', () => {
  let dropped = 0;
  const queue = new BatchQueue<Item>({
    send: () => new Promise(() => {}),
    overflow: () => dropped++,
    delayMs: 1,
    maxItems: 9,
  });
  const big = item(500_000);
  for (let count = 0; count < 200; count++) queue.add(big);
  expect([queue.isBacklogged, 200 - dropped]).toEqual([true, 131]);
});

test('an outage is told once, even if it has ended, and the next one is told again', () => {
  const losses = new ExportFailures();
  const route = { signal: 'traces', protocol: 'grpc', url: new URL('http://user:secret@otel') } as const;
  const after = (...errors: (string | undefined)[]) => {
    for (const error of errors) losses.record(route, error ? new Error(error) : undefined);
    return losses.takeReport();
  };
  expect(after('first', 'second')).toMatch(/^The collector at otel did not take all traces: first\./);
  expect(after('third')).toBeUndefined();
  expect(after(undefined, 'fourth', undefined)).toContain('fourth');
  expect(after('fifth')).toContain('fifth');
});
