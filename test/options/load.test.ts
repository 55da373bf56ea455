import { execFileSync } from 'node:child_process';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { loadConfig } from '../../src/options/config/load.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { type Files, scratch } from '../project/folder.ts';

const USER = 'config/truerun/config.json';
const json = JSON.stringify;

function load(files: Files, variables = {}, file?: string, secrets = new Secrets()) {
  const { dir, env } = scratch(files);
  return loadConfig({ dir, env: { ...env, ...variables }, file, secrets });
}

async function refusal(text: string | Buffer, variables = {}) {
  const error = await load({ 'repo/c.json': text }, variables, 'c.json').catch((thrown) => thrown);
  expect(error).toMatchObject({ reason: 'invalid_input' });
  return error.message;
}

test('a config file in the checkout is not read unasked', async () => {
  const text = json({ model: 'a/b' });
  expect(await load({ 'repo/.truerun/config.json': text, 'repo/truerun.json': text })).toEqual({});
});

test('later sources win key by key, and may give a part of an entry', async () => {
  const local = { type: 'local', command: ['a', 'b'] };
  const config = await load(
    {
      [USER]: json({ model: 'a/user', instructions: ['u.md'], tool_allowlist: ['bash'], mcp: { x: local, y: local } }),
      'repo/ci.json': json({ model: 'a/file', instructions: ['f.md'], mcp: { x: { enabled: false, timeout: '2s' } } }),
    },
    {
      TRUERUN_CONFIG: 'passed-over.json',
      TRUERUN_CONFIG_CONTENT: json({ tool_allowlist: ['read'], mcp: { y: { type: 'remote', url: 'http://h/' } } }),
    },
    'ci.json',
  );
  expect(config).toEqual({
    model: 'a/file',
    instructions: ['u.md', 'f.md'],
    tool_allowlist: ['read'],
    mcp: { x: { ...local, enabled: false, timeout: 2000 }, y: { type: 'remote', url: 'http://h/' } },
  });
});

test("a later source's rules come after an earlier one's, for an agent too", async () => {
  const both = (permission: object) => json({ permission, agent: { a: { permission } } });
  const config = await load(
    { [USER]: both({ bash: { 'rm *': 'ask', '*': 'allow' } }), 'repo/c.json': both({ bash: { 'rm *': 'deny' } }) },
    {},
    'c.json',
  );
  expect(json(config.permission)).toBe('{"bash":{"*":"allow","rm *":"deny"}}');
  expect(json(config.agent?.a?.permission)).toBe(json(config.permission));
});

test('a BOM, CRLF, comments, trailing commas and an empty file are all fine', async () => {
  const text = '\ufeff\r\n// mine\r\n{"instructions": ["a",], /* b */ "model": "a/b",}\r\n';
  expect(await load({ [USER]: text })).toEqual({ model: 'a/b', instructions: ['a'] });
  expect(await load({ [USER]: '\n// nothing yet\n' })).toEqual({});
});

test('{env:} and {file:} are filled in once, as plain text', async () => {
  const config = await load(
    {
      [USER]: json({ agent: { a: { prompt: '{env:A}|{file:p.md}|{file:~/h.md}' } } }),
      'config/truerun/p.md': '\ufeff"{env:A}"\r\n',
      'h.md': 'home',
    },
    { A: '$& {file:p.md}\n"' },
  );
  expect(config.agent?.a?.prompt).toBe('$& {file:p.md}\n"|"{env:A}"|home');
});

test('keys are registered as secrets, even those that a later source replaces', async () => {
  const secrets = new Secrets();
  const headers = { 'X-Api-Key': 'secret-two', 'Content-Type': 'application/json' };
  const user = {
    provider: { p: { options: { apiKey: '{env:K}', headers, secretAccessKey: 'secret-three', region: 'eu-west-1' } } },
    mcp: { m: { type: 'remote', url: 'https://h/', headers: { Authorization: 'Bearer secret-four' } } },
  };
  const TRUERUN_CONFIG_CONTENT = json({ provider: { p: { options: { apiKey: 'secret-five' } } } });
  await load({ [USER]: json(user) }, { K: 'secret-one', TRUERUN_CONFIG_CONTENT }, undefined, secrets);
  expect(secrets.mask('secret-one secret-two secret-three secret-four secret-five application/json eu-west-1')).toBe(
    `${'[masked] '.repeat(5)}application/json eu-west-1`,
  );
});

test.each([
  ['{\n  "modle": "a/b"}', /c\.json:2:3: modle is not a known key.*model, default_agent/],
  ['{"model": "gpt"}', /1:2: model must be PROVIDER\/MODEL/],
  ['{"model": "a/b",\r\n"model": "a/c"}', /1:2: model is given twice/],
  ['{"model": "a/b"\n "x": 1}', /2:2: comma expected/],
  ['{"model": "{env:NOPE}"}', /model uses \{env:NOPE\}, which is not set/],
  ['{"model": "{file:nope}"}', /model uses \{file:nope\}, but it does not exist/],
  ['{"mcp": {"a": {"type": "local"}}}', /1:10: mcp\.a\.command is missing, and must be a list/],
  ['{"mcp": {"a": {"type": "stdio"}}}', /1:16: mcp\.a\.type must be "local", "remote" or "sse"/],
  ['{"mcp": {"a": {"type": "local", "command": ["x"], "timeout": "30"}}}', /timeout needs a unit: write 30s/],
  ['{"permission": {"bash": {"ls": "yes"}}}', /1:26: permission\.bash\.ls must be "allow", "ask" or "deny"/],
  ['{"permission": {"read": {"*": "allow", "2024": "deny"}}}', /1:40: permission\.read\.2024 is only digits/],
  ['{"provider": {"p": {"options": {"baseUrl": "http://h"}}}}', /options\.baseUrl must be spelt baseURL/],
  ['{"provider": {"p": {"options": {"baseURL": "localhost:1"}}}}', /baseURL must be an http\(s\):\/\/ URL/],
  ['{"agent": {"a": {"steps": 0}}}', /agent\.a\.steps must be more than 0/],
  ['{"agent": {"__proto__": {}}}', /cannot be a name/],
  ['[]', /1:1: the top level must be an object/],
  ['['.repeat(100_000), /1:65: this is nested more than 64 deep/],
  [Buffer.from('\ufeff{}', 'utf16le'), /save it as UTF-8/],
])('fault %# is refused with its place and its fix', async (text, message) => {
  expect(await refusal(text)).toMatch(message);
});

test.each([
  '{"provider": {"p": {"options": {"apiKey": sk-hidden}}}}',
  '{"provider": {"p": {"options": {"apiKey": ["sk-hidden"]}}}}',
  '{"provider": {"p": {"options": {"headers": {"Authorization": "sk-hidden\\nx"}}}}}',
])('an error never quotes a key: %s', async (text) => expect(await refusal(text)).not.toContain('hidden'));

test('a named file that is missing, or a pipe, is refused', async () => {
  const { dir, env } = scratch();
  execFileSync('mkfifo', [`${dir}/pipe`]);
  await expect(loadConfig({ dir, env, file: 'no.json', secrets: new Secrets() })).rejects.toThrow('does not exist');
  await expect(loadConfig({ dir, env, file: 'pipe', secrets: new Secrets() })).rejects.toThrow('ordinary file');
});

test('any text, over a sound config, loads or is refused with a place', async () => {
  const sound = json({ mcp: { a: { type: 'local', command: ['a'] } }, agent: { a: { permission: { a: 'ask' } } } });
  const { dir, env } = scratch({ [USER]: sound });
  const key = fc.constantFrom(
    ...'mcp agent provider permission options a * type constructor toString skills'.split(' '),
  );
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof({ maxDepth: 4 }, fc.constantFrom('deny', '{env:toString}', 1, null, []), tie('object')),
    object: fc.dictionary(key, tie('value'), { maxKeys: 2 }),
  }));
  const damaged = fc
    .tuple(fc.nat(sound.length), fc.string())
    .map(([at, s]) => sound.slice(0, at) + s + sound.slice(at + 1));
  const texts = fc.oneof(
    value.map((item) => json(item)),
    damaged,
  );
  await fc.assert(
    fc.asyncProperty(texts, (TRUERUN_CONFIG_CONTENT) =>
      loadConfig({ dir, env: { ...env, TRUERUN_CONFIG_CONTENT }, secrets: new Secrets() }).then(
        () => true,
        (error) => error instanceof Failure && /^TRUERUN_CONFIG_CONTENT:1:\d+: /.test(error.message),
      ),
    ),
    { seed: 1, numRuns: 2000 },
  );
});

test.each(['config.yaml', 'config.yml', 'config.toml', 'truerun.json5', 'config', 'settings.json', 'config.json.txt'])(
  "a %s in the user's folder is refused, since its rules would not apply",
  async (name) => {
    const files = { [`config/truerun/${name}`]: '{}', [USER]: '{}' };
    await expect(load(files)).rejects.toMatchObject({
      reason: 'invalid_input',
      message: expect.stringContaining(name),
    });
    expect(await load(files, {}, `../config/truerun/${name}`)).toEqual({});
  },
);

test("backups and other files in the user's folder are left alone", async () => {
  const names = ['config.json.bak', 'config.json~', 'ci.json', 'notes.yaml', 'config/a'];
  expect(await load(Object.fromEntries(names.map((name) => [`config/truerun/${name}`, 'x'])))).toEqual({});
});
