// A tenant's budget stops the runs that are under way.
import { expect, test } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { bySession, call, done, modelConfig, task, together } from '../support/turns.ts';
import { gate, jobServer } from './jobs.ts';

/** Each call uses 15 tokens, which cost a dollar. */
const priced = modelConfig({ cost: { input: 100_000, output: 0 } });
const look = (_: unknown, index = 0): Turn => call('glob', { pattern: `*${index}` });

test.each([{ cost: 2.5 }, { tokens: 45 }])('a run stops before the call that follows the last of %j', async (limit) => {
  const { shop, bank, model } = await jobServer({
    turns: look,
    config: priced,
    tenant: { budget: { ...limit, per: 'day' } },
  });
  expect((await shop.run({})).result).toMatchObject({ terminalReason: 'budget_limit', usage: { costUSD: 3 } });
  expect(model.requests).toHaveLength(3);
  expect((await bank.run({ maxTurns: 2 })).result.terminalReason).toBe('turn_limit');
});

test('each of many runs overspends by at most one call, however many children it has', async () => {
  const submitted = gate();
  const children = bySession({
    Do: [together(...['a', 'b', 'c', 'd'].map((name) => task(`child ${name}`)))],
    child: [({ messages }) => ({ ...look(0, messages.length), delayMs: 50 })],
  });
  const { shop, model } = await jobServer({
    turns: (request) => submitted.opened.then(() => children(request)),
    config: priced,
    tenant: { budget: { cost: 4, per: 'month' } },
  });
  const ids = await Promise.all([1, 2, 3].map(() => shop.submit({})));
  await expect.poll(() => model.requests).toHaveLength(3);
  submitted.open();
  const reasons = (await Promise.all(ids.map(shop.ended))).map(({ result }) => result.terminalReason);
  expect(reasons).toEqual(Array(3).fill('budget_limit'));
  expect(model.requests.length).toBeLessThanOrEqual(3 + 3);
});

test('children still call side by side while plenty is left', async () => {
  const bothCalled = gate();
  const { shop, model } = await jobServer({
    turns: bySession({
      Do: [together(task('child a'), task('child b')), done],
      child: [() => bothCalled.opened.then(() => done)],
    }),
    config: priced,
    tenant: { budget: { cost: 200, per: 'month' } },
  });
  const id = await shop.submit({});
  await expect.poll(() => model.requests).toHaveLength(3);
  bothCalled.open();
  expect((await shop.ended(id)).result.terminalReason).toBe('completed');
});

test('a call that cannot be counted is not made, or is the last', async () => {
  const tenant = { budget: { cost: 100, per: 'day' } };
  const [unpriced, silent] = await Promise.all([
    jobServer({ tenant }),
    jobServer({ tenant, config: priced, turns: [{ ...look(0), usage: null }] }),
  ]);
  expect((await unpriced.shop.run({})).result).toMatchObject({
    terminalReason: 'invalid_input',
    error: { message: expect.stringContaining('needs a price') },
  });
  expect((await silent.shop.run({})).result.terminalReason).toBe('budget_limit');
  expect([unpriced, silent].map(({ model }) => model.requests.length)).toEqual([0, 1]);
  expect((await unpriced.run({})).result.terminalReason).toBe('completed');
});
