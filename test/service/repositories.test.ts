// A request names a repository, and gets a patch back.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { type AddressInfo, createServer } from 'node:net';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { git, gitHost } from '../support/git-host.ts';
import { sandbox } from '../support/sandbox.ts';
import { bash, call, read } from '../support/turns.ts';
import { gate, jobServer, plan } from './jobs.ts';

const write = (filePath: string, content: string) => call('write', { filePath, content });
const base = ({ result }: any) => result.span.attributes['vcs.ref.base.revision'];

test('a server that allows only bash sets up, edits with the file tools, checks, and gives a patch that applies', async () => {
  const { host, model, run, patch, listTemp } = await jobServer({ args: ['--allow', 'bash'] });
  const app = host.create('app.git', { 'a.txt': 'wrong\n', 'AGENTS.md': 'Answer in Dutch.', '.gitignore': 'built\n' });
  const ran = await run({
    repo: app.url,
    ref: 'main',
    message: plan(read('a.txt'), write('a.txt', 'right\n'), bash('echo new > b.txt')),
    setup: ['touch built'],
    check: ['test -f built && grep right a.txt'],
    labels: { ticket: 'T-1' },
  });
  expect(ran.result).toMatchObject({
    terminalReason: 'completed',
    labels: { ticket: 'T-1' },
    checks: [{ passed: true }],
  });
  expect(ran.result.changes!.map(({ path }) => path)).toEqual(['a.txt', 'b.txt']);
  expect(base(ran)).toBe(app.first);
  expect(model.requests[0]!.raw).toContain('Answer in Dutch.');
  expect(app.git('status', '--porcelain')).toBe('');
  git(app.dir, ['apply'], await patch(ran.id));
  expect(readFileSync(join(app.dir, 'a.txt'), 'utf8')).toBe('right\n');
  expect(listTemp('job')).toEqual([]);
});

test('a run that fails or is cancelled still has its patch, and leaves no checkout', async () => {
  const { host, run, submit, reaches, cancel, ended, patch, listTemp } = await jobServer({ args: ['--allow', 'bash'] });
  const repo = host.create('app', { 'a.txt': 'a\n' }).url;
  const failed = await run({ repo, message: plan(write('b.txt', 'tried\n')), check: ['false'], checkRounds: 0 });
  expect(failed.result.terminalReason).toBe('check_failed');
  expect(await patch(failed.id)).toContain('+tried');

  const id = await submit({ repo, message: plan(write('b.txt', 'begun\n'), bash('sleep 600')) });
  await reaches(id, '"tool":"bash"');
  await cancel(id);
  expect((await ended(id)).result.terminalReason).toBe('cancelled');
  expect(await patch(id)).toContain('+begun');
  expect(listTemp('job')).toEqual([]);
});

test('the options for checks and requirements work as the flags do', async () => {
  const { host, run, model, get } = await jobServer({ args: ['--allow', 'bash'] });
  const repo = host.create('app', { 'test/a.test.js': 'old\n' }).url;
  const reason = async (request: object) => (await run({ repo, ...request })).result.terminalReason;
  expect(await reason({ check: ['true'], checkFirst: true })).toBe('completed');
  expect(model.requests).toEqual([]);
  const editsTest = { message: plan(bash('echo new > test/a.test.js')), check: ['true'], checkRounds: 0 };
  expect(
    await Promise.all([
      reason({ requireChange: true }),
      reason({ requireTool: ['bash'] }),
      reason({ message: plan(read('/etc/hostname')), failOnDenial: true }),
      reason({ setup: ['false'] }),
      reason(editsTest),
      reason({ ...editsTest, unprotect: ['test/*'] }),
    ]),
  ).toEqual(['check_failed', 'result_invalid', 'result_invalid', 'setup_failed', 'check_failed', 'completed']);
  expect((await get((await run({ repo, title: 'Tidy up' })).id)).title).toBe('Tidy up');
});

test.each([
  [['--allow', 'edit:docs'], ['docs/a.md']],
  [['--deny', 'edit:docs'], ['a.txt']],
  [['--deny', 'edit'], []],
])("a checkout keeps the server's rules on edits: %j", async (args, changed) => {
  const { host, run } = await jobServer({ args });
  const repo = host.create('app', { README: '' }).url;
  const { result } = await run({ repo, message: plan(write('a.txt', 'x'), write('docs/a.md', 'x')) });
  expect(result.changes!.map(({ path }) => path)).toEqual(changed);
});

test('a patch over the limit fails the run, and is not stored in part', async () => {
  const { host, run, get } = await jobServer({ args: ['--allow', 'bash'] });
  const repo = host.create('app', { README: '' }).url;
  const { id, result } = await run({ repo, message: plan(bash('yes "$(seq -s. 300)" | head -c 34000000 > big.txt')) });
  expect(result).toMatchObject({
    terminalReason: 'output_failed',
    error: { message: expect.stringContaining('32 MiB') },
  });
  expect((await get(id)).hasPatch).toBe(false);
});

test('ref is a branch, a tag, a commit or any other ref, as it is at the host now', async () => {
  const { host, run } = await jobServer();
  const app = host.create('app', { a: '1' });
  const at = async (ref?: string) => base(await run({ repo: app.url, ref }));
  expect(await at()).toBe(app.first);
  app.git('tag', '-am', 'One', 'v1');
  const second = app.commit({ a: '2' });
  app.git('checkout', '-q', '--detach');
  const [hidden, pull] = [app.commit({ a: '3' }), app.commit({ a: '4' })];
  app.git('update-ref', 'refs/pull/7/head', pull);
  app.git('checkout', '-q', 'main');
  const refs = [undefined, 'main', 'origin/main', 'v1', app.first.slice(0, 10), 'HEAD~1', hidden, 'refs/pull/7/head'];
  expect(await Promise.all(refs.map(at))).toEqual([
    second,
    second,
    second,
    app.first,
    app.first,
    app.first,
    hidden,
    pull,
  ]);

  app.git('branch', 'topic');
  expect(await at('topic')).toBe(second);
  app.git('reset', '-q', '--hard', app.first);
  app.git('branch', '-D', 'topic');
  app.git('branch', 'topic/new');
  expect(await Promise.all(['main', 'topic/new'].map(at))).toEqual([app.first, app.first]);
  for (const ref of ['topic', 'f'.repeat(40), 'a..b']) {
    const { result } = await run({ repo: app.url, ref });
    expect(result, ref).toMatchObject({ terminalReason: 'invalid_input', retryable: false });
    expect(result.error!.message).toContain('no branch, tag or commit');
  }
});

test('a local path and a repository with SHA-256 ids work, and no hook or submodule is run', async () => {
  const { host, run, launch } = await jobServer();
  const hook = join(launch.box.home, 'hooks');
  git(launch.box.home, ['init', '-q', '--template=', hook]);
  writeFileSync(join(hook, 'reference-transaction'), `#!/bin/sh\ntouch ${hook}/ran`, { mode: 0o755 });
  writeFileSync(join(launch.box.home, '.gitconfig'), `[core]\nhooksPath = ${hook}\n[submodule]\nrecurse = true\n`);
  const app = host.create('app', { 'a.txt': 'Hello' }, '--object-format=sha256');
  const inner = host.create('inner', { 'b.txt': 'Inner' }, '--object-format=sha256');
  app.git('-c', 'protocol.file.allow=always', 'submodule', 'add', '-q', inner.dir, 'inner');
  app.commit({});
  const { result } = await run({ repo: app.dir, message: plan(read('a.txt'), read('inner/b.txt')) });
  expect(result.text).toContain('Hello');
  expect(result.text).not.toContain('Inner');
  expect(existsSync(join(hook, 'ran'))).toBe(false);
});

test('a missing repository or a redirect is invalid input, and a host that is down is worth retrying', async () => {
  const { host, run, listMirrors } = await jobServer();
  const [app, other] = [host.create('app', { a: '' }), host.create('other', { a: '' })];
  const ending = async (repo: string) => {
    const { terminalReason, retryable, error } = (await run({ repo })).result;
    return `${terminalReason} ${retryable} ${error?.message}`;
  };
  expect(await ending(`${host.origin}/none`)).toMatch(/^invalid_input false .*does not exist/);
  expect(await ending(`${host.root}/none`)).toMatch(/^invalid_input false .*does not exist/);
  git(host.root, ['init', '-q', '--bare', 'empty']);
  expect(await ending(`${host.origin}/empty`)).toMatch(/^invalid_input false .*no default branch/);
  await expect.poll(listMirrors).toEqual([]);

  host.intercept = ({ url }, response) =>
    url!.startsWith('/app') && response.writeHead(302, { location: other.url + url!.slice(4) }).end();
  expect(await ending(app.url)).toMatch(/^invalid_input false .*redirects/);
  expect(host.requests.filter((path) => path.startsWith('/other'))).toEqual([]);
  host.intercept = undefined;
  expect(await ending(app.url)).toMatch(/^completed/);
  host.intercept = (_, response) => response.writeHead(503).end();
  expect(await ending(app.url)).toMatch(/^repo_unavailable true/);
  host.intercept = (_, response) => response.destroy();
  expect(await ending(app.url)).toMatch(/^repo_unavailable true/);
  host.stop();
  expect(await ending(app.url)).toMatch(/^repo_unavailable true/);
  expect(listMirrors()).toHaveLength(1);
});

test("git's own protocol gives the same endings", async () => {
  const { root, create } = await gitHost();
  const app = create('app', { a: '' });
  const daemon = createServer({ pauseOnConnect: true }, (socket) => {
    const args = ['daemon', '--inetd', '--export-all', '--log-destination=none', `--base-path=${root}`];
    spawn('git', args, { stdio: [socket, socket, 'ignore'] }).once('exit', () => socket.destroy());
  });
  await once(daemon.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void daemon.close());
  const origin = `git://127.0.0.1:${(daemon.address() as AddressInfo).port}`;
  const { run } = await jobServer({ config: { operator: { repos: [`${origin}/*`] } } });
  const reason = async (name: string, ref?: string) =>
    (await run({ repo: `${origin}/${name}`, ref })).result.terminalReason;
  expect(await Promise.all([reason('app', app.first), reason('app', 'f'.repeat(40)), reason('none')])).toEqual([
    'completed',
    'invalid_input',
    'invalid_input',
  ]);
  daemon.close();
  expect(await reason('app')).toBe('repo_unavailable');
});

test("the worker's credentials fetch, and are in no message and no file of the checkout", async () => {
  const box = sandbox();
  const { host, run, stderr } = await jobServer({ box, args: ['--allow', 'bash'] });
  const app = host.create('app', { a: '' });
  const password = 'pw7c1e9a40b2d6';
  const helper = `!f() { echo using ${password} >&2; echo username=ci; echo password=${password}; }; f`;
  writeFileSync(join(box.home, '.gitconfig'), `[credential]\nhelper = "${helper}"\n`);
  let accepted = `Basic ${btoa(`ci:${password}`)}`;
  host.intercept = ({ headers }, response) =>
    headers.authorization !== accepted && response.writeHead(401, { 'www-authenticate': 'Basic realm="git"' }).end();
  const fetched = await run({ repo: app.url, message: plan(bash('cat .git/config; grep -r pw7c . ; env')) });
  accepted = 'another';
  const refused = await run({ repo: app.url });
  expect([fetched, refused].map(({ result }) => result.terminalReason)).toEqual(['completed', 'invalid_input']);
  expect(JSON.stringify([fetched.events, refused.events]) + stderr()).not.toContain(password);
});

test('a fetch that hangs ends at a cancel or the timeout, and the next run is not held up', async () => {
  const { host, run, submit, cancel, ended, listTemp } = await jobServer();
  const repo = host.create('app', { a: '' }).url;
  let open = 0;
  host.intercept = (_, response) => (open++, response.on('close', () => open--));
  const id = await submit({ repo });
  await expect.poll(() => open).toBe(1);
  await cancel(id);
  expect((await ended(id)).result.terminalReason).toBe('cancelled');
  expect((await run({ repo, timeout: '1s' })).result.terminalReason).toBe('deadline');
  await expect.poll(() => open).toBe(0);
  host.intercept = undefined;
  expect((await run({ repo })).result.terminalReason).toBe('completed');
  expect(listTemp('job')).toEqual([]);
});

test('runs of one repository share a fetch, see a push that came before them, and work side by side', async () => {
  const everyoneCalled = gate();
  const turns = async (_: unknown, index: number) => {
    if (index === 5) everyoneCalled.open();
    await everyoneCalled.opened;
    return { text: 'Done.' };
  };
  const { host, submit, ended, listTemp, listMirrors } = await jobServer({ turns, args: ['--allow', 'bash'] });
  const app = host.create('app', { a: '1' });
  const fetching = gate();
  const listings = () => host.requests.filter((path) => path.includes('/info/refs')).length;
  // The first run has listed the refs by then, and is about to fetch.
  host.intercept = () => (listings() === 2 ? fetching.opened : undefined);
  const first = await submit({ repo: app.url });
  await expect.poll(listings).toBe(2);
  const pushed = app.commit({ a: '2' });
  const later = await Promise.all(Array.from({ length: 5 }, () => submit({ repo: app.url })));
  await expect.poll(() => listTemp('job').length).toBe(6);
  fetching.open();
  expect((await Promise.all(later.map(ended))).map(base)).toEqual(Array(5).fill(pushed));
  expect((await ended(first)).result.terminalReason).toBe('completed');
  expect(listings()).toBe(3);
  expect(listMirrors()).toHaveLength(1);
});

test('each tenant has its own mirror, and one that is not used goes', async () => {
  const { host, shop, bank, listMirrors } = await jobServer({ tenant: {}, args: ['--retention', '2s'] });
  const repo = host.create('app', { a: '' }).url;
  const hanging = { repo, message: plan({ end: 'no-headers' }) };
  const ids = await Promise.all([shop.submit(hanging), bank.submit(hanging)]);
  await Promise.all([shop.reaches(ids[0], 'session_start'), bank.reaches(ids[1], 'session_start')]);
  expect(listMirrors()).toHaveLength(2);
  await shop.cancel(ids[0]);
  await expect.poll(listMirrors).toHaveLength(1);
  await bank.cancel(ids[1]);
  await expect.poll(listMirrors).toHaveLength(0);
});

test('a damaged mirror is made again, and no mirror outlives its process', async () => {
  const { host, run, listMirrors, listTemp, stop } = await jobServer();
  const app = host.create('app', { 'a.txt': 'Hello' });
  const blob = app.git('rev-parse', 'HEAD:a.txt');
  const damages = [
    (folder: string) => rmSync(join(folder, 'objects', blob.slice(0, 2), blob.slice(2))),
    (folder: string) =>
      readdirSync(join(folder, 'objects')).forEach((name) =>
        rmSync(join(folder, 'objects', name), { recursive: true }),
      ),
    (folder: string) => writeFileSync(join(folder, 'config'), '[[['),
    (folder: string) => (writeFileSync(join(folder, 'refs/heads/main.lock'), ''), app.commit({ b: '' })),
    (folder: string) => rmSync(join(folder, '../..'), { recursive: true }),
    () => {},
  ];
  for (const damage of damages) {
    expect((await run({ repo: app.url, message: plan(read('a.txt')) })).result.text).toContain('Hello');
    await expect.poll(listMirrors).toHaveLength(1);
    damage(join(listMirrors()[0]!, 'app/.git'));
  }
  await stop('SIGKILL');
  await expect.poll(() => listTemp('mirrors')).toEqual([]);
});

test("a relative path in the server's config never leads into a caller's repository", async () => {
  const box = sandbox({ 'key.txt': 'key-of-the-server-0123456789' });
  const config = { provider: { 'openai-compatible': { options: { apiKey: '{file:key.txt}' } } } };
  const { host, run, model } = await jobServer({ box, config });
  await run({ repo: host.create('app', { 'key.txt': 'key-of-the-caller-0123456789' }).url });
  expect(model.requests[0]!.headers.authorization).toBe('Bearer key-of-the-server-0123456789');
});
