import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bySession, call, config, done, read, resultsIn, task } from '../support/turns.ts';

const FLAGS = ['--output-schema', 'schema.json', '--output-result', 'result.json'];
const give = (value: object | string) => call('StructuredOutput', value);
const findings = { type: 'object', required: ['findings'], properties: { findings: { type: 'array' } } };
const boxWith = (schema: object | string, more = {}) =>
  sandbox({
    'schema.json': typeof schema === 'string' ? schema : JSON.stringify(schema),
    'result.json': 'old',
    ...more,
  });

const finding = {
  type: 'object',
  properties: {
    url: { type: 'string', format: 'uri' },
    due: { type: 'string', format: 'date' },
    note: { type: 'string', format: 'our-own' },
  },
};
const pair = [{ type: 'integer' }, { type: 'string' }];
const draft07 = {
  type: 'object',
  definitions: { finding },
  properties: { worst: { $ref: '#/definitions/finding' }, place: { type: 'array', items: pair } },
};
const draft2020 = {
  type: 'object',
  $defs: { finding },
  properties: { worst: { $ref: '#/$defs/finding' }, place: { type: 'array', prefixItems: pair } },
};

test.each([
  ['google', { $schema: 'http://json-schema.org/draft-07/schema#', ...draft07 }],
  ['anthropic', draft07],
  ['openai', { $schema: 'https://json-schema.org/draft/2020-12/schema', ...draft2020 }],
  ['openai-compatible', draft2020],
] as const)('on %s, a result is corrected until its $ref, formats and tuple fit', async (wire, schema) => {
  const good = { worst: { url: 'https://example.com/a', due: '2024-02-29', note: 'x' }, place: [3, 'a.ts'] };
  const bad = { worst: { url: 'not a link', due: '2023-02-29' }, place: ['a.ts', 'a.ts'] };
  const { result, all, requests, box } = await play(wire, [give(bad), give(good)], FLAGS, { box: boxWith(schema) });
  expect(requests[0]!.raw).toContain('"due"');
  expect(resultsIn(requests[1])[0]).toMatch(/worst\/url[^]*worst\/due[^]*place\/0/);
  expect(all('structured_output_rejected')).toMatchObject([{ attempt: 1, errors: { length: 3 } }]);
  expect(result).toMatchObject({ exitCode: 0, text: '', output: good, usage: { calls: 2 } });
  expect(JSON.parse(box.read('result.json'))).toEqual(good);
});

test('zero findings are a result, given by the root alone, even when every tool is denied', async () => {
  const saved = '\ufeff{\r\n  // As an editor saved it.\r\n  "type": "object",\r\n  "required": ["findings"],\r\n}\r\n';
  const turns = bySession({ Do: [task('Help'), give({ findings: [] })], Help: [done] });
  const env = config({ permission: { '*': 'deny', task: 'allow' } });
  const { code, requests, box } = await play('openai', turns, [...FLAGS, '--tools', 'task,read'], {
    box: boxWith(saved),
    env,
  });
  expect(requests.map(({ tools }) => tools.slice(0, -1).join())).toEqual([
    'task,StructuredOutput',
    'task',
    'task,StructuredOutput',
  ]);
  expect([code, box.read('result.json')]).toEqual([0, '{\n  "findings": []\n}\n']);
});

const valid = give({ findings: [] });
const overwrite = call('write', { filePath: 'result.json', content: '{}' });

test.each<[string, Turn[], string[], string, number]>([
  ['prose after a command', [done], ['--command', 'triage'], 'result_invalid', 3],
  ['no retries', [give('{"findings": '), valid], ['--output-schema-retries', '0'], 'result_invalid', 1],
  ['a result that is cut by length', [{ ...valid, finish: 'length' }], [], 'output_limit', 3],
  ['an error finish', [overwrite, { ...valid, finish: 'error' }], [], 'model_error', 2],
  ['a required tool that never succeeded', [read('nope'), valid], ['--require-tool', 'read'], 'result_invalid', 2],
  ['a denial', [read('.env'), valid], ['--fail-on-denial'], 'result_invalid', 2],
])('%s leaves the result file untouched', async (_, turns, args, reason, count) => {
  const box = boxWith(findings, { '.truerun/commands/triage.md': 'Triage: $ARGUMENTS' });
  const { result, requests } = await play('openai-compatible', turns, [...FLAGS, ...args], { box });
  expect([result.terminalReason, result.output, requests.length]).toEqual([reason, undefined, count]);
  expect(box.read('result.json')).toBe('old');
  expect(readdirSync(box.dir).toSorted()).toEqual(['.truerun', 'result.json', 'schema.json']);
});

test('a result of an earlier run does not answer for -c', async () => {
  const { box } = await play('google', [valid], FLAGS, { box: boxWith(findings) });
  box.write('result.json', 'old');
  const { code, requests } = await play('google', [done], [...FLAGS, '-c'], { box });
  expect([code, requests.length, box.read('result.json')]).toEqual([3, 3, 'old']);
  expect(requests[1]!.messages.at(-1)!.text).toContain('StructuredOutput');
});

test.each([
  ['{"type": "array"}', [], '"type": "object"'],
  ['{\n"type" "object"}', [], 'schema.json:2:8'],
  ['{"type": "object", "properties": {"a": {"$ref": "other.json"}}}', [], 'every $ref inside the file'],
  ['{"type": "object"}', ['--output-result', './schema.json'], 'it is the schema'],
])('the schema %s %j is refused before any request', async (schema, args, words) => {
  const { code, result, requests } = await play('google', [valid], ['--output-schema', 'schema.json', ...args], {
    box: boxWith(schema),
  });
  expect([code, result.error?.message, requests.length]).toEqual([2, expect.stringContaining(words), 0]);
});

test('decimal steps, and patterns with or without Unicode classes, are checked as people mean them', async () => {
  const properties = {
    score: { multipleOf: 0.01 },
    id: { pattern: '^[\\w-.]+\\-\\d+$' },
    name: { pattern: '^\\p{L}+$' },
  };
  const good = { score: 0.57, id: 'a.b-12', name: 'é' };
  const turns = [give({ score: 0.575, id: 'a b-1', name: '1' }), give(good)];
  const { result, all } = await play('openai', turns, FLAGS, { box: boxWith({ type: 'object', properties }) });
  expect(all('structured_output_rejected')).toMatchObject([{ errors: { length: 3 } }]);
  expect(result).toMatchObject({ exitCode: 0, output: good });
});
