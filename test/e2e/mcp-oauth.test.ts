import { generateKeyPairSync, verify } from 'node:crypto';
import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test, vi } from 'vitest';
import { CLIENT_SECRET, serveWithOAuth } from '../support/mcp-oauth-server.ts';
import type { Turns } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, start, truerun } from '../support/truerun.ts';
import { call, config, done, read, resultsIn, stored, together } from '../support/turns.ts';

async function setUp(more: (issuer: string) => object = () => ({})) {
  const server = await serveWithOAuth();
  const box = sandbox();
  const launch = { box, env: config({ mcp: { m: { type: 'remote', url: server.url, ...more(server.issuer) } } }) };
  const startLogin = async (...args: string[]) => {
    const login = start(['mcp', 'login', 'm', ...args], { ...launch, stdin: 'open' });
    let shown = '';
    login.child.stderr!.on('data', (text) => (shown += text));
    await login.sees('/authorize?', 'stderr');
    const [address] = await vi.waitUntil(() => /^http:\S+(?=\n)/m.exec(shown), 30_000);
    const back = (await fetch(address, { redirect: 'manual' })).headers.get('location')!;
    return { ...login, back };
  };
  const logIn = async (...args: string[]) => {
    const login = await startLogin(...args);
    await fetch(login.back);
    expect(await login.done).toMatchObject({ code: 0, stdout: 'Logged in to m, which offers 4 tools.\n' });
  };
  const folder = join(box.home, '.local/share/truerun/mcp-logins');
  const file = () => join(folder, readdirSync(folder)[0]!);
  const run = (turns: Turns, args: string[] = []) => play('anthropic', turns, args, launch);
  return { server, box, launch, startLogin, logIn, file, run };
}

const whoami = call('m_whoami');
const needsLogin = (reason: string) => ({
  terminalReason: reason,
  exitCode: 1,
  error: { message: expect.stringContaining('Run `truerun mcp login m`') },
});

test('a run that needs a login fails at once with the command, which names its config', async () => {
  const { server, box } = await setUp();
  box.write('my config.json', JSON.stringify({ mcp: { m: { type: 'remote', url: server.url } } }));
  const { result, requests } = await play('anthropic', [done], ['--config', 'my config.json'], { box });
  expect(result).toMatchObject({ terminalReason: 'setup_failed', exitCode: 1 });
  expect(JSON.stringify(result)).toContain(`truerun mcp login m --config '${box.dir}/my config.json'`);
  expect([requests, server.headers]).toEqual([[], []]);
});

test('a login is private, masked, bound to the URL and gone after logout', async () => {
  const { server, box, launch, logIn, file, run } = await setUp(() => ({ headers: { 'x-team': 'blue' } }));
  await logIn();
  expect([file(), join(file(), '..')].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o700]);
  expect(server.headers.filter((headers) => headers['x-team'])).toEqual([]);

  const { requests, stdout, result } = await run(
    [together(whoami, read(file())), done],
    ['--allow', 'external_directory'],
  );
  expect(result.exitCode).toBe(0);
  expect(resultsIn(requests[1])).toEqual(['[masked] may read', expect.not.stringContaining('access_token')]);
  for (const token of server.issued) expect(stdout + requests[1]!.raw + stored(box)).not.toContain(token);

  const moved = config({ mcp: { m: { type: 'remote', url: `${server.url}/other` } } });
  expect((await play('anthropic', [done], [], { box, env: moved })).result).toMatchObject(needsLogin('setup_failed'));
  expect(await truerun(['mcp', 'logout', 'm'], launch)).toMatchObject({ code: 0, stdout: 'Logged out of m.\n' });
  expect((await run([done])).result).toMatchObject(needsLogin('setup_failed'));
});

test('runs at the same time share one refresh, and so do calls', async () => {
  const { server, logIn, run } = await setUp();
  await logIn();
  server.accessTokens.clear();
  server.refusalsBeforeRefresh = server.refusals + 3;
  const runs = await Promise.all([1, 2, 3].map(() => run([whoami, done])));
  expect(runs.map(({ requests }) => resultsIn(requests[1]))).toEqual(runs.map(() => ['[masked] may read']));
  const grants = () => server.tokenRequests.map((form) => form.get('grant_type'));
  expect(grants()).toEqual(['authorization_code', 'refresh_token']);

  const { requests } = await run([call('m_expire'), whoami, done]);
  expect(resultsIn(requests[2]).at(-1)).toBe('[masked] may read');
  expect(grants()).toHaveLength(3);
});

test('a login outlives an outage of the authorization server, and a revoked one ends the run', async () => {
  const { server, logIn, run, file } = await setUp();
  await logIn();
  server.accessTokens.clear();
  server.isDown = true;
  expect((await run([done])).result).toMatchObject({ error: { message: expect.stringMatching(/refresh.*back soon/) } });
  server.isDown = false;
  const { result, requests } = await run([call('m_revoke'), whoami, done]);
  expect(result).toMatchObject(needsLogin('auth'));
  expect(requests).toHaveLength(2);
  writeFileSync(file(), readFileSync(file()).subarray(0, 40));
  expect((await run([done])).result).toMatchObject(needsLogin('setup_failed'));
});

test('a call that needs a wider scope fails alone, and names the login that grants it', async () => {
  const { logIn, run } = await setUp();
  await logIn();
  const { result, all } = await run([call('m_write'), done]);
  expect(result.exitCode).toBe(0);
  expect(all('warning').map(({ message }) => message)).toContainEqual(
    expect.stringContaining("truerun mcp login m --scope 'read write'"),
  );
  await logIn('--scope', 'read write');
  expect(resultsIn((await run([call('m_write'), done])).requests[1])).toEqual(['[masked] may read write']);
});

test("a login takes a pasted address, ignores another login's, and reports a refusal", async () => {
  const { startLogin } = await setUp();
  const pasted = await startLogin();
  expect((await fetch(pasted.back.replace('state=', 'state=old'))).status).toBe(400);
  pasted.child.stdin!.write(`  ${pasted.back}\r\n`);
  expect((await pasted.done).code).toBe(0);

  const refused = await startLogin();
  await fetch(refused.back.replace(/code=[^&]*/, 'error=access_denied'));
  expect(await refused.done).toMatchObject({ code: 1, stderr: expect.stringContaining('access_denied') });
});

test('a login to a server that cannot have one says why', async () => {
  const url = (await serveWithOAuth()).url;
  const mcp = {
    near: { type: 'local', command: ['true'] },
    keyed: { type: 'remote', url, headers: { authorization: 'Bearer 1' } },
  };
  for (const [name, message] of Object.entries({ near: /local/, keyed: /Authorization header/, nope: /near, keyed/ })) {
    const outcome = await truerun(['mcp', 'login', name], { env: config({ mcp }) });
    expect(outcome).toMatchObject({ code: 2, stderr: expect.stringMatching(message) });
  }
});

const client = (issuer: string, more: object) => ({
  oauth: { grant: 'client_credentials', issuer, clientId: 'ci', ...more },
});

test('client credentials need nobody, and get a new token when one expires or is too narrow', async () => {
  const { run } = await setUp((issuer) => client(issuer, { clientSecret: CLIENT_SECRET }));
  const { requests } = await run([call('m_expire'), call('m_write'), done]);
  expect(resultsIn(requests[2])).toEqual(['[masked] may read', '[masked] may read write']);
});

test.each([
  ['RS256', () => generateKeyPairSync('rsa', { modulusLength: 2048 }), 'pkcs1'],
  ['ES256', () => generateKeyPairSync('ec', { namedCurve: 'P-256' }), 'sec1'],
] as const)('a private key signs with %s, in the form that older tools save it in', async (alg, generate, type) => {
  const keys = generate();
  const privateKey = String(keys.privateKey.export({ type, format: 'pem' })).replaceAll('\n', '\r\n');
  const { server, run } = await setUp((issuer) => client(issuer, { privateKey }));
  expect((await run([done])).result.exitCode).toBe(0);
  const [header, claims, signature] = server.tokenRequests[0]!.get('client_assertion')!.split('.');
  expect(JSON.parse(atob(header!))).toMatchObject({ alg });
  const key = { key: keys.publicKey, dsaEncoding: 'ieee-p1363' } as const;
  expect(verify('sha256', Buffer.from(`${header}.${claims}`), key, Buffer.from(signature!, 'base64url'))).toBe(true);
});

test.each([
  ['a wrong secret', { clientSecret: 'wrong-4e2a1b9c' }, /invalid_client.*mcp\.m\.oauth/, true],
  ['a key that is none', { privateKey: 'not a key' }, /mcp\.m\.oauth\.privateKey/, false],
  ['another issuer', { clientSecret: CLIENT_SECRET, issuer: 'http://127.0.0.1/other' }, /oauth\.issuer/, false],
])('client credentials with %s fail with the cause', async (_what, more, message, isSent) => {
  const { server, run } = await setUp((issuer) => client(issuer, more));
  const { result, stderr } = await run([done]);
  expect(result).toMatchObject({ terminalReason: 'setup_failed', error: { message: expect.stringMatching(message) } });
  expect(server.tokenRequests.length > 0).toBe(isSent);
  expect(stderr).not.toContain('mcp-sdk');
});
