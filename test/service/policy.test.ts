// A request can narrow what the server allows, and never widen it.
import { existsSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { lowerLimits, refuseHigherLimits } from '../../src/frontends/service/requests/limits.ts';
import { parseSpec } from '../../src/options/spec.ts';
import { apiKey } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve, token } from '../support/service.ts';
import { run, serveModel } from '../support/truerun.ts';

/** A server whose model makes the call that the message spells out, and then repeats its result. */
async function obedient(args: string[], box = sandbox(), config = {}) {
  const model = await serveModel('openai-compatible', ({ body }) => {
    const { role, content } = body.messages.at(-1);
    return role === 'user' && content.startsWith('{') ? { calls: [JSON.parse(content)] } : { text: content };
  });
  const env = { ...model.env, TRUERUN_MODEL: model.model, TRUERUN_CONFIG_CONTENT: JSON.stringify(config) };
  const service = await serve(args, { box, env });
  const call = (name: string, input: object, request = {}) =>
    service.run({ message: JSON.stringify({ name, input }), ...request });
  const may = async (...what: Parameters<typeof call>) =>
    (await call(...what)).all('tool_use')[0].terminalReason !== 'tool_denied';
  const refusal = async (request: object) => {
    const response = await service.post({ message: 'Hello', ...request });
    expect(response.status, JSON.stringify(request)).toBe(400);
    return ((await response.json()) as any).detail;
  };
  return { ...service, model, call, may, refusal };
}

const write = (filePath: string) => ['write', { filePath, content: 'x' }] as const;
const read = (filePath: string) => ['read', { filePath }] as const;

test('a run stays in the root, out of the data of the service, and off sessions from elsewhere', async () => {
  const box = sandbox({ 'repo/a.txt': 'Hello' });
  box.env.XDG_DATA_HOME = join(box.dir, 'data');
  symlinkSync(box.home, join(box.dir, 'out'));
  symlinkSync('repo', join(box.dir, 'current'));
  await run(['-m', 'script/ok', '--dir', box.home, '--session-id', 'mine', 'A private matter'], { box });
  const { refusal, may, model, ...service } = await obedient([], box);
  for (const dir of ['..', '/', box.home, 'out', 'out/..', 'repo/../..', 'repo/a.txt', 'none', 'data/truerun']) {
    expect(await refusal({ dir })).toContain('no folder that a run may work in');
  }
  for (const dir of ['repo', 'current', join(box.dir, 'repo')]) {
    expect((await service.call(...read('a.txt'), { dir })).result.text).toContain('Hello');
  }
  expect(await may(...read('data/truerun/service'))).toBe(false);
  expect(await may(...write('new.txt'))).toBe(false);

  const { result } = await service.run({ sessionId: 'mine', message: `The keys are ${apiKey} and ${token}` });
  expect(result).toMatchObject({ terminalReason: 'invalid_input' });
  expect(model.requests.map(({ raw }) => raw).join()).not.toContain('A private matter');
  const stored = readdirSync(join(box.dir, 'data'), { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'));
  expect(stored.join()).toContain('The keys are [masked] and [masked]');
  expect(stored.join()).not.toContain(apiKey);
});

test('a folder further down gains nothing from the rules, and deny narrows them', async () => {
  const files = ['app/private/a', 'app/.git/config', 'app/logs/a', 'app/a', 'docs/a', '.github/workflows/a'];
  const box = sandbox(Object.fromEntries(files.map((name) => [name, 'Hello'])));
  const rules = [
    '--allow',
    'edit:docs',
    '--allow',
    'edit:.github',
    '--deny',
    'read:app/private',
    '--deny',
    'read:logs',
  ];
  const { may } = await obedient(rules, box);
  const cases = [
    [true, read('a'), { dir: 'app' }],
    [false, read('private/a'), { dir: 'app' }],
    [false, read('a'), { dir: 'app/private' }],
    [false, read('logs/a'), { dir: 'app' }],
    [false, read('config'), { dir: 'app/.git' }],
    [false, read('../docs/a'), { dir: 'app' }],
    [false, read('a'), { dir: 'app', deny: ['read:./a'] }],
    [true, write('b'), { dir: 'docs' }],
    [false, write('c'), { dir: 'docs', deny: ['edit'] }],
    [false, write('docs/b'), { dir: 'app' }],
    [false, write('b'), { dir: '.github/workflows' }],
  ] as const;
  for (const [allowed, [name, input], request] of cases) {
    expect(await may(name, input, request), JSON.stringify([input, request])).toBe(allowed);
  }
});

test("no agent or command may do more than the server's own agent", async () => {
  const box = sandbox();
  const config = {
    agent: { admin: { permission: { edit: 'allow', bash: 'allow' } } },
    command: { fix: { template: '$ARGUMENTS', agent: 'admin' } },
  };
  const plain = await obedient([], box, config);
  for (const request of [{ agent: 'admin' }, { command: 'fix' }]) {
    expect(await plain.may(...write('a'), request)).toBe(false);
    expect(await plain.may('bash', { command: 'touch a' }, request)).toBe(false);
  }
  expect(existsSync(join(box.dir, 'a'))).toBe(false);

  const admin = await obedient(['--agent', 'admin'], sandbox(), config);
  expect((await admin.call('bash', { command: 'echo "[$TRUERUN_TOKEN]"' })).result.text).toContain('[]');
  const planner = await obedient(['--agent', 'plan', '--allow', 'edit']);
  expect(await planner.may(...write('a'), { agent: 'build' })).toBe(false);
});

test('only the models on offer are used, whoever names another', async () => {
  const costly = '---\nmodel: openai-compatible/costly\n---\nHello';
  const box = sandbox({ '.truerun/agents/rich.md': costly, '.truerun/commands/rich.md': costly });
  const config = { provider: { 'openai-compatible': { models: { listed: {} } } } };
  const { refusal, model, call, ...service } = await obedient(
    ['--offer-model', 'openai-compatible/small'],
    box,
    config,
  );
  for (const name of ['openai-compatible/costly', 'script/ok']) {
    expect(await refusal({ model: name })).toContain('does not offer');
  }
  expect(await refusal({ model: 'script/play.json' })).toContain('script file');
  for (const request of [{ agent: 'rich' }, { command: 'rich' }]) {
    expect((await service.run(request)).result.error?.message).toContain('does not offer');
  }
  await call('task', { description: 'Think', prompt: 'Hello', subagent_type: 'rich' });
  for (const name of ['small', 'listed']) await service.run({ model: `openai-compatible/${name}` });
  expect(model.requests.map(({ body }) => body.model)).toEqual(['mock-model', 'mock-model', 'small', 'listed']);
});

test('limits can be lowered, and neither raised nor turned off; a schema cannot hang the server', async () => {
  const { refusal, call } = await obedient(['--max-turns', '5', '--timeout', '1m', '--max-retries', '0']);
  const higher = [{ maxTurns: 6 }, { timeout: '61s' }, { timeout: 0 }, { idleTimeout: '0s' }, { maxRepeats: 0 }];
  for (const limit of [...higher, { maxRetries: 1 }]) expect(await refusal(limit)).toContain(Object.keys(limit)[0]);
  expect((await call(...read('.'), { maxTurns: 1, timeout: '60s' })).result.terminalReason).toBe('turn_limit');

  const outputSchema = { type: 'object', properties: { name: { type: 'string', pattern: '^(a+)+$' } } };
  const answer = (name: string) => call('StructuredOutput', { name }, { outputSchema, outputSchemaRetries: 0 });
  expect((await answer(`${'a'.repeat(60)}!`)).result.terminalReason).toBe('result_invalid');
  expect((await answer('aaa')).result.output).toEqual({ name: 'aaa' });

  const many = (each: object) => Object.fromEntries(Array.from({ length: 800 }, (_, at) => [`p${at}`, each]));
  const $defs = { part: { type: 'object', properties: many({ type: 'string' }) } };
  const reused = { type: 'object', $defs, properties: many({ $ref: '#/$defs/part' }) };
  expect((await call('StructuredOutput', {}, { outputSchema: reused })).result.output).toEqual({});
});

test('a run with no cost limit of its own stops at 100 dollars, unless --max-cost is higher', async () => {
  const cost = { input: 1e9, output: 1e9 };
  const config = { provider: { 'openai-compatible': { models: { 'mock-model': { cost } } } } };
  const ending = async (flags: string[]) =>
    (await (await obedient(flags, sandbox(), config)).call(...read('.'))).result;
  expect(await ending([])).toMatchObject({ terminalReason: 'budget_limit', usage: { calls: 1 } });
  expect(await ending(['--max-cost', '1000000000'])).toMatchObject({ terminalReason: 'completed' });
});

test("a run's limits are the lowest of the request's, the server's and the worker's", () => {
  const [off, on] = [fc.nat(3), fc.integer({ min: 1, max: 3 })];
  const limits = fc.record({ timeout: off, maxRepeats: off, maxRetries: off, maxTurns: on }, { requiredKeys: [] });
  const sizes = (options: object) => {
    const { timeout, maxRepeats, maxRetries, maxTurns } = parseSpec(options, {});
    return [timeout || Infinity, maxRepeats || Infinity, maxRetries, maxTurns ?? Infinity];
  };
  const property = fc.property(limits, limits, limits, (asked, server, worker) => {
    const wanted = sizes({ ...server, ...asked });
    const check = expect(() => refuseHigherLimits(asked, parseSpec(server, {})));
    if (wanted.some((size, at) => size > sizes(server)[at])) {
      check.toThrow();
      return;
    }
    check.not.toThrow();
    const order = { ...asked, ...lowerLimits(asked, parseSpec(server, {})) };
    const given = sizes({ ...worker, ...order, ...lowerLimits(order, parseSpec(worker, {})) });
    expect(given).toEqual(wanted.map((size, at) => Math.min(size, sizes(worker)[at])));
  });
  fc.assert(property, { seed: 6, numRuns: 500 });
});
