import { lstatSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { shell } from '../support/shell.ts';

const RUN = 'truerun run -m script/s.json --format json --output-schema schema.json Go --output-result';
const files = {
  's.json': JSON.stringify({ turns: [{ calls: [{ name: 'StructuredOutput', input: { a: 1 } }] }] }),
  'schema.json': '{"type":"object"}',
  'in.json': '{}',
  'AGENTS.md': 'Be brief.',
  'main.ts': 'export {};',
  '.truerun/commands/use.md': 'Use @in.json.',
  '../home/.config/truerun/config.json': '{}',
};

test.each([
  ['an attachment', `${RUN} in.json -f ./in.json`],
  ['an attachment behind a link', `ln -s in.json r.json; ${RUN} r.json -f in.json`],
  ['an attachment by a hard link', `ln in.json r.json; ${RUN} r.json -f in.json`],
  ["a command's attachment", `${RUN} in.json --command use`],
  ['the config', `${RUN} in.json --config in.json`],
  ['the config in a variable', `TRUERUN_CONFIG=in.json ${RUN} in.json`],
  ["the user's config", `${RUN} ~/.config/truerun/config.json`],
  ['the schema behind a link', `ln -s schema.json r.json; ${RUN} r.json`],
  ['the events behind a link', `ln -s e.json r.json; ${RUN} r.json --events e.json`],
  ['stdin', `${RUN} in.json < in.json`],
  ['the script', `${RUN} s.json`],
  ['instructions', `${RUN} AGENTS.md`],
  ['instructions from config', `TRUERUN_CONFIG_CONTENT='{"instructions":["in.json"]}' ${RUN} in.json`],
  ['source code', `${RUN} main.ts`],
])('--output-result never overwrites %s', async (_name, line) => {
  const { stream, box } = await shell(line, { box: sandbox(files) });
  const error = { message: expect.stringMatching(/Give --output-result|--events would overwrite/) };
  expect(stream().result).toMatchObject({ terminalReason: 'invalid_input', error });
  expect(Object.keys(files).map(box.read)).toEqual(Object.values(files));
});

test('an earlier result is replaced, and a link to it stays a link', async () => {
  const box = sandbox({ ...files, 'results/last': '{"a": 0}' });
  const { code } = await shell(`ln -s results/last r.json; ${RUN} r.json`, { box });
  expect([code, JSON.parse(box.read('results/last'))]).toEqual([0, { a: 1 }]);
  expect(lstatSync(join(box.dir, 'r.json')).isSymbolicLink()).toBe(true);
});

const LISTED = '{"type":"object","properties":{"a":{"type":"number"},"name":{"type":"string"}}}';

test.each([
  ['package.json', '{"name":"app"}', files['schema.json']],
  ['data.json', '{"name":"app","version":"1.0.0"}', LISTED],
  ['data.json', '{"a":"text"}', LISTED],
  ['data.json', '[1]', files['schema.json']],
  ['data.json', '// settings\n{"a":1}', LISTED],
])('%s with %j is no earlier result, and stays', async (name, text, schema) => {
  const box = sandbox({ ...files, 'schema.json': schema, [name]: text });
  const { stream } = await shell(`${RUN} ${name}`, { box });
  expect(stream().result.error?.message).toMatch(/earlier result.*delete it/);
  expect(box.read(name)).toBe(text);
});

test.each(['', 'pending\n', '{}', '{"a":0,"name":"x"}'])('a result replaces %j', async (text) => {
  const box = sandbox({ ...files, 'schema.json': LISTED, 'r.json': text });
  const { code } = await shell(`${RUN} r.json`, { box });
  expect([code, JSON.parse(box.read('r.json'))]).toEqual([0, { a: 1 }]);
});

test('a result of an older schema is recognised', async () => {
  const box = sandbox(files);
  await shell(`${RUN} r.json`, { box });
  box.write('schema.json', '{"type":"object","properties":{"b":{}},"required":["b"]}');
  box.write('s.json', files['s.json'].replace('"a":1', '"b":2'));
  const { code } = await shell(`${RUN} r.json`, { box });
  expect([code, JSON.parse(box.read('r.json'))]).toEqual([0, { b: 2 }]);
});
