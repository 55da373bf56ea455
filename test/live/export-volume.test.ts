// Too slow for every test run: 100,000 spans, live and from a file.
import { expect, test } from 'vitest';
import { collector } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { truerun } from '../support/truerun.ts';

const SPANS = 100_000 + 101 + 2;

async function counter() {
  const ids = new Set<string>();
  const { env } = await collector({
    answer(response, { body }) {
      for (const [, id] of body.toString().matchAll(/"spanId":"(\w+)"/g)) ids.add(BigInt(`0x${id}`).toString());
      response.end();
    },
  });
  return { env, ids };
}

test('100,000 spans lose none, and a saved stream larger than the heap is sent', async () => {
  const turns = Array.from({ length: 100 }, (_, turn) => ({
    calls: Array.from({ length: 1000 }, () => ({ name: 'nothing', input: { turn } })),
  }));
  const box = sandbox({ 'many.json': JSON.stringify({ turns: [...turns, { text: 'Done.' }] }) });
  const [live, later] = [await counter(), await counter()];
  const args = ['run', '-m', 'script/many.json', '--no-save', '--events', 'run.ndjson', 'Do the task'];
  const { code, stderr } = await truerun(args, { box, env: live.env });
  expect({ code, warned: stderr.includes('warning'), spans: live.ids.size }).toEqual({
    code: 0,
    warned: false,
    spans: SPANS,
  });

  const env = { ...later.env, NODE_OPTIONS: '--max-old-space-size=80' };
  expect(await truerun(['export', 'run.ndjson'], { box, env })).toMatchObject({ code: 0, stderr: '' });
  expect(later.ids.size).toBe(SPANS);
});
