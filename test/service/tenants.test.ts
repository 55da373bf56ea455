// What the config gives each tenant, and how a server takes a change of it.
import { readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { clientOf, serve, token } from '../support/service.ts';
import { clientFor, secretOf, tokenOf, writeTenants } from '../support/tenants.ts';
import { play, serveModel, truerun } from '../support/truerun.ts';
import { bash, done } from '../support/turns.ts';

const ok = { model: 'script/ok' };

/** A model that reads the file which the message names, and then repeats what it got. */
function readingModel() {
  return serveModel('openai-compatible', ({ body }) => {
    const { role, content } = body.messages.at(-1);
    return role === 'user' ? { calls: [{ name: 'read', input: { filePath: content } }] } : { text: content };
  });
}

test.each([
  ['a short token', { shop: { token: 'short' } }, 'tenants.shop.token is too easy to guess'],
  ["another's token", { shop: {}, bank: { token: tokenOf('shop') } }, 'is also the token of shop'],
  ["the operator's token", { shop: { token } }, 'is also the token of shop'],
  ['an unset variable', { shop: { token: '{env:UNSET}' } }, 'which is not set'],
  ["the operator's name", { Operator: {} }, 'Choose another'],
  ['a name that is a path', { '../shop': {} }, 'must be a name'],
  ['a misspelt key', { shop: { budgets: {} } }, 'budgets is not a known key'],
  ['an empty budget', { shop: { budget: { per: 'day' } } }, 'needs a cost'],
  ['a limit with no unit', { shop: { limits: { timeout: '5' } } }, 'limits.timeout needs a unit'],
  ['a folder outside', { shop: { dir: '..' } }, 'outside --dir'],
  ["a folder in another's", { shop: { dir: 'a' }, bank: { dir: 'a/b' } }, 'within the dir of shop'],
  ['a bad rule', { shop: { deny: ['no rule'] } }, 'tenants.shop.deny'],
  ['a model that is not offered', { shop: { models: ['openai/other'] } }, 'tenants.shop.models'],
  ['an unknown engine', { shop: { engines: ['other'] } }, 'tenants.shop.engines'],
  ['a * after a host', { shop: { repos: ['https://git.example.com*'] } }, 'tenants.shop.repos.0'],
  ['callbacks with no secret', { shop: { callbacks: ['https://ci.example.com/*'] } }, 'callbackSecret is missing'],
  ['a short secret', { shop: { callbackSecret: 'whsec_c2hvcnQ=' } }, 'callbackSecret is not'],
])('a server does not start with %s', async (_, tenants, text) => {
  const box = sandbox();
  const ended = await truerun(['serve', '--port', '0', ...writeTenants(box, tenants)], {
    box,
    env: { TRUERUN_TOKEN: token },
  });
  expect(ended).toMatchObject({ code: 2, stderr: expect.stringContaining(text) });
  expect(ended.stderr).not.toContain(tokenOf('shop'));
});

test('with tenants and no sandbox, a server that allows bash or has engines does not start', async () => {
  const box = sandbox();
  const start = (flags: string[], rest = {}, env = {}) =>
    truerun(['serve', '--port', '0', ...writeTenants(box, { shop: {} }, rest), ...flags], { box, env });
  const refused = (code: number) => ({ code, stderr: expect.stringContaining('needs the sandbox') });
  expect(await start(['--allow', 'bash:npm test'])).toMatchObject(refused(2));
  expect(await start([], { permission: 'allow' })).toMatchObject(refused(2));
  expect(await start([], { engines: { cat: { command: ['cat'] } } })).toMatchObject(refused(2));
  const withoutBubblewrap = { TRUERUN_SANDBOX: 'on', PATH: box.home };
  expect(await start(['--allow', 'bash'], {}, withoutBubblewrap)).toMatchObject(refused(1));
});

test("a workspace's files give no tenants, and the config may not lie in a tenant's folder", async () => {
  const config = JSON.stringify({ tenants: { shop: { token: tokenOf('shop'), dir: 'shop' } } });
  const names = ['truerun.json', '.truerun/config.json', 'opencode.json', 'shop/service.json'];
  const box = sandbox(Object.fromEntries(names.map((name) => [name, config])));
  const service = await serve(['--trust-workspace'], { box });
  expect(await clientFor(service, 'shop').refusal(ok)).toBe(401);
  const ended = await truerun(['serve', '--port', '0', '--config', 'shop/service.json'], { box });
  expect(ended).toMatchObject({ code: 2, stderr: expect.stringContaining('Move that file') });
});

test('tenants change with no restart, and a broken edit leaves the last good config in use', async () => {
  const box = sandbox({ 'shop/a': '', 'bank/a': '' });
  const [, file] = writeTenants(box, { shop: { dir: 'shop' } });
  const service = await serve(['--config', file], { box });
  const [shop, bank] = ['shop', 'bank'].map((name) => clientFor(service, name));
  const status = async (client: Pick<typeof shop, 'api'>) => (await client.api('/v1/account')).status;
  const earlier = await shop.run(ok);

  const good = readFileSync(file, 'utf8');
  for (const [broken, warning] of [
    [() => writeFileSync(file, good.slice(0, -3)), 'service.json:1'],
    [() => writeTenants(box, { bank: { token: 'short' } }), 'too easy to guess'],
    [() => writeTenants(box, { bank: {} }, { permission: { bash: 'allow' } }), 'needs the sandbox'],
  ] as const) {
    broken();
    await service.sees(warning, 'stderr');
    expect((await shop.run(ok)).result.exitCode).toBe(0);
    expect(await status(bank)).toBe(401);
  }
  expect(service.stderr().match(/last good one stays in use/g)).toHaveLength(3);

  writeFileSync(join(box.root, 'bank.token'), `${tokenOf('bank')}\r\n`);
  writeTenants(box, { bank: { dir: 'bank', token: '{file:bank.token}' } });
  await expect.poll(() => status(bank)).toBe(200);
  expect(await status(shop)).toBe(401);
  const operator = clientFor(service);
  expect((await operator.get(earlier.id)).tenant).toBe('shop');
  expect((await operator.send(`/v1/runs/${earlier.id}/retry`)).status).toBe(409);

  writeFileSync(join(box.root, 'bank.token'), tokenOf('rotated'));
  await expect.poll(() => status(clientOf(service.url, tokenOf('rotated')))).toBe(200);
  expect(await status(bank)).toBe(401);
});

test("a tenant reaches no file outside its folder, even where the server's rules would let it", async () => {
  const box = sandbox({ 'shop/app/a': 'Own', 'shop/b': 'Denied', 'bank/a': 'PLANTED', 'shopping/a': 'PLANTED' });
  symlinkSync('../bank', join(box.dir, 'shop/link'));
  const model = await readingModel();
  const config = writeTenants(box, { shop: { dir: 'shop', deny: ['read:b'] }, bank: { dir: 'bank' }, lab: {} });
  const service = await serve([...config, '-m', model.model, '--allow', 'external_directory'], { box, env: model.env });
  const shop = clientFor(service, 'shop');
  for (const dir of ['..', '../bank', '../shopping', '../nowhere', 'link', box.dir, join(box.dir, 'bank')]) {
    expect(await shop.refusal({ dir })).toBe(
      `dir "${dir}" is no folder that a run may work in. Name one beneath your own folder.`,
    );
  }
  expect((await shop.run({ message: 'a', dir: 'app' })).result.text).toContain('Own');
  for (const message of ['b', '../bank/a', 'link/a', join(box.dir, 'shopping/a'), config[1]]) {
    expect((await shop.run({ message })).result.denials, message).toBe(1);
  }
  expect(await clientFor(service, 'lab').refusal({})).toContain('Give a repo');
  expect((await service.run({ message: '../bank/a', dir: 'shop' })).result.text).toContain('PLANTED');
});

test("a tenant's models and limits narrow the server's, and never widen them", async () => {
  const box = sandbox({ 'shop/a': '' });
  const limits = { maxTurns: 2, timeout: '10m', maxRetries: 50 };
  const config = writeTenants(box, { shop: { dir: 'shop', models: ['script/demo'], limits } });
  const shop = clientFor(await serve([...config, '-m', 'script/ok'], { box }), 'shop');
  expect(await shop.refusal(ok)).toBe('This server does not offer you script/ok. Use one of script/demo.');
  for (const limit of [{ maxTurns: 3 }, { timeout: '11m' }, { maxRetries: 7 }]) {
    expect(await shop.refusal(limit)).toContain(`${Object.keys(limit)[0]} is`);
  }
  expect((await shop.run({})).result.terminalReason).toBe('turn_limit');
  expect((await shop.json('/v1/account')).models).toEqual(['script/demo']);
});

test("a repo or a callback must be in the caller's own list", async () => {
  const box = sandbox();
  const own = (name: string) => ({
    repos: [`${box.root}/git/${name}/*`],
    callbacks: [`http://127.0.0.1:1/${name}/*`],
    callbackSecret: secretOf(name),
  });
  const service = await serve(writeTenants(box, { shop: own('shop'), bank: own('bank') }), { box });
  const [shop, operator] = [clientFor(service, 'shop'), clientFor(service)];
  const repo = `${box.root}/git/shop/app`;
  for (const request of [
    { repo: `${box.root}/git/bank/app` },
    { repo: `${repo}/../../bank/app` },
    { repo: box.dir },
    { repo, callback: 'http://127.0.0.1:1/bank/a' },
    { repo, callback: 'http://user:PLANTED@127.0.0.1:1/shop/a' },
  ]) {
    const refusal = await shop.refusal(request);
    expect(refusal).toContain(`${Object.keys(request).at(-1)} is not one that you may use`);
    expect(refusal).not.toMatch(/bank|PLANTED/);
  }
  expect(await operator.refusal({ repo: box.home })).toContain('operator.repos');
  expect(await operator.refusal({ callback: 'http://127.0.0.1:1/shop/a' })).toContain('operator.callbacks');
  for (const allowed of [repo, '.']) expect(await operator.refusal({ ...ok, repo: allowed })).toBe(202);
  expect(await shop.refusal({ ...ok, repo })).toBe(202);
});

test('set-up and check commands must be ones that the bash rules allow, and an engine takes only its own fields', async () => {
  const box = sandbox();
  const config = writeTenants(box, {}, { engines: { cat: { command: ['cat'] } } });
  const flags = ['-m', 'script/ok', '--allow', 'bash:echo *', '--deny', 'bash:echo no'];
  const operator = clientFor(await serve([...config, ...flags], { box }));
  for (const command of ['touch a', 'echo no', 'echo a; touch a', 'echo $(touch a)', 'echo a > ../a']) {
    for (const field of ['setup', 'check']) {
      expect(await operator.refusal({ [field]: ['echo a', command] })).toContain(
        `${field} has a command that you may not run`,
      );
    }
  }
  expect(await operator.refusal({ setup: ['echo a'], check: ['echo a && echo b'], deny: ['bash'] })).toBe(202);
  expect(await operator.refusal({ engine: 'dog' })).toContain('Use one of cat');
  for (const field of [ok, { sessionId: 's' }, { approvals: true }]) {
    expect(await operator.refusal({ engine: 'cat', ...field })).toContain("only to truerun's own agent");
  }
});

test('no token or callback secret is stored, shown to a model or logged, and each request has one line in the log', async () => {
  const secrets = [tokenOf('shop'), tokenOf('bank'), secretOf('bank').slice('whsec_'.length)];
  const box = sandbox({ 'shop/notes': secrets.join('\n') });
  const model = await readingModel();
  const config = writeTenants(box, { shop: { dir: 'shop' }, bank: { callbackSecret: secretOf('bank') } });
  const service = await serve([...config, '-m', model.model], { box, env: model.env });
  const shop = clientFor(service, 'shop');
  const id = await shop.submit({ message: 'notes', title: `PLANTED ${secrets.join()}` });
  const run = await shop.get(id, '?wait=30s');
  expect([run.title, run.result.text.match(/\[masked\]/g).length]).toEqual(['PLANTED [masked],[masked],[masked]', 3]);
  await shop.api('/v1/runs?label=PLANTED=1');
  await shop.api('/v1/runs/PLANTED');
  await service.api('/PLANTED');
  await clientOf(service.url, 'PLANTED').api('/v1/runs');

  const { stderr } = await service.stop();
  const logged = stderr.match(/^\{.*/gm)!.map((line) => JSON.parse(line));
  expect(logged.map(({ tenant, method, route, run, status }) => [tenant, method, route, run, status])).toEqual([
    ['shop', 'POST', '/v1/runs', id, 202],
    ['shop', 'GET', '/v1/runs/:id', id, 200],
    ['shop', 'GET', '/v1/runs', undefined, 200],
    ['shop', 'GET', '/v1/runs/:id', undefined, 404],
    ['operator', 'GET', null, undefined, 404],
    [null, 'GET', '/v1/runs', undefined, 401],
  ]);
  expect(stderr).not.toContain('PLANTED');
  const stored = readdirSync(box.home, { recursive: true, withFileTypes: true })
    .filter((entry) => entry.isFile())
    .map(({ parentPath, name }) => readFileSync(join(parentPath, name), 'utf8'));
  const everything = [stderr, ...stored, ...model.requests.map(({ raw }) => raw)].join();
  for (const secret of secrets) expect(everything).not.toContain(secret);
});

test("a plain run needs no tenant's variable, and its commands get none that is set", async () => {
  const box = sandbox();
  const config = writeTenants(box, { shop: { token: '{env:SHOP}' }, bank: { token: '{env:UNSET}' } });
  const env = { SHOP: tokenOf('shop') };
  const ran = await play('anthropic', [bash('echo "[$SHOP]"'), done], [...config, '--allow', 'bash'], { box, env });
  expect(ran.all('tool_use')[0].part.state).toMatchObject({ output: expect.stringContaining('[]') });
});
