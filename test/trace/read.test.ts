import { Readable } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { MAX_LINE, readEvents } from '../../src/trace/read.ts';
import { verify } from '../../src/trace/verify.ts';
import { attempt, busy, ndjson, record, session, sourceOf } from './streams.ts';

const events = await record(session(attempt({ text: 'naïve 日本語 😀' })));
const text = ndjson(events);

async function read(source) {
  const all = [];
  for await (const numbered of readEvents(source)) all.push(numbered);
  return all;
}

test('a BOM, CRLF, blank lines and no last newline change nothing but line numbers', async () => {
  const saved = `\ufeff${text.trimEnd().replaceAll('\n', '\r\n \r\n')}`;
  const expected = events.map((event, index) => ({ event, line: index * 2 + 1 }));
  expect(await read(sourceOf(saved))).toEqual(expected);
  expect(await read(Readable.from([saved]))).toEqual(expected);
});

test('the bytes may be split anywhere', async () => {
  const bytes = Buffer.from(text);
  for (const size of [1, 7, 1000]) {
    const chunks = Array.from({ length: bytes.length / size + 1 }, (_, n) => bytes.subarray(n * size, (n + 1) * size));
    expect((await read(Readable.from(chunks))).map(({ event }) => event)).toEqual(events);
  }
});

test('later additions to schema 1 are tolerated', async () => {
  const added = { ...events[1], type: 'something_new', span: 7 };
  const later = events.toSpliced(2, 0, added).map((event, seq) => ({ ...event, seq, extra: true }));
  expect(await verify(sourceOf(later))).toMatchObject({ exitCode: 0, events: later.length });
});

test.each([
  ['npm warn deprecated', 'line 3: it is not JSON: "npm warn deprecated"'],
  ['{"type":"text","par', 'line 3: it is not JSON'],
  ['[1]', 'line 3: it is not an event'],
  [JSON.stringify({ ...events[2], schemaVersion: '2' }), 'line 3: it is not an event of schema 1: schemaVersion'],
  [JSON.stringify({ ...events[2], span: {} }), 'line 3: it is not an event of schema 1: span.name'],
])('damage is named by its line: %#', async (line, message) => {
  await expect(read(sourceOf(text.split('\n').with(2, line).join('\n')))).rejects.toThrow(message);
});

test('a line far into a stream is judged as an early one is', async () => {
  const outcome = (source) =>
    read(sourceOf(source)).then(
      ([{ event }]) => event,
      (error) => error.message.replace(/\d+/, ''),
    );
  const changes = fc.tuple(
    fc.constantFrom(...events),
    fc.nat(),
    fc.option(fc.jsonValue({ maxDepth: 1 }), { nil: undefined }),
  );
  const judgedAlike = fc.asyncProperty(changes, async ([event, at, value]) => {
    const keys = [...Object.keys(event), 'extra'];
    const line = `${JSON.stringify({ ...event, [keys[at % keys.length]]: value })}\n`;
    expect(await outcome('\n'.repeat(2000) + line)).toEqual(await outcome(line));
  });
  await fc.assert(judgedAlike, { seed: 1, numRuns: 300 });
});

test.each([' ', '\r'])('events that are joined by %j are damage, not a run to try again', async (joint) => {
  expect(await verify(sourceOf(text.replaceAll('\n', joint)))).toMatchObject({ exitCode: 65, line: 1 });
});

test('an endless line is refused at the limit', async () => {
  const chunk = 'x'.repeat(MAX_LINE / 16);
  async function* endless() {
    for (;;) yield chunk;
  }
  await expect(read(endless())).rejects.toThrow('line 1: it is longer than the limit of 134,217,728 characters');
});

test('a stream cut at any byte stops short, and is never damaged or a success', async () => {
  const bytes = Buffer.from(text.trimEnd());
  const property = fc.asyncProperty(fc.nat(bytes.length - 1), async (length) => {
    expect(await verify(Readable.from([bytes.subarray(0, length)]))).toMatchObject({ state: 'short', exitCode: 75 });
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});

test('corrupted bytes give a printable report, and never turn a failure into a success', async () => {
  const bytes = Buffer.from(ndjson(await record(busy).then((all) => all.slice(0, -1))));
  const changes = fc.array(fc.tuple(fc.nat(bytes.length - 1), fc.nat(255)), { minLength: 1, maxLength: 3 });
  const property = fc.asyncProperty(changes, async (all) => {
    const corrupted = Buffer.from(bytes);
    for (const [at, byte] of all) corrupted[at] = byte;
    const { exitCode, message } = await verify(Readable.from([corrupted]));
    expect([65, 75]).toContain(exitCode);
    expect(message).not.toMatch(/\p{Cc}/u);
  });
  await fc.assert(property, { seed: 1, numRuns: 300 });
});
