import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { PassThrough } from 'node:stream';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { receiveMessages } from '../../src/environment/sandbox/messages.ts';
import { removeCredentials } from '../../src/environment/sandbox/settings-files.ts';
import { splitFences } from '../../src/project/fences.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { headerLine, parseTranscript } from '../../src/session/format.ts';
import { verify } from '../../src/trace/verify.ts';
import { anyRun, record, sourceOf } from '../trace/streams.ts';
import { type Parser, parsers } from './parsers.ts';
import { jsonFrom, limit, replaceValue, round, splitBytes, textFrom } from './rounds.ts';

/** Each setting as git itself reads it: its name, and its value on a second line. It gives none for a broken config. */
function listGitSettings(input: string) {
  const { stdout, status } = spawnSync('git', ['config', '--file', '-', '--list', '-z'], { input, encoding: 'utf8' });
  return status === 0 ? stdout.split('\0').map((setting) => setting.trim()) : [];
}

test.each(Object.entries<Parser>(parsers))('%s is read or refused, whatever its text', limit, async (_, parser) => {
  const property = fc.asyncProperty(textFrom(parser.tokens), async (text) => {
    try {
      await parser.parse(text);
    } catch (error: any) {
      if (!(error instanceof Failure) && !(parser.throwsErrors && error.constructor === Error)) throw error;
    }
  });
  await fc.assert(property, round(150));
});

test('the pieces of Markdown join to give it again', limit, () => {
  const property = fc.property(textFrom(parsers['front matter'].tokens), (markdown) => {
    expect(splitFences(markdown).reduce((joined, { text }) => joined + text, '')).toBe(markdown);
  });
  fc.assert(property, round(200));
});

test(
  'a filtered git config has no value that git reads as a credential, and every other setting of its core',
  limit,
  () => {
    const statement = fc.tuple(
      fc.constantFrom(
        '[core]',
        '[http]',
        '[remote "a]"]',
        '[credential]',
        '[Core.a]',
        '# note',
        'bare',
        'a = VALUE',
        'token = VALUE',
        'token="VALUE"',
      ),
      fc.constantFrom('\n', '\n', '\n\t', ' ', '', '\r\n', '\\\n', ' \\\\\n', '\\\r\n'),
    );
    const property = fc.property(fc.array(statement, { maxLength: 6 }), (statements) => {
      const text = `[core]\n${statements.map(([words, end], at) => words.replace('VALUE', `value${at}`) + end).join('')}`;
      const filtered = removeCredentials(text, 'git');
      const settings = listGitSettings(text);
      const credentials = settings.filter((setting) => /^(http|credential)\.|^[^\n]*\.token\n/.test(setting));
      for (const value of credentials.join().match(/value\d/g) ?? []) expect(filtered).not.toContain(value);
      const harmless = settings.filter((setting) => setting.startsWith('core.') && !setting.includes('token'));
      expect(listGitSettings(filtered)).toEqual(expect.arrayContaining(harmless));
    });
    fc.assert(property, round(60));
  },
);

test('a session file that is cut at any byte gives the entries before the cut', limit, () => {
  const property = fc.property(fc.array(fc.string({ unit: 'grapheme' })), fc.nat(), (titles, choice) => {
    const entries = titles.map((title) => ({ type: 'settings', title }));
    const header = Buffer.from(headerLine({ id: 'a', dir: '/work' }));
    const body = Buffer.from(entries.map((entry) => `${JSON.stringify(entry)}\n`).join(''));
    const cut = choice % (body.length + 1);
    // A line that lacks only its line break is whole.
    const whole = body.subarray(0, cut + 1).filter((byte) => byte === 10).length;
    const read = parseTranscript(Buffer.concat([header, body.subarray(0, cut)]), 'session');
    expect(read.entries).toEqual(entries.slice(0, whole));
  });
  fc.assert(property, round(200));
});

test(
  'a stream with a line lost, repeated or moved is not whole, and one with any value changed gets a report',
  limit,
  async () => {
    const value = jsonFrom(
      ['type', 'calls', 'spanID'],
      ['completed', 'session_start', 'tool_use', 'invocation_complete'],
    );
    const property = fc.asyncProperty(anyRun, fc.nat(), fc.nat(), value, async (work, first, second, replacement) => {
      const events = await record(work);
      const [from, to] = [first % events.length, second % events.length];
      const without = events.toSpliced(from, 1);
      const changed = [without, events.toSpliced(to, 0, events[from]!)];
      if (from !== to) changed.push(without.toSpliced(to, 0, events[from]!));
      for (const each of changed) expect((await verify(sourceOf(each))).state).not.toBe('whole');
      const { message } = await verify(sourceOf(events.with(from, replaceValue(events[from], second, replacement))));
      expect(message).not.toBe('');
    });
    await fc.assert(property, round(40));
  },
);

test("the sandbox's messages arrive whole however they are split, until a line is no message", limit, async () => {
  const messages = fc.array(
    fc.record({ id: fc.nat(), message: fc.string({ unit: 'grapheme' }) }, { noNullPrototype: true }),
  );
  const property = fc.asyncProperty(messages, fc.array(fc.nat()), fc.string(), async (sent, offsets, junk) => {
    const lines = [...sent.map((message) => JSON.stringify(message)), `}${junk}`, '{"id":"late"}', ''];
    const channel = new PassThrough();
    const received: unknown[] = [];
    receiveMessages(channel, (message) => received.push(message));
    for (const piece of splitBytes(Buffer.from(lines.join('\n')), offsets)) channel.write(piece);
    await once(channel, 'close');
    expect(received).toEqual(sent);
  });
  await fc.assert(property, round(100));
});

// Each of these once took quadratic time, which at this size outlasts the test's time limit.
test.each([
  ['a registry setting', '', '/'],
  ["Maven's settings", '', '<!--'],
  ['a git config', '', ' ['],
  ['a setup.cfg', 'a', ' '],
  ['a build.gradle', '', '/* '],
  ["a check's output", '\x1b]', '#;'],
] as const)('%s of a million repeated characters is read', (name, start, piece) => {
  expect(parsers[name].parse(`${start}${piece.repeat(1_000_000 / piece.length)}a`)).toBeDefined();
});

test('a script that keeps entering folders is followed only as far as a path can go', () => {
  expect(parsers["a check's script"].parse('cd folder\n'.repeat(5000)).folders.size).toBeLessThan(1000);
});

test.each([
  ["a check's script", '$('.repeat(20_000), 'too deeply nested'],
  ['a build.gradle', '{'.repeat(1000), 'nested more than 100'],
  ["Claude Code's rule on paths", `a;${' '.repeat(1_000_000)}b`, 'over 4096 characters'],
] as const)('%s is refused past its limit', (name, text, message) => {
  expect(() => parsers[name].parse(text)).toThrow(message);
});
