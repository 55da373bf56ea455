import { existsSync, readFileSync } from 'node:fs';
import { join, resolve } from 'node:path';
import { jsonSchema } from 'ai';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { convertExtraTools } from '../../src/frontends/library/tools.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';

test('no tool runs with an argument that it does not know, and the error names the right ones', async () => {
  const tools = [
    { name: 'drop', inputSchema: { type: 'object', properties: { table: { type: 'string' } } } },
    { name: 'any', inputSchema: { type: 'object' } },
  ];
  const command = [process.execPath, resolve('test/support/mcp-server.mjs'), JSON.stringify({ tools })];
  const config = JSON.stringify({ mcp: { db: { type: 'local', command } } });
  const box = sandbox({ 'out/a': '', 'pkg/out/a': '', log: 'one', 'config.json': config });
  const calls = [
    { name: 'bash', input: { command: 'rm -r out', cwd: 'pkg' } },
    { name: 'write', input: { filePath: 'log', content: 'two', append: true, mode: 'a' } },
    { name: 'edit', input: { filePath: 'log', oldString: 'one', newString: 'two', replace_all: true } },
    { name: 'task', input: { description: 'd', prompt: 'p', subagent_type: 'general', readonly: true } },
    { name: 'grep', input: { pattern: 'one', glob: '*.ts' } },
    { name: 'db_drop', input: { table: 'users', dry_run: true } },
    { name: 'db_any', input: { whatever: 1 } },
  ];
  const args = ['--allow', 'bash', '--config', 'config.json'];
  const { requests } = await play('openai-compatible', [{ calls }, { text: 'Done.' }], args, { box });
  expect(requests[1]!.messages.flatMap((message) => message.results).map(({ text }) => text)).toEqual([
    expect.stringMatching(/bash has no argument "cwd"\. It takes command, .*workdir/),
    expect.stringContaining('"append" or "mode"'),
    expect.stringMatching(/"replace_all".*replaceAll/),
    expect.stringContaining('task has no argument "readonly"'),
    expect.stringMatching(/"glob".*include/),
    expect.stringContaining('db_drop has no argument "dry_run". It takes table.'),
    'any',
  ]);
  expect([existsSync(join(box.dir, 'out/a')), readFileSync(join(box.dir, 'log'), 'utf8')]).toEqual([true, 'one']);
});

const parse = async (inputSchema: object, input: unknown) =>
  (await convertExtraTools({ t: { inputSchema, execute: () => '' } }))[0]!.parse(input);
const row = z.object({ id: z.number() });
const tagged = z.discriminatedUnion('kind', [
  row.extend({ kind: z.literal('one') }),
  z.object({ kind: z.literal('all') }),
]);
const tree = z.object({
  get children() {
    return z.array(tree);
  },
});
const listed = { type: 'object', properties: { id: {} } } as const;

test.each([
  [z.object({}), { force: true }, 't has no argument "force". It takes no arguments.'],
  [row, JSON.parse('{"id":1,"constructor":1}'), '"constructor"'],
  [z.object({ where: row.nullable() }), { where: { id: 1, org: 2 } }, 'where has no argument "org". It takes id.'],
  [z.object({ rows: z.array(row) }), { rows: [{ id: 1 }, { id: 2, x: 1 }] }, 'rows[1] has no argument "x"'],
  [z.object({ pair: z.tuple([z.string(), row]) }), { pair: ['a', { id: 2, x: 1 }] }, 'pair[1] has'],
  [z.object({ by: z.record(z.string(), row) }), { by: { a: { id: 1, x: 1 } } }, 'by.a has'],
  [z.object({ what: tagged }), { what: { kind: 'all', id: 1 } }, 'what has no argument "id"'],
  [tree, { children: [{ children: [], x: 1 }] }, 'children[0] has'],
  [jsonSchema({ allOf: [{ $ref: '#/$defs/a' }], $defs: { a: listed } }), { x: 1 }, '"x"'],
  [jsonSchema({ ...listed, oneOf: [{ required: ['id'] }] }), { id: 1, x: 1 }, '"x"'],
])('an unknown name is found at any depth: %#', async (schema, input, message) => {
  await expect(parse(schema, input)).rejects.toThrow(message);
});

test.each([
  [z.looseObject({ id: z.number() }), { id: 1, x: { y: 1 } }],
  [z.object({ data: z.unknown(), tags: z.record(z.string(), z.any()) }), { data: { a: 1 }, tags: { b: { c: 1 } } }],
  [z.object({ what: tagged }), { what: { kind: 'one', id: 1 } }],
  [z.intersection(row, z.object({ name: z.string() })), { id: 1, name: 'a' }],
  [jsonSchema({ ...listed, additionalProperties: true }), { x: 1 }],
  [jsonSchema({ ...listed, patternProperties: { '^x': {} } }), { x: 1 }],
  [jsonSchema({ properties: { body: { type: 'object', properties: {} } } }), { body: { x: 1 } }],
  [jsonSchema({ properties: { body: { anyOf: [listed, { type: 'object' }] } } }), { body: { x: 1 } }],
  [jsonSchema({ ...listed, allOf: [{ $ref: 'other.json' }, { $ref: '#' }] }), { x: 1 }],
])('a schema that allows a name keeps it: %#', async (schema, input) => {
  expect(await parse(schema, input)).toEqual(input);
});
