// Repository jobs and engines of tenants in the real sandbox, and on workers that share only Valkey.
import { mkdirSync, mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { jobServer, plan } from '../service/jobs.ts';
import { git } from '../support/git-host.ts';
import { sandbox } from '../support/sandbox.ts';
import { worker } from '../support/service.ts';
import { bash, call, done, read } from '../support/turns.ts';
import { scripted } from '../support/wrap.ts';
import { startValkey } from './tools.ts';

const sandboxed = { tenant: {}, env: { TRUERUN_SANDBOX: 'on' }, args: ['--allow', 'bash'] };

async function startQueue() {
  const valkey = await startValkey();
  onTestFinished(() => valkey.stop());
  return ['--queue', valkey.url];
}

test('a repository goes in and a patch that passes its check comes out, on a server that allows only bash', async () => {
  const { host, shop } = await jobServer(sandboxed);
  const app = host.create('app.git', {
    'package.json': JSON.stringify({ scripts: { test: 'node test.js' } }),
    'sum.js': 'module.exports = (a, b) => a - b;\n',
    'test.js': "require('assert').equal(require('./sum.js')(1, 2), 3);\n",
  });
  const fix = call('edit', { filePath: 'sum.js', oldString: 'a - b', newString: 'a + b' });
  const { id, result } = await shop.run({
    repo: app.url,
    ref: 'main',
    message: plan(read('sum.js'), fix, bash('git log --format=%s origin/main; git diff --stat main')),
    setup: ['npm install --offline --no-package-lock'],
    check: ['npm test'],
  });
  expect(result).toMatchObject({ terminalReason: 'completed', sideEffects: false, changes: [{ path: 'sum.js' }] });
  expect(result.text).toMatch(/Change files\n.*sum\.js/);
  git(app.dir, ['apply'], await shop.patch(id));
  expect(app.git('diff', '--stat')).toContain('sum.js');
});

test("a run sees no other tenant's mirror, checkout or folder, and none of the worker's git credentials", async () => {
  // A sandbox shows /opt, so the server's folders are put there if this user may.
  const box = sandbox();
  const parent = process.getuid?.() === 0 ? mkdtempSync('/opt/truerun-test-') : box.root;
  onTestFinished(() => rmSync(parent, { recursive: true, force: true }));
  const [root, temp] = [join(parent, 'root'), join(parent, 'temp')];
  for (const folder of [temp, join(root, 'shop'), join(root, 'bank')]) mkdirSync(folder, { recursive: true });
  writeFileSync(join(root, 'bank/in-folder.txt'), '');
  const secret = 'pw7c1e9a40b2d6';
  writeFileSync(join(box.home, '.gitconfig'), `[http]\nextraHeader = X-Key: ${secret}\n`);
  writeFileSync(join(box.home, '.git-credentials'), `https://ci:${secret}@git.example.com\n`);
  const { host, shop, bank, model } = await jobServer({
    ...sandboxed,
    box,
    args: ['--allow', 'bash', '--dir', root],
    env: { ...sandboxed.env, TMPDIR: temp, GIT_SSH_COMMAND: `sshpass -p ${secret} ssh` },
  });
  host.intercept = ({ headers }, response) => headers['x-key'] !== secret && response.writeHead(403).end();
  await bank.submit({
    repo: host.create('vault', { 'in-checkout.txt': '' }).url,
    message: plan({ end: 'no-headers' }),
  });
  await expect.poll(() => model.requests).toHaveLength(1);

  const message = plan(
    bash(`find ${parent} -name objects -prune -print -o -type f -print; cat ~/.git* .git/config; env`),
  );
  const inCheckout = await shop.run({ repo: host.create('app', { 'own.txt': '' }).url, message });
  expect(inCheckout.result.text).toContain('own.txt');
  for (const { result } of [inCheckout, await shop.run({ message })]) {
    expect(result.text).toContain('PATH=');
    expect(result.text).not.toMatch(new RegExp(`vault|in-checkout|in-folder|${secret}`));
  }
});

test("a repository around the tenants' folders shows one tenant nothing of another", async () => {
  const box = sandbox({ 'shop/AGENTS.md': 'See @../bank/bank.txt' });
  const { shop, model } = await jobServer({ ...sandboxed, box });
  for (const args of ['init -q', 'add -A', 'commit -qm Everything']) git(box.dir, args.split(' '));
  const { result } = await shop.run({ message: plan(bash('cat shop.txt; git show HEAD:bank/bank.txt')) });
  expect(result.text).toContain('The files of shop');
  expect(model.requests.map(({ raw }) => raw).join()).not.toContain('The files of bank');
  expect((await shop.run({ check: ['true'] })).result.terminalReason).toBe('invalid_input');
  git(join(box.dir, 'shop'), ['init', '-q']);
  expect((await shop.run({ check: ['true'] })).result.terminalReason).toBe('completed');
});

test("an engine writes in its checkout, and its tenant's budget stops it even when it calls many times at once", async () => {
  const [, script, steps] = scripted([{ wire: 'anthropic' }]);
  const folder = sandbox().dir;
  const command = (name: string, line: string) => {
    writeFileSync(join(folder, name), `#!/bin/sh\ncall() { node "$SCRIPT" '${steps}'; }\nSCRIPT=$1\n${line}\n`, {
      mode: 0o755,
    });
    return { command: [join(folder, name), script, '{message}'] };
  };
  const engines = {
    once: command('once', 'echo "$2" > said; call'),
    many: command('many', 'for n in 1 2 3 4 5; do call & done; wait'),
  };
  const { host, shop, model } = await jobServer({
    ...sandboxed,
    wire: 'anthropic',
    turns: [{ ...done, delayMs: 300 }],
    tenant: { budget: { tokens: 40, per: 'day' } },
    config: { engines },
  });
  const repo = host.create('app', { a: '' }).url;
  const { id, result } = await shop.run({ repo, engine: 'once', check: ['test -f said'] });
  expect(result.terminalReason).toBe('completed');
  expect(await shop.patch(id)).toContain('+Do the task');
  expect((await shop.run({ repo, engine: 'many' })).result.terminalReason).toBe('budget_limit');
  expect(model.requests).toHaveLength(3);
});

test("a tenant's list of models holds its engines too", async () => {
  const calling = (model: string) => ({ command: scripted([{ wire: 'anthropic', model }]) });
  const { host, shop, run, model } = await jobServer({
    ...sandboxed,
    wire: 'anthropic',
    turns: [done],
    tenant: { models: ['anthropic/mock-model'], engines: ['listed', 'other'] },
    config: { engines: { listed: calling('mock-model'), other: calling('dear-model') } },
  });
  const repo = host.create('app', { a: '' }).url;
  const { result } = await shop.run({ repo, engine: 'other' });
  expect(result.terminalReason).toBe('invalid_input');
  expect(JSON.stringify(result)).toContain('does not offer you anthropic/dear-model');
  expect(model.requests).toEqual([]);
  expect((await shop.run({ repo, engine: 'listed' })).result.terminalReason).toBe('completed');
  expect((await run({ repo, engine: 'other' })).result.terminalReason).toBe('completed');
});

test('workers that share no folder continue one session, and take approvals and messages', async () => {
  const queue = await startQueue();
  const { host, shop, bank, launch, model } = await jobServer({ ...sandboxed, args: queue });
  const repo = host.create('app', { a: '' }).url;
  const startWorker = () => worker(queue, { box: sandbox({ 'shop/a': '', 'bank/a': '' }), env: launch.env });
  const sessions = [{ sessionId: 'in-repo', repo }, { sessionId: 'in-folder' }];
  const first = await startWorker();
  for (const session of sessions) await shop.run({ ...session, message: `Remember ${session.sessionId}` });
  sessions.push({ sessionId: (await shop.run({ repo, message: 'Remember this' })).result.sessionID!, repo });
  await first.stop();
  await startWorker();
  for (const session of sessions) {
    const remembers = async (tenant: typeof shop) => {
      expect((await tenant.run(session)).result.terminalReason).toBe('completed');
      return model.requests.at(-1)!.raw.includes(`Remember ${session === sessions[2] ? 'this' : session.sessionId}`);
    };
    expect([await remembers(shop), await remembers(bank)]).toEqual([true, false]);
  }

  const session = { sessionId: 'deleted', repo };
  await shop.remove((await shop.run({ ...session, message: 'Forget me' })).id);
  for (const message of ['Keep me', 'Go on']) await shop.run({ ...session, message });
  expect(model.requests.at(-1)!.raw.match(/(Keep|Forget) me/g)).toEqual(['Keep me']);

  const id = await shop.submit({ repo, approvals: true, message: plan(bash('echo approved > b')) });
  await expect.poll(async () => (await shop.get(id)).pendingApprovals).toHaveLength(1);
  await shop.say(id, plan(call('write', { filePath: 'c', content: 'told\n' })));
  await shop.approve(id, (await shop.get(id)).pendingApprovals[0].callID, true);
  await shop.ended(id);
  expect((await shop.patch(id)).match(/^\+\w+/gm)).toEqual(['+approved', '+told']);
});

test.each(['empty', 'gone'])(
  'a worker whose folder is %s leaves the runs that need it to another, and takes the rest',
  async (state) => {
    const queue = await startQueue();
    const box = sandbox({ 'app/a.txt': 'Hello' });
    const { host, submit, run, get, ended, launch } = await jobServer({ box, args: queue });
    const unmounted = sandbox();
    await worker([...queue, '--dir', unmounted.dir], { env: launch.env });
    if (state === 'gone') rmSync(unmounted.dir, { recursive: true });
    const requests = [{ dir: 'app', message: plan(read('a.txt')) }, { message: plan(read('app/a.txt')) }];
    const ids = await Promise.all(Array.from({ length: 10 }, (_, at) => submit(requests[at % 2]!)));
    expect((await run({ repo: host.create('app', { a: '' }).url })).result.terminalReason).toBe('completed');
    for (const id of ids) expect((await get(id)).state).toBe('queued');
    await worker(queue, launch);
    for (const id of ids) expect((await ended(id)).result.text).toContain('Hello');
  },
);

test("a worker with no sandbox runs no tenant's command", async () => {
  const queue = await startQueue();
  const args = [...queue, '--allow', 'bash'];
  const { shop, launch, model } = await jobServer({ ...sandboxed, args });
  await worker([...args, '--sandbox', 'off'], launch);
  expect((await shop.run({})).result.terminalReason).toBe('setup_failed');
  expect(model.requests).toEqual([]);
});
