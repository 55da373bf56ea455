// Random scripts of turns, faults, children and abort moments. `checked` holds every stream to the contract; the
// assertions here compare it with what the server really did.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type ModelRequest, type Turn, wires } from '../support/model-server.ts';
import { read, task, trial } from '../support/trial.ts';

const soon = { 'retry-after-ms': '1' };
const good: Turn[] = [
  { text: 'Done.' },
  { calls: [read(), read('missing.txt')] },
  { calls: [task('child')] },
  { calls: [task('child'), task('child'), read()] },
  { calls: [{ name: 'task', input: { ...task('child').input, background: true } }] },
  { calls: [{ name: 'nope' }], gapMs: 3 },
  { text: 'More', finish: 'length' },
];
const bad: Turn[] = [
  { finish: 'error' },
  { finish: 'content-filter' },
  { finish: { raw: 'odd' } },
  { finish: null },
  { end: 'reset' },
  { end: 'hang' },
  { cutAt: 40 },
  { streamError: { status: 500, thenStop: true } },
  { status: 400 },
  { status: 503, headers: soon },
].map((fault) => ({ text: 'SPOILT', calls: [read('spoilt.txt')], ...fault }) as Turn);

const turn = fc.record({
  shape: fc.oneof({ weight: 3, arbitrary: fc.constantFrom(...good) }, fc.constantFrom(...bad)),
  usage: fc.option(fc.record({ input: fc.nat(999), output: fc.nat(99) }), { freq: 6 }),
});
const story = fc.record({
  wire: fc.constantFrom(...wires),
  script: fc.array(turn, { minLength: 2, maxLength: 10, size: 'max' }),
  maxRetries: fc.nat(1),
  abort: fc.option(fc.record({ atRequest: fc.nat(5), afterMs: fc.nat(20) }), { freq: 2 }),
});
type Story = typeof story extends fc.Arbitrary<infer Value> ? Value : never;

async function check({ wire, script, maxRetries, abort }: Story, subprocess: boolean) {
  const cancel = new AbortController();
  const played: Turn[] = [];
  let lastOfRoot: Turn | undefined;
  const turns = ({ messages }: ModelRequest, index: number): Turn => {
    if (index === abort?.atRequest) setTimeout(() => cancel.abort(), abort.afterMs);
    const { shape, usage } = script[index] ?? { shape: good[0]!, usage: { input: 1, output: 1 } };
    if (messages[0]!.text !== 'child') lastOfRoot = shape;
    return (played[index] = { ...shape, usage });
  };
  const setting = { maxRetries, idleTimeout: '1s', signal: cancel.signal, subprocess };
  const { events, all, result, requests } = await trial(wire, turns, setting);

  const spans = (ended: boolean) =>
    events.flatMap((event) => ('span' in event && 'terminalReason' in event === ended ? event.spanID : [])).toSorted();
  expect(spans(true)).toEqual(spans(false));
  expect(events.map(({ seq }) => seq)).toEqual([...events.keys()]);
  expect(result.span.attributes['process.exit.code']).toBe(result.exitCode);
  expect(result.terminalReason).not.toBe('internal_error');
  expect(requests.filter(({ rejected }) => rejected)).toEqual([]);

  const attempts = [...all('message_complete'), ...all('subagent_message_complete')];
  const sum = (counts: (number | null | undefined)[]) => counts.reduce<number>((all, count) => all + (count ?? 0), 0);
  const sent = sum(played.map(({ usage }) => usage?.input));
  expect(result.usage.inputTokens ?? 0).toBe(sum(attempts.map(({ usage }) => usage.inputTokens)));
  expect(result.usage.inputTokens ?? 0).toBeLessThanOrEqual(sent);
  if (result.usage.status === 'reported') expect(result.usage.inputTokens).toBe(sent);

  expect(JSON.stringify([result.text, all('text'), all('tool_start')])).not.toMatch(/spoilt/i);
  if (result.exitCode === 0) expect(lastOfRoot).toBe(good[0]);
  else if (!cancel.signal.aborted) expect(lastOfRoot).not.toBe(good[0]);
}

test('whatever happens, spans end once, usage adds up and the verdict is true', async () => {
  // Runs mostly wait, so each sample is several at once, one of them in the built command.
  const stories = fc.array(story, { minLength: 10, maxLength: 10 });
  await fc.assert(
    fc.asyncProperty(stories, async (batch) => {
      await Promise.all(batch.map((one, at) => check(one, at === 0)));
    }),
    { seed: 2, numRuns: 6, endOnFailure: true },
  );
});
