import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expandCommand, splitArguments } from '../../src/workspace/command.ts';
import { scratch } from './folder.ts';

async function expand(template: string, args: string[] | string, place = scratch(), trusted = false) {
  const parts = await expandCommand({ name: 'c', description: '', template, trusted }, args, place);
  return parts.map((part) => (part.type === 'text' ? part.text : part.mediaType));
}

test.each([
  ['Fix $ARGUMENTS.', ['a', 'b c'], 'Fix a b c.'],
  ['$2|$1', ['a b', 'c', 'd'], 'c d|a b'],
  ['$1|$2', ['$2 $&', '$$ $ARGUMENTS'], '$2 $&|$$ $ARGUMENTS'],
  ['$1|$2|', ['a'], 'a||'],
  ['Go', ['a', 'b'], 'Go\n\na b'],
  ['Go', [], 'Go'],
  ['Only $2', ['a', 'b'], 'Only b\n\na'],
  ['$1 costs $20 !`date`', ['a', 'b'], 'a b costs $20 !`date`'],
  ['$ARGUMENTS', `"a  b"\nit's`, `"a  b"\nit's`],
  ['$1|$2', `"a b" it's\n"so"`, `a b|it's\n"so"`],
  ['$1|$2', `a "b c"`, 'a|b c'],
])('%j with %j', async (template, args, text) => expect(await expand(template, args)).toEqual([text]));

test('@file counts in the template only, and only when it names a file', async () => {
  const place = scratch({ 'repo/a.md': 'A', 'repo/b.md': 'B' });
  expect(await expand('See @a.md, (@a.md). Ask @sam or me@b.md: $1 @$2', ['@b.md', 'b.md'], place)).toEqual([
    'See @a.md, (@a.md). Ask @sam or me@b.md: @b.md @b.md',
    '<file path="a.md">\nA\n</file>',
  ]);
});

test.each(['@.env', '@../key', '@~/key'])("%s is refused to the workspace's command, not the user's", async (text) => {
  const place = scratch({ 'repo/.env': 'SECRET', key: 'SECRET' });
  await expect(expand(text, [], place)).rejects.toMatchObject({ reason: 'invalid_input' });
  expect((await expand(text, [], place, true))[1]).toContain('SECRET');
});

test('a template cannot multiply its arguments without bound', async () => {
  await expect(expand('$1'.repeat(100_000), ['x'.repeat(100_000)])).rejects.toThrow('grows past 32 MiB');
});

test('every argument reaches the model as typed, whatever the template', async () => {
  const place = scratch();
  const piece = fc.constantFrom('$1', '$2', '$9', '$ARGUMENTS', '$', '$&', '@', ' ', '"', "'", '\n', '\0', '0');
  const text = fc.array(fc.oneof(piece, fc.stringMatching(/^[\w!-+]{0,3}$/))).map((pieces) => pieces.join(''));
  await fc.assert(
    fc.asyncProperty(text, fc.oneof(fc.array(text), text), async (template, args) => {
      const [expanded] = await expand(template, args, place);
      return (typeof args === 'string' ? splitArguments(args) : args).every((word) => expanded!.includes(word));
    }),
    { seed: 1, numRuns: 2000 },
  );
});

test('quoted words come back whole', () => {
  const words = fc.array(fc.string().filter((word) => !word.includes('"')));
  fc.assert(
    fc.property(words, (list) => {
      expect(splitArguments(list.map((word) => `"${word}"`).join(' '))).toEqual(list);
    }),
    { seed: 1 },
  );
});

test('a template cannot attach without bound', async () => {
  const template = Array.from({ length: 1001 }, (_, index) => `@${index}/../`).join(' ');
  await expect(expand(template, [])).rejects.toThrow('at most 1000');
});
