// Keys in what the model says, and in the environment.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { findCredential } from '../../src/environment/credentials.ts';
import { apiKey, type Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, call, done, resultsIn, stored } from '../support/turns.ts';

const pieces = (text: string, size: number) => text.match(new RegExp(`.{1,${size}}`, 'g'))!;
const piecesIn = (text: string, key = apiKey) =>
  Array.from({ length: key.length - 7 }, (_, at) => key.slice(at, at + 8)).filter((piece) => text.includes(piece));
const SCHEMA = ['--output-schema', 'schema.json', '--output-result', 'result.json'];
const withSchema = () => sandbox({ 'schema.json': '{"type":"object"}' });

test('a key that is streamed in pieces is masked in the deltas, and the caller is told', async () => {
  const { all, result } = await play('anthropic', [{ text: pieces(`It is ${apiKey}, hm`, 6) }], ['--deltas']);
  expect(all('text_delta').reduce((text, { delta }) => text + delta, '')).toBe('It is [masked], hm');
  expect([result.text, all('warning').length]).toEqual(['It is [masked], hm', 1]);
});

test.each<[string, Turn]>([
  ['the output limit', { finish: 'length' }],
  ['a broken stream', { finish: null }],
])('a key that %s cuts in two leaves no piece', async (_name, ending) => {
  const turns = [{ text: `It is ${apiKey.slice(0, 14)}`, ...ending }, { text: `${apiKey.slice(14)}.` }];
  const { stdout, box } = await play('anthropic', turns, ['--deltas']);
  expect(piecesIn(stdout + stored(box))).toEqual([]);
});

test('however a text is split, its stream is masked as the whole is', () => {
  const keys = ['sk-0123456789s', 'sk-0123456789sk-more', 'Zq81hhTT0pZq'];
  const secrets = new Secrets();
  for (const key of keys) secrets.add(key);
  const words = fc.array(fc.constantFrom(...keys, 'sk-', 's', ' ', 'Zq', 'é', '0123'));
  const property = fc.property(words, fc.integer({ min: 1, max: 30 }), (parts, size) => {
    const text = `<${parts.join('')}>`;
    const masker = secrets.stream();
    const streamed = pieces(text, size).map((piece) => masker.push(piece));
    expect(streamed.join('') + masker.end()).toBe(secrets.mask(text));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test('a key as a property name is masked, and a result that it changed comes with a warning', async () => {
  const turns = [call('StructuredOutput', { nested: [{ [apiKey]: 1 }] })];
  const { stdout, box, all } = await play('openai', turns, SCHEMA, { box: withSchema() });
  expect(piecesIn(stdout + stored(box) + box.read('result.json'))).toEqual([]);
  expect(all('warning')).toMatchObject([{ message: expect.stringContaining('The result held a key') }]);
});

test.each(['lm-studio', 'not-needed', 'sk-no-key-required', 'dummy_key', 'token-abc123', 'NotRequired'])(
  'the placeholder %s changes neither a result nor a variable',
  async (word) => {
    const env = { OPENAI_COMPATIBLE_API_KEY: word, PLUGINS: `/opt/${word}/lib` };
    const turns = [bash('echo $PLUGINS'), call('StructuredOutput', { file: `docs/${word}.md` })];
    const flags = [...SCHEMA, '--allow', 'bash'];
    const { result, requests } = await play('openai-compatible', turns, flags, { box: withSchema(), env });
    expect([result.output, resultsIn(requests[1])]).toEqual([{ file: `docs/${word}.md` }, [`${env.PLUGINS}\n`]]);
  },
);

test('credentials that a command prints are masked everywhere', async () => {
  const [token, password] = ['ghs_16C7e42F292c6912E7710c8', 'Tr0ub4dor-and-3'];
  const env = { GITHUB_TOKEN: token, DATABASE_URL: `postgres://app:${password}@db/app` };
  const turns = [bash('echo $GITHUB_TOKEN $DATABASE_URL'), done];
  const { stdout, box, requests } = await play('openai', turns, ['--allow', 'bash'], { env });
  expect(resultsIn(requests[1])).toEqual(['[masked] postgres://app:[masked]@db/app\n']);
  expect([token, password].flatMap((key) => piecesIn(stdout + stored(box), key))).toEqual([]);
});

test.each([
  ...[
    'NPM_TOKEN',
    'CI_JOB_TOKEN',
    'PGPASSWORD',
    'STRIPE_KEY',
    'SECRET_KEY_BASE',
    'GH_PAT',
    'SLACK_WEBHOOK_URL',
    'npm_config_//r/:_authToken',
  ].map((name) => [name, true]),
  ...[
    'GIT_AUTHOR_NAME',
    'CACHE_KEY',
    'SSH_AUTH_SOCK',
    'TOKEN_FILE',
    'GITHUB_SHA',
    'OLDPWD',
    'ACTIONS_ID_TOKEN_REQUEST_URL',
  ].map((name) => [name, false]),
] as [string, boolean][])('%s holds a credential: %s', (name, holds) => {
  expect(findCredential(name, 'a81Bf0c2D9e7a81Bf0c2') !== undefined).toBe(holds);
});

test('one line of a private key is masked', async () => {
  const line = 'MIIEvQIBADANBgkqhkiG9w0BAQEFAASCBKcwggSjAgEAAoIBAQC7VJTUt9Us8cKj';
  const env = { DEPLOY_PRIVATE_KEY: `-----BEGIN KEY-----\n${line}\n-----END KEY-----` };
  const turns = [bash('echo "$DEPLOY_PRIVATE_KEY" | sed -n 2p'), done];
  expect(resultsIn((await play('openai', turns, ['--allow', 'bash'], { env })).requests[1])).toEqual(['[masked]\n']);
});

test.each([
  ['COOKIE_DOMAIN', 'expressjs.com'],
  ['AUTH_HEADER', 'Authorization'],
  ['AUTH_REGION', 'us-east-1'],
  ['PASS_THROUGH_ENV', 'NODE_ENV'],
  ['SECRET_BACKEND', 'secretsmanager'],
  ['JIRA_KEY', 'CHECKOUT-12345678'],
])('%s=%s is a setting', (name, value) => expect(findCredential(name, value)).toBeUndefined());

test('a result that no longer fits its schema once a key is masked is not accepted', async () => {
  const schema = { type: 'object', properties: { id: { type: 'string', minLength: 20 } } };
  const box = sandbox({ 'schema.json': JSON.stringify(schema) });
  const { result } = await play('openai', [call('StructuredOutput', { id: apiKey })], SCHEMA, { box });
  expect(result.terminalReason).toBe('result_invalid');
});

test("a key in a call's arguments is not sent on to the next model call", async () => {
  const { requests } = await play('openai', [call('glob', { pattern: apiKey }), done]);
  expect(piecesIn(requests[1]!.raw)).toEqual([]);
});
