// Tenants whose commands run in the sandbox.
import { execFile } from 'node:child_process';
import { readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import { expect, test } from 'vitest';
import { serve } from '../support/service.ts';
import { clientFor, receiver, secretOf, tokenOf, writeTenants } from '../support/tenants.ts';
import { serveModel } from '../support/truerun.ts';
import { bash, done, resultsIn } from '../support/turns.ts';
import { workspace } from './sandbox-support.ts';
import { opening } from './service-doc.ts';

test("a tenant's commands see neither another's files nor any token, nor a repository that holds both", async () => {
  const box = workspace({ 'shop/a': 'own\n', 'bank/a': 'PLANTED\n' });
  box.host('git init -q && git add . && git commit -qm PLANTED && echo PLANTED >> bank/a');
  const config = writeTenants(box, { shop: { dir: 'shop' }, bank: { dir: 'bank', token: '{env:BANK}' } });
  const line = `sh -c 'cat a ../bank/a ${config[1]}; env; git log -p; git --git-dir=../.git log -p'`;
  const model = await serveModel('anthropic', [bash(line), done]);
  const flags = [...config, '-m', model.model, '--allow', 'bash', '--allow', 'external_directory'];
  const shop = clientFor(await serve(flags, box.launch({ ...model.env, BANK: tokenOf('bank') })), 'shop');
  await shop.run({});
  const [output] = resultsIn(model.requests.at(-1));
  expect(output).toMatch(/^own.*PATH=/s);
  expect(output).not.toMatch(/BANK=|masked/);
  expect(model.requests.at(-1).raw).not.toMatch(/PLANTED|\bM (\.\.\/)?bank/);
});

test("a tenant's own bash denials hold for the checks that it asks for", async () => {
  const box = workspace({ 'shop/a': '', 'bank/a': '' });
  const config = writeTenants(box, { shop: { dir: 'shop', deny: ['bash:test *'] }, bank: { dir: 'bank' } });
  const service = await serve([...config, '-m', 'script/ok', '--allow', 'bash'], box.launch());
  const request = { check: ['test -f a'] };
  expect(await clientFor(service, 'shop').refusal(request)).toContain('may not run: test -f a');
  expect((await clientFor(service, 'bank').run(request)).result.checks).toMatchObject([{ passed: true }]);
});

test('a tenant with a list of models gets only the engines that are named for it', async () => {
  const box = workspace();
  const models = ['script/ok'];
  const engines = { cat: { command: ['cat'] }, tee: { command: ['tee'] } };
  const config = writeTenants(box, { shop: {}, bank: { models }, lab: { models, engines: ['tee'] } }, { engines });
  const service = await serve(config, box.launch());
  const accounts = await Promise.all(
    ['shop', 'bank', 'lab'].map((name) => clientFor(service, name).json('/v1/account')),
  );
  expect(accounts.map((account) => account.engines)).toEqual([['cat', 'tee'], [], ['tee']]);
  expect(await clientFor(service, 'lab').refusal({ engine: 'cat' })).toContain('Use one of tee.');
});

test("the manual's first request, with its first config, gives a patch that passes and a signed callback", async () => {
  const box = workspace({
    'package.json': '{"scripts": {"test": "node test.js"}}',
    'package-lock.json': '{"lockfileVersion": 3, "packages": {"": {}}}',
    'test.js': "require('node:assert').equal(require('./total.js'), 2);",
    'total.js': 'module.exports = 1;\n',
  });
  box.host('git init -qb main && git add . && git commit -qm Start && git clone -q --bare . ../git/shop/cart');
  const [hooks, model] = [
    await receiver(),
    await serveModel('anthropic', [bash('npm exec -c "sed -i s/1/2/ total.js"'), done]),
  ];
  const localize = (text: string) =>
    text.replaceAll('https://git.example.com', `${box.root}/git`).replaceAll('https://ci.example.com', hooks.url);
  const manual = readFileSync(new URL('../../docs/tenants.md', import.meta.url), 'utf8');
  box.plant('service.jsonc', localize(/```jsonc\n(.*?)```/s.exec(manual)![1]));
  const env = { ...model.env, SHOP_TOKEN: tokenOf('shop'), SHOP_CALLBACK_SECRET: secretOf('shop') };
  const flags = ['--config', '../service.jsonc', '-m', 'anthropic/claude-sonnet-5-5', '--allow', 'bash:npm *'];
  const service = await serve(flags, box.launch(env));

  const script = localize(opening).replace('https://truerun.example.com', service.url);
  await promisify(execFile)('bash', ['-ec', script], { cwd: box.dir, env: { ...box.env, TOKEN: tokenOf('shop') } });
  expect(box.read('total.js')).toBe('module.exports = 2;\n');
  await expect
    .poll(() => hooks.received[0]?.verify(secretOf('shop')))
    .toMatchObject({ hasPatch: true, labels: { ticket: 'CART-42' }, result: { checks: [{ passed: true }] } });
});
