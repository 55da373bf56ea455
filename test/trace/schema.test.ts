import { readFile } from 'node:fs/promises';
import { Ajv2020 } from 'ajv/dist/2020.js';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { eventSchema } from '../../src/protocol/events.ts';
import { busy, record } from './streams.ts';

// As an input schema it allows fields that it does not name.
const { $schema, oneOf } = z.toJSONSchema(eventSchema, { io: 'input' });
const head = JSON.stringify({ $schema, title: 'One line of a truerun event stream, schema 1' }).slice(0, -1);
const published = `${head},"oneOf":[\n${oneOf.map((event) => JSON.stringify(event)).join(',\n')}\n]}\n`;

test('the published schema is that of the code', async () => {
  await expect(published).toMatchFileSnapshot('../../docs/events.schema.json');
});

test('it accepts real lines and added fields, and refuses a wrong one', async () => {
  const valid = new Ajv2020({ allowUnionTypes: true }).compile(JSON.parse(published));
  const events = await record(busy);
  expect(events.filter((event) => !valid({ ...event, added: 1 }))).toEqual([]);
  expect(valid({ ...events.at(-1), terminalReason: 'fine' })).toBe(false);
});

test('the reference names every event and each of its fields', async () => {
  const reference = await readFile(new URL('../../docs/events.md', import.meta.url), 'utf8');
  const names = eventSchema.options.flatMap(({ shape }) => [shape.type.value, ...Object.keys(shape)]);
  expect(names.filter((name) => !new RegExp(`\`${name}[\`?:]`).test(reference))).toEqual([]);
});
