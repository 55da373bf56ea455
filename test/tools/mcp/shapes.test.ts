import fc from 'fast-check';
import { expect, test } from 'vitest';
import { assignToolNames } from '../../../src/permissions/mcp-names.ts';
import { toPortableSchema } from '../../../src/tools/portable-schema.ts';

test('any tools get distinct names that every provider accepts', () => {
  const word = fc.oneof(
    fc.string({ unit: fc.constantFrom('a', '_', '.', '1'), maxLength: 3 }),
    fc.string({ unit: 'binary', size: 'medium' }),
  );
  fc.assert(
    fc.property(fc.array(fc.tuple(word, word), { size: 'medium' }), (pairs) => {
      const names = assignToolNames(pairs, ['a_a']);
      expect(new Set([...names, 'a_a']).size).toBe(pairs.length + 1);
      for (const name of names) expect(name).toMatch(/^[A-Za-z][\w-]{0,63}$/);
    }),
    { seed: 1 },
  );
});

test('names are SERVER_TOOL where they can be', () => {
  expect(
    assignToolNames(
      [
        ['git hub', 'issues.list'],
        ['1password', 'get'],
      ],
      [],
    ),
  ).toEqual(['git_hub_issues_list', 'mcp_1password_get']);
});

const text = { type: 'string' };

test('alternatives at the root become one object that accepts each of them', () => {
  const $defs = { byName: { properties: { kind: { const: 'name' }, name: text }, required: ['kind', 'name'] } };
  const byID = { properties: { kind: { const: 'id' }, id: text }, required: ['kind', 'id'] };
  expect(toPortableSchema({ $schema: 'x', $defs, oneOf: [byID, { $ref: '#/$defs/byName' }], not: {} })).toEqual({
    type: 'object',
    $defs,
    properties: { kind: { anyOf: [{ const: 'id' }, { const: 'name' }] }, id: text, name: text },
    required: ['kind'],
  });
});

test('what providers insist on is filled in, and a property named like a keyword is left alone', () => {
  const properties = {
    list: { type: ['array', 'null'] },
    bag: { type: 'object', required: true },
    pair: { type: 'array', items: [text, text] },
    required: { type: 'number', exclusiveMinimum: true, default: { type: 'array' } },
  };
  expect(toPortableSchema({ properties, required: ['list', 'ghost'] })).toEqual({
    type: 'object',
    required: ['list'],
    properties: {
      list: { type: ['array', 'null'], items: {} },
      bag: { type: 'object', properties: {} },
      pair: { type: 'array', prefixItems: [text, text], items: {} },
      required: { type: 'number', default: { type: 'array' } },
    },
  });
});

test('any JSON at all gives a plain object schema', () => {
  const key = fc.constantFrom(
    'anyOf',
    'allOf',
    'oneOf',
    'properties',
    'items',
    'required',
    '$ref',
    '$defs',
    'type',
    'then',
    'a',
  );
  const { schema } = fc.letrec((tie) => ({
    schema: fc.dictionary(key, tie('value'), { maxKeys: 4 }),
    value: fc.oneof(
      { maxDepth: 4 },
      fc.constantFrom<unknown>(null, true, 1, 'a', 'array', '#', '#/$defs', '#/$defs/a'),
      tie('schema'),
      fc.array(tie('value'), { maxLength: 3 }),
    ),
  }));
  const deep = JSON.parse(`${'{"allOf":[{"properties":{"a":'.repeat(2000)}{}${'}}]}'.repeat(2000)}`);
  fc.assert(
    fc.property(schema, (input) => {
      const output = JSON.parse(JSON.stringify(toPortableSchema(input)));
      expect(output).toMatchObject({ type: 'object', properties: {} });
      expect(['anyOf', 'allOf', 'oneOf', '$ref'].filter((word) => word in output)).toEqual([]);
      expect(Object.keys(output.properties)).toEqual(expect.arrayContaining(output.required ?? []));
    }),
    { seed: 1, numRuns: 500, examples: [[deep]] },
  );
});
