import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import fc from 'fast-check';
import { build } from 'rolldown';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { parseTranscript } from '../../src/session/format.ts';
import { buildHistory } from '../../src/session/history.ts';
import type { SessionEntry } from '../../src/session/session.ts';
import { SessionStore } from '../../src/session/store.ts';

const root = fs.mkdtempSync(join(tmpdir(), 'sessions-'));
const scratch = () => fs.mkdtempSync(join(root, 'data-'));
const writer = join(root, 'writer.cjs');
beforeAll(async () => {
  await build({ input: 'test/session/writer.ts', platform: 'node', output: { file: writer, format: 'cjs' } });
});
afterAll(() => fs.rmSync(root, { recursive: true }));

const said = (text: string): SessionEntry => ({
  type: 'message',
  id: text,
  message: { role: 'user', content: [{ type: 'text', text }] },
});
const refusal = (reason: string, message: RegExp) =>
  expect.objectContaining({ reason, message: expect.stringMatching(message) });
/** File times move in ticks of up to 10 ms. */
const tick = () => new Promise((resolve) => setTimeout(resolve, 15));

function stored(...entries: SessionEntry[]) {
  const folder = scratch();
  const store = new SessionStore(folder);
  const session = store.create({ dir: '/w', id: 's' });
  for (const entry of entries) session.append(entry);
  session.close();
  return { folder, store, file: join(folder, 'sessions/s.jsonl') };
}

function start(folder: string, mode: string) {
  const child = spawn(process.execPath, [writer, folder, mode]);
  onTestFinished(() => void child.kill('SIGKILL'));
  const lines = createInterface({ input: child.stdout })[Symbol.asyncIterator]();
  return { child, next: async (): Promise<string | undefined> => (await lines.next()).value };
}

describe.each([
  ['on disk', () => new SessionStore(scratch())],
  ['in memory', () => new SessionStore(undefined)],
])('a store %s', (_, newStore) => {
  test('gives back what was added, signatures too, with the latest settings', () => {
    const store = newStore();
    const reasoning = { type: 'reasoning', text: '', providerOptions: { anthropic: { signature: 'c2ln' } } } as const;
    const entries: SessionEntry[] = [
      { type: 'settings', title: 'one', model: 'a/b' },
      said('line\nbreak \u2028 🌍'),
      { type: 'message', id: 'm', message: { role: 'assistant', content: [reasoning] }, costUSD: null },
      { type: 'settings', title: 'two' },
    ];
    const session = store.create({ dir: '/w' });
    for (const entry of entries) session.append(entry);
    expect(store.read(session.id)).toEqual(entries);
    session.close();
    expect(store.open(session.id)).toMatchObject({ dir: '/w', entries, settings: { title: 'two', model: 'a/b' } });
    expect(store.list()).toEqual([{ id: session.id, dir: '/w', title: 'two', updated: expect.any(Number) }]);
  });

  test('has one writer, while a fork goes its own way', () => {
    const store = newStore();
    const session = store.create({ dir: '/w', id: 's' });
    session.append(said('a'));
    expect(() => store.open('s')).toThrow(refusal('invalid_input', /in use by process \d+.*--fork/));
    const fork = store.create({ dir: '/other' }, store.read('s'));
    fork.append(said('b'));
    session.close();
    expect([store.read('s'), store.read(fork.id)]).toEqual([[said('a')], [said('a'), said('b')]]);
    expect(() => store.create({ dir: '/w', id: 's' })).toThrow(refusal('invalid_input', /exists/));
    expect(store.open('s').entries).toHaveLength(1);
  });

  test('lists roots by their last use, and never continues a child', async () => {
    const store = newStore();
    const a = store.create({ dir: '/w', id: 'a' });
    await tick();
    store.create({ dir: '/w', id: 'b' });
    await tick();
    a.append(said('later'));
    await tick();
    store.create({ dir: '/w', id: 'child', parentID: 'b' });
    store.create({ dir: `/${'long'.repeat(900)}`, id: 'c' });
    const ids = (filter?: object) => store.list(filter).map(({ id }) => id);
    expect([store.latest('/w'), store.latest('/none')]).toEqual(['a', undefined]);
    expect([ids(), ids({ dir: '/w' }), ids({ after: 'c', limit: 1 })]).toEqual([['c', 'a', 'b'], ['a', 'b'], ['a']]);
  });

  test('deletes a whole family, or none of it', () => {
    const store = newStore();
    store.create({ dir: '/w', id: 'root' }).close();
    store.create({ dir: '/w', id: 'child', parentID: 'root' }).close();
    store.create({ dir: '/w', id: 'cousin', parentID: 'other' }).close();
    const grandchild = store.create({ dir: '/w', id: 'grandchild', parentID: 'child' });
    const left = () => ['root', 'child', 'grandchild', 'cousin'].filter((id) => store.has(id));
    expect(() => store.delete('root')).toThrow(/in use/);
    expect(left()).toHaveLength(4);
    grandchild.close();
    store.delete('root');
    expect(left()).toEqual(['cousin']);
    expect(() => store.open('root')).toThrow(refusal('invalid_input', /no session "root".*sessions list/));
  });
});

describe('files', () => {
  test('any id is its own session, inside the folder', () => {
    const folder = scratch();
    const store = new SessionStore(join(folder, 'data'));
    const random = fc.sample(fc.string({ unit: 'binary', minLength: 1 }), { seed: 1, numRuns: 30 });
    const ids = [
      ...new Set([
        '../../x',
        '/',
        '.',
        '..',
        'a',
        'A',
        'a.child',
        'pr/7',
        '\0',
        '\ud800',
        '\ud801',
        'é'.repeat(1024),
        ...random,
      ]),
    ];
    for (const id of ids) store.create({ dir: '/w', id }).close();
    expect(
      store
        .list()
        .map(({ id }) => id)
        .toSorted(),
    ).toEqual(ids.toSorted());
    for (const id of ids) store.delete(id);
    expect(fs.readdirSync(folder, { recursive: true })).toEqual(['data', 'data/sessions']);
    for (const id of ['', 'x'.repeat(1025)]) expect(() => store.create({ dir: '/w', id })).toThrow(/1 to 1024/);
  });

  test('are private, and hold no key', () => {
    const folder = scratch();
    const secrets = new Secrets();
    secrets.add('sk-made-up-key');
    const session = new SessionStore(folder, secrets).create({ dir: '/w' });
    session.append(said('use sk-made-up-key'));
    session.append({ type: 'settings', title: 'sk-made-up-key' });
    session.close();
    const files = fs.readdirSync(join(folder, 'sessions')).map((name) => join(folder, 'sessions', name));
    expect([join(folder, 'sessions'), ...files].map((path) => fs.statSync(path).mode & 0o777)).toEqual([
      0o700, 0o600, 0o600,
    ]);
    for (const path of files) expect(fs.readFileSync(path, 'utf8')).toMatch(/^(?![^]*sk-made)[^]*\[masked\]/);
  });

  test('cut at any byte lose only the torn line, and can be added to', () => {
    const entries = [said('é🌍'), said('two')];
    const { store, file } = stored(...entries);
    const bytes = fs.readFileSync(file);
    for (let size = bytes.indexOf('\n'); size <= bytes.length; size++) {
      fs.writeFileSync(file, bytes.subarray(0, size));
      const session = store.open('s');
      session.append(said('next'));
      session.close();
      const whole = bytes.toString('latin1', 0, size + 1).split('\n').length - 2;
      expect(store.read('s')).toEqual([...entries.slice(0, whole), said('next')]);
    }
  });

  test('work after an editor added a BOM, CRLF and blank lines', () => {
    const { store, file } = stored(said('a'));
    fs.writeFileSync(file, `\ufeff\r\n${fs.readFileSync(file, 'utf8').replaceAll('\n', '\r\n\r\n')}`);
    store.open('s').append(said('b'));
    expect([store.read('s'), store.latest('/w')]).toEqual([[said('a'), said('b')], 's']);
  });

  test.each([
    ['"role":"user"', '"role":', /s\.jsonl is damaged at line 2/],
    ['"text":"b"', '"text":7', /damaged at line 3/],
    ['"session"', '"other"', /damaged at line 1/],
    ['"version":1', '"version":2', /format 2.*Upgrade/],
  ])('with %s changed to %s are refused and left alone, but can be deleted', (from, to, message) => {
    const { store, file, folder } = stored(said('a'), said('b'));
    const text = fs.readFileSync(file, 'utf8').replace(from, to);
    fs.writeFileSync(file, text);
    expect(() => store.open('s')).toThrow(refusal('invalid_input', message));
    expect(() => store.list()).not.toThrow();
    expect(fs.readFileSync(file, 'utf8')).toBe(text);
    store.delete('s');
    expect(fs.readdirSync(join(folder, 'sessions'))).toEqual([]);
  });

  test('with any value swapped in give a history or a refusal', () => {
    const call = { toolCallId: 'c', toolName: 'read' };
    const { file } = stored(
      said('a'),
      {
        type: 'message',
        id: 'b',
        message: { role: 'assistant', content: [{ type: 'tool-call', ...call, input: {} }] },
      },
      {
        type: 'message',
        id: 'c',
        message: { role: 'tool', content: [{ type: 'tool-result', ...call, output: { type: 'text', value: '' } }] },
      },
      { type: 'summary', id: 'd', text: 't', keepFrom: 'b' },
    );
    const lines = fs
      .readFileSync(file, 'utf8')
      .trim()
      .split('\n')
      .map((line) => JSON.parse(line));
    const outcomes = new Set<string>();
    fc.assert(
      fc.property(fc.nat(45), fc.jsonValue({ maxDepth: 2 }), (place, junk) => {
        let at = 0;
        const text = lines.map((line) => `${JSON.stringify(line, (_key, value) => (at++ === place ? junk : value))}\n`);
        try {
          buildHistory(parseTranscript(Buffer.from(text.join('')), file).entries);
          outcomes.add('read');
        } catch (error) {
          outcomes.add(Failure.from(error).reason);
        }
      }),
      { seed: 1, numRuns: 2000 },
    );
    expect(outcomes).toEqual(new Set(['read', 'invalid_input']));
  });

  test('that cannot be created name the way out', () => {
    const { file } = stored();
    const create = () => new SessionStore(file).create({ dir: '/w' });
    expect(create).toThrow(refusal('setup_failed', /ENOTDIR.*--no-save/));
    expect(create).toThrow(expect.objectContaining({ code: 'INVOCATION_SESSION_CREATE_FAILED' }));
  });

  test('stay readable when a write runs out of room half way', () => {
    const { folder, store } = stored(said('a'));
    const output = execFileSync('sh', ['-c', 'ulimit -f 8; exec "$@"', 'sh', process.execPath, writer, folder, 'fill']);
    expect(String(output)).toMatch(/^output_failed .*EFBIG.*--no-save/);
    expect(store.open('s').entries).toMatchObject([{ id: 'a' }, { id: 'small' }]);
  });

  test.runIf(fs.existsSync('/proc'))('are not kept open', () => {
    const store = new SessionStore(scratch());
    const before = fs.readdirSync('/proc/self/fd').length;
    for (let count = 0; count < 100; count++) store.create({ dir: '/w' }).append(said('a'));
    expect(fs.readdirSync('/proc/self/fd').length).toBeLessThanOrEqual(before);
  });
});

describe('locks', () => {
  test('SIGKILL at any moment loses no entry that was stored, and frees the session', async () => {
    const { folder, store } = stored();
    for (let round = 0; round < 4; round++) {
      const { child, next } = start(folder, 'append');
      let count = await next();
      expect(() => store.open('s')).toThrow(`in use by process ${child.pid}`);
      child.kill('SIGKILL');
      const exited = once(child, 'exit');
      for (let line; (line = await next());) count = line;
      await exited;
      const session = store.open('s');
      expect(session.entries.length).toBeGreaterThanOrEqual(Number(count));
      expect(session.entries).toMatchObject(session.entries.map((_, index) => ({ id: String(index) })));
      session.close();
    }
  });

  test('of several processes that race for a stale lock, exactly one wins', async () => {
    const { folder, store } = stored();
    const racers = Array.from({ length: 4 }, () => start(folder, 'race'));
    await Promise.all(racers.map(({ next }) => next()));
    for (let round = 0; round < 100; round++) {
      store.create({ dir: '/w', id: `r${round}` }).close();
      fs.mkdirSync(join(folder, `sessions/r${round}.lock`));
      fs.writeFileSync(join(folder, `sessions/r${round}.lock/elsewhere+1+1+claim`), '');
      for (const { child } of racers) child.stdin.write(`r${round}`);
      const results = await Promise.all(racers.map(({ next }) => next()));
      expect(results.map(String).toSorted()).toEqual(['invalid_input', 'invalid_input', 'invalid_input', 'won']);
    }
  });

  test.each([
    ['another machine', 0],
    ['an earlier process with this pid', 2],
  ])('a lock from %s is taken over, and its owner can write no more', (_, field) => {
    const { folder, store } = stored();
    const old = store.open('s');
    const lock = join(folder, 'sessions/s.lock');
    const owner = fs.readdirSync(lock)[0]!;
    fs.renameSync(join(lock, owner), join(lock, owner.split('+').with(field, '1').join('+')));
    const session = store.open('s');
    expect(() => old.append(said('old'))).toThrow(refusal('output_failed', /took it over/));
    old.close();
    session.append(said('new'));
    expect(store.read('s')).toEqual([said('new')]);
  });
});
