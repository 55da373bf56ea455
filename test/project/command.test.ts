import fc from 'fast-check';
import { expect, test } from 'vitest';
import { expandCommand, splitArguments } from '../../src/project/command.ts';
import { scratch } from './folder.ts';

async function expand(template: string, args: string[] | string, place = scratch(), trusted = false) {
  const { parts } = await expandCommand({ name: 'c', description: '', template, trusted }, args, place);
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
  ['Fix $1. Then $1,$2 in $1/src, $1.md and `$2`', ['a', 'b'], 'Fix a. Then a,b in a/src, a.md and `b`'],
  ['Fix $1 for $5', ['a', 'b'], 'Fix a b for $5'],
  ['\\$1 \\$ARGUMENTS \\$HOME C:\\\\$1', ['a'], '$1 $ARGUMENTS $HOME C:\\a'],
  ['```\necho $1 $ARGUMENTS\n```\n$1', ['a'], '```\necho a a\n```\na'],
  ["```sh\ngh pr view $1 | awk '{print $2}'\n```", ['7'], "```sh\ngh pr view 7 | awk '{print $2}'\n```"],
  ['~~~\nf() { echo "\\$1" \\$HOME \\\\$1 $1,500; }\n~~~', ['a'], '~~~\nf() { echo "$1" \\$HOME \\\\a $1,500; }\n~~~'],
])('%j with %j', async (template, args, text) => expect(await expand(template, args)).toEqual([text]));

test.each([
  'It costs $1,500 or $2.5M',
  '$1.50, $5k, $3/month, $2 per seat, $1 million',
  'Run:\n```sh\nawk "{print \\$2}"\n```',
  "~~~~\n~~~\nawk '\n{print $1}'\n~~~~",
  "Run `awk -F, '{print $1}'`",
])('prices and awk programs stay as they are: %j', async (template) => {
  expect(await expand(template, ['a', 'b', 'c', 'd', 'e'])).toEqual([`${template}\n\na b c d e`]);
});

test.each([
  ["awk '{print $1}'", ['a'], '$1'],
  ['Fix $1 for $5', ['a'], '$5'],
  ['Charge $1/month', ['a'], '$1'],
  ['View ${1}', ['a'], '${1}'],
  ["awk '{print $1}'", [], undefined],
  ["awk '{print $2}' $1", ['a'], undefined],
  ['Fix $1 for \\$5, $20 or $2.50', ['a'], undefined],
])('%j with %j warns that it left %s', async (template, args, left) => {
  const { warning } = await expandCommand({ name: 'c', description: '', template, trusted: false }, args, scratch());
  expect(warning).toEqual(left && expect.stringContaining(`left ${left} `));
});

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
