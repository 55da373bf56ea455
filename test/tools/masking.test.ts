import { jsonSchema } from 'ai';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { convertExtraTools } from '../../src/frontends/library/tools.ts';
import { toolbox } from './toolbox.ts';

const KEY = 'sk-QZ7JXW9VKQZ4JXW8VKQZ3JXW6VKQZ5JXW2VK';
/** Nothing but the key holds two of these characters in a row. */
const PIECE = /[QZJXWV][QZJXWVK\d]/;

function withKey(files: Record<string, string>) {
  const box = toolbox(files);
  box.secrets.add(KEY);
  return box;
}

test('grep masks a key wherever its cut falls', async () => {
  const lines = Array.from({ length: 50 }, (_, at) => `${'a'.repeat(455 + at)}${KEY} ${'b'.repeat(99)}`);
  const output = await withKey({ file: lines.join('\n') }).output('grep', { pattern: 'a' });
  expect(output.split('\n')).toHaveLength(50);
  expect(output).toContain('a[masked] b');
  expect(output).not.toMatch(PIECE);
});

test.each(['TOKEN', 'TOKEN=', '^é', 'TOKEN=.*', '\\bTOKEN\\b', 'end$', ''])(
  'grep for "%s" finds a line that holds a key',
  async (pattern) => {
    expect(await withKey({ file: `é TOKEN=${KEY} end\r\n` }).output('grep', { pattern })).toBe(
      'file:1:é TOKEN=[masked] end',
    );
  },
);

test('grep names the lines whose keys it did not search, whether or not the pattern is in the key', async () => {
  const { output } = withKey({ 'a.txt': `plain\nT=${KEY} ${KEY}`, 'b.md': 'plain', '.env': `T=${KEY}` });
  const note = '[Keys are masked and not searched. A match could be inside the key at a.txt:2.]';
  for (const pattern of ['sk-Q', 'sk-wrong']) {
    expect(await output('grep', { pattern })).toBe(`[No matches.]\n${note}`);
  }
  expect(await output('grep', { pattern: 'plain', path: 'a.txt' })).toBe(`a.txt:1:plain\n${note}`);
  expect(await output('grep', { pattern: 'sk-Q', include: '*.md' })).toBe('[No matches.]');
});

test('what grep lists does not depend on a key', async () => {
  const other = `zz-${KEY.slice(3).toLowerCase()}-longer`;
  const boxes = [KEY, other].map((key) => withKey({ file: `T=${key} end\nplain\n${'x'.repeat(600)} ${key}` }));
  boxes[1]!.secrets.add(other);
  const guesses = ['sk-Q', 'T=s', 'T=[^s]', 'VK end', '=.{39} '];
  const fillers = ['masked', '=\\B', '=$', '(?-u:\\xff)', 'T=.*', 'end', '^.{0,13}$', 'nothing'];
  const pattern = fc.tuple(fc.constantFrom(...guesses), fc.constantFrom(...fillers)).map((parts) => parts.join('|'));
  const property = fc.asyncProperty(pattern, async (each) => {
    const [first, second] = await Promise.all(boxes.map(({ output }) => output('grep', { pattern: each })));
    expect(first).toBe(second);
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

test.each([
  ['at the cut', `${KEY}${'a'.repeat(51_180)}`, 'cat file'],
  ['at the start of what is kept in memory', `${KEY}.`.repeat(30_000), 'cat file'],
  ['when time runs out', KEY.slice(0, -5), 'cat file; sleep 600'],
])('bash shows no part of a key %s', async (_name, file, command) => {
  const timeout = command.includes('sleep') ? 1000 : undefined;
  const output = await withKey({ file })
    .output('bash', { command, timeout })
    .catch((error) => error.message);
  expect(output).toContain('[masked]');
  expect(output.replaceAll(KEY, '')).not.toMatch(PIECE);
});

test('what an extra tool returns or throws is masked and then cut', async () => {
  const text = `${'a'.repeat(51_180)}${KEY}${'b'.repeat(99)}`;
  const execute = ({ fail }) => (fail ? Promise.reject(new Error(text)) : text);
  const [tool] = await convertExtraTools({ t: { inputSchema: jsonSchema({}), execute } });
  const secrets = new Secrets();
  secrets.add(KEY);
  const expected = /a\[masked\]b{12}\n\[Cut after/;
  expect((await tool!.run({}, { secrets })).output).toMatch(expected);
  await expect(tool!.run({ fail: true }, { secrets })).rejects.toThrow(expected);
});
