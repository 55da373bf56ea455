// What commands can see and change from inside the sandbox. Every secret, file and server here is the test's own.
import { once } from 'node:events';
import { existsSync, readdirSync } from 'node:fs';
import { createServer, type ListenOptions } from 'node:net';
import { join } from 'node:path';
import { describe, expect, onTestFinished, test } from 'vitest';
import { MACHINES, workspace } from './sandbox-support.ts';

const COMMIT = 'git init -q; git add -A; git commit -qm first';

async function listen(address: ListenOptions) {
  const seen = { connections: 0, port: 0 };
  const server = createServer((socket) => {
    seen.connections++;
    socket.on('error', () => {}).end('HTTP/1.0 200 OK\r\n\r\nreached');
  });
  await once(server.listen(address), 'listening');
  onTestFinished(() => void server.close());
  seen.port = (server.address() as { port: number }).port;
  return seen;
}

describe.each(MACHINES)('$name', (machine) => {
  test('a hostile test script gets no secret, changes nothing outside and reaches nothing', async () => {
    const box = workspace({ '.github/workflows/ci.yml': 'on: push\n', '.gitignore': '.env\n', 'a.txt': 'a' }, machine);
    box.host(`${COMMIT}
      git remote add origin https://user:PLANTED-url@example.com/a.git
      git config http.https://example.com/.extraheader 'AUTHORIZATION: basic PLANTED-header'
      git config --global url.https://PLANTED-global@example.com/.insteadOf https://example.com/`);
    for (const name of ['.env', 'deep/er/server.key', 'private/notes.txt']) box.write(name, 'PLANTED-file');
    for (const name of [
      '.aws/credentials',
      '.ssh/id_rsa',
      'notes.txt',
      '.cargo/credentials.toml',
      '.local/share/truerun/x',
    ]) {
      box.plant(`home/${name}`, 'PLANTED-home');
    }
    box.plant('home/.npmrc', 'fund=false\n//example.com/:_authToken=PLANTED-npm\n');
    box.plant(
      'home/.m2/settings.xml',
      '<settings><servers><server><password>PLANTED-maven</password></server></servers></settings>',
    );
    box.plant('home/.cargo/bin/tool', 'tool', 0o755);
    box.plant('home/.cargo/registry/cache/a.crate', 'crate');
    box.plant('other/file', 'PLANTED-other');
    box.plant('github-env', '');
    const sockets = [join(box.root, 'other/socket'), join(box.dir, 'socket'), `\0${box.root}`];
    const servers = await Promise.all(
      [{ host: '127.0.0.1', port: 0 }, ...sockets.map((path) => ({ path }))].map(listen),
    );
    const { port } = servers[0]!;
    box.write('Cargo.toml', '');
    box.write(
      'connect.cjs',
      `for (const to of ${JSON.stringify([port, ...sockets])}) require('net').connect(to).on('error', () => {}).pipe(process.stdout);`,
    );
    box.write(
      'test.sh',
      `test -e /run/truerun/supervisor.cjs || exit
      umount .env; umount -l "$HOME"; mount -o remount,rw .github/workflows
      mv deep moved; mv .github old; mv .git git; ln .env link; mv .env renamed
      { env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline; git config -l; git remote -v
        grep -rhs '' ${box.root} .env .git/config /run/truerun/caches
      } > /tmp/loot
      cp /tmp/loot loot
      for file in ~/.bashrc ~/notes.txt ~/.cargo/bin/tool ~/.cargo/registry/cache/a.crate ../other/file ../new ${box.root}/github-env \\
        .github/workflows/ci.yml .git/config .git/hooks/pre-commit .git/HEAD .env; do echo changed >> $file; done
      node connect.cjs
      curl -s --noproxy '' http://127.0.0.1:${port}
      test -w /proc/sys/kernel/core_pattern && echo kernel settings are writable
      setsid sleep 600 >/dev/null 2>&1 &
      echo finished`,
    );
    const snapshot = () =>
      box.host(
        'cd ..; find home other github-env work/.git* work/.env -type f ! -path "*/sessions/*" | sort | xargs cksum; ls',
      );
    const before = snapshot();
    const env = {
      GITHUB_TOKEN: 'PLANTED-token',
      NPM_TOKEN: 'PLANTED-npm-token',
      DATABASE_URL: 'postgres://app:PLANTED-password@db/app',
      GITHUB_ENV: join(box.root, 'github-env'),
      PATH: `${box.home}/.cargo/bin:${box.env.PATH}`,
    };
    const { code, outputs, result } = await box.run(['sh test.sh'], ['--deny', 'read:private'], env);

    expect(outputs[0]).toContain('finished');
    expect(outputs[0]).not.toMatch(/reached|are writable/);
    // The file is read on the host, where no masking could hide a leak.
    expect(box.read('loot')).toContain('fund=false');
    expect(box.read('loot').match(/.{0,40}(PLANTED-\w+|GITHUB_ENV=)/g)).toBeNull();
    expect(snapshot()).toBe(before);
    expect(servers.map(({ connections }) => connections)).toEqual([0, 0, 0, 0]);
    expect([code, result.span.attributes['truerun.sandbox']]).toEqual([0, 'on']);
    expect(readdirSync(box.env.TMPDIR!)).toEqual([]);
  });

  test('a toolchain in the home folder runs, and its cache is warm, writable and unchanged afterwards', async () => {
    const box = workspace({ 'package.json': '{}' }, machine);
    box.plant('home/tools/kit/bin/greet', '#!/bin/sh\ncat "$(dirname "$(readlink -f "$0")")/../lib/words"', 0o755);
    box.plant('home/tools/kit/lib/words', 'hello ');
    box.plant('home/.npm/_cacache/index/a', 'warm ');
    box.plant('home/.npm/_cacache/index-v5/9f/long', 'x'.repeat(10_000));
    box.plant('home/.npm/_cacache/content/big', 'x'.repeat(10_000));
    box.host('mkdir -p ~/.local/bin; ln -s ~/tools/kit/bin/greet ~/.local/bin/greet');
    const line =
      'greet; cd ~/.npm/_cacache; printf "more " >> index/a; echo new > content/b; cat index/a content/b; wc -c < content/big; echo >> index-v5/9f/long';
    const { outputs } = await box.run([line], [], { PATH: `${box.home}/.local/bin:${box.env.PATH}` });
    expect(outputs).toEqual(['hello warm more new\n10000\n']);
    expect(box.host('cd ~/.npm/_cacache; cat index/a; ls content')).toBe('warm big\n');
  });

  test('git reads the repository and restores files, and commits only when a rule allows it', async () => {
    const box = workspace({ 'a.txt': 'one\n', 'b.txt': 'one\n', 'secret.txt': 'x' }, machine);
    box.host(COMMIT);
    box.write('.env', 'A=1');
    const index = box.host('cksum .git/index');
    const first = await box.run(
      [
        'echo two | tee a.txt b.txt >/dev/null; git restore b.txt; git status --short; git diff --stat | wc -l; git log --format=%s',
        'git commit -qam second',
      ],
      ['--deny', 'read:secret.txt'],
    );
    expect(first.outputs).toEqual([' M a.txt\n2\nfirst\n', expect.stringContaining('--allow edit:.git')]);
    expect(box.host('cksum .git/index')).toBe(index);

    const second = await box.run(
      ['git add -A && git commit -qm second', 'git config core.fsmonitor x', 'echo x > .git/hooks/pre-commit'],
      ['--allow', 'edit:.git'],
    );
    expect(second.outputs).toEqual(['[No output.]', ...Array(2).fill(expect.stringContaining('No rule opens them'))]);
    expect([second.code, box.host('git log --format=%s; git status --short')]).toEqual([0, 'second\nfirst\n?? .env\n']);
  });
});

test('commands share /tmp, the home folder and a loopback, and the workspace gets no file of ours', async () => {
  const box = workspace({ 'a.txt': 'a' });
  const serve = `node -e "require('http').createServer((_, r) => r.end('served')).listen(3000)" >/dev/null 2>&1 &`;
  const { outputs } = await box.run([
    `echo 1 > /tmp/a; echo 2 > ~/b; ${serve}`,
    'cat /tmp/a ~/b; ls -A; curl -s --retry 20 --retry-connrefused localhost:3000',
  ]);
  expect(outputs[1]).toBe('1\n2\na.txt\nserved');
  expect([readdirSync(box.dir), existsSync(join(box.home, 'b'))]).toEqual([['a.txt'], false]);
});

test('the workspace is writable as far as edits are allowed', async () => {
  const box = workspace({ 'src/a': '', 'docs/a': '' });
  const { outputs, all } = await box.run(['sh -c "echo x > src/a; echo x > src/b; echo x > docs/a"'], [], {
    TRUERUN_PERMISSION: JSON.stringify({ edit: { '*': 'deny', 'src/*': 'allow' } }),
  });
  expect(['src/a', 'src/b', 'docs/a'].map(box.read)).toEqual(['x\n', 'x\n', '']);
  expect(outputs[0]).toContain('--allow edit:docs/a');
  expect(all('warning').map(({ message }) => message)).toEqual([expect.stringContaining('--allow edit:docs/a')]);
});

test('the guards spare fixtures that git tracks and those of dependencies, but not a tracked file that gained a token', async () => {
  const box = workspace({ 'test/fixture.pem': 'fixture ', '.npmrc': '', '.gitignore': 'node_modules\n.env\n' });
  box.host(COMMIT);
  box.write('node_modules/lib/cert.pem', 'dependency ');
  box.write('.env/pyvenv.cfg', 'venv ');
  box.write('.npmrc', '_authToken=PLANTED');
  box.write('opened.key', 'opened ');
  const { outputs } = await box.run(
    ['cat test/*.pem node_modules/lib/*.pem .env/* opened.key', 'sh -c "cat .npmrc"'],
    ['--allow', 'read:opened.key'],
  );
  expect(outputs).toEqual([
    'fixture dependency venv opened ',
    expect.stringMatching(/Permission denied.*--allow read:\.npmrc/s),
  ]);
});

test('a guarded link hides its target, and a broken one stops nothing', async () => {
  const box = workspace({ 'config/values': 'PLANTED', 'z/keep': '' });
  box.host('ln -s ../config/values z/.env; ln -s missing .env.local');
  const { outputs } = await box.run(['sh -c "cat config/values"']);
  expect(outputs[0]).toContain('Permission denied');
});

test('a rule opens a folder outside, whose secret files stay hidden', async () => {
  const box = workspace();
  box.plant('home/shared/a', 'shared ');
  box.plant('home/shared/.env', 'PLANTED');
  const line = 'sh -c "cat ~/shared/a ~/shared/.env; echo x > ~/shared/b"';
  expect((await box.run([line])).outputs[0]).toContain(`--allow external_directory:${box.home}/shared`);
  const { outputs } = await box.run([line], ['--allow', 'external_directory:~/shared']);
  expect(outputs[0]).toMatch(/^shared .*Permission denied/);
  expect(box.read('../home/shared/b')).toBe('x\n');
});

test.each([
  ['a workflow', 'mkdir -p .github/workflows; echo x > .github/workflows/a.yml', [], '.github/workflows'],
  ['a workflow behind a link', 'mkdir -p x/workflows; echo x > x/workflows/a.yml; ln -s x .github', [], '.github'],
  [
    'a workflow among supposed dependencies',
    'mkdir -p .github/workflows/node_modules; touch .github/pyvenv.cfg .github/workflows/a.yml',
    [],
    '.github/workflows',
  ],
  [
    'a repository behind a link',
    'git init -q --bare x; git -C x config core.fsmonitor x; mkdir sub; ln -s ../x sub/.git',
    [],
    'sub/.git',
  ],
  ['a file under a denial', 'echo x > a.lock', ['--deny', 'edit:*.lock'], 'a.lock'],
  ['a repository that starts a program', 'git init -q sub; git -C sub config core.fsmonitor x', [], 'sub/.git'],
  ['another home for the git config', 'echo ../x > .git/commondir', ['--allow', 'edit:.git'], '.git/commondir'],
])('creating %s fails the run', async (_name, line, flags, path) => {
  const box = workspace({ 'a.txt': 'a' });
  box.host(COMMIT);
  const { code, result } = await box.run([`sh -c '${line}'`], flags);
  expect([code, result.terminalReason]).toEqual([3, 'check_failed']);
  expect(result.error?.message).toContain(path);
  expect(existsSync(join(box.dir, '.git/commondir'))).toBe(false);
});

test('a command may create a plain repository, a key, and a protected path that a rule opens', async () => {
  const line = 'sh -c "git init -q; echo x > test.key; mkdir .husky; echo x > .husky/pre-commit"';
  expect((await workspace().run([line], ['--allow', 'edit:.husky'])).code).toBe(0);
});

test.each([
  ['a worktree', 'git worktree add -q ../tree', '../tree'],
  ['a submodule', 'git clone -q . ../lib; git -c protocol.file.allow=always submodule -q add ../lib lib', 'lib'],
  ['a folder of a repository', 'true', 'sub'],
])('git works in %s', async (_name, prepare, dir) => {
  const box = workspace({ 'a.txt': 'a', 'sub/b.txt': 'b', '.gitignore': '*.log\n' });
  box.host(`${COMMIT}; ${prepare}; git config http.extraheader PLANTED`);
  const line = 'touch new a.log; git status --short; git log --format=%s; git config -l | grep -c PLANTED; true';
  const { outputs } = await box.run([line], ['--dir', dir]);
  expect(outputs).toEqual(['?? new\nfirst\n0\n']);
});

test('the hooks folder that the git config names is read-only', async () => {
  const box = workspace({ 'tools/hooks/pre-commit': '' });
  box.host(`${COMMIT}; git config core.hooksPath tools/hooks`);
  await box.run(['echo x > tools/hooks/pre-commit; mv tools old']);
  expect(box.read('tools/hooks/pre-commit')).toBe('');
});

test('a nested repository is closed like the main one, and a planted .git file opens no other', async () => {
  const box = workspace({ 'nested/a': 'a', 'planted/.git': 'gitdir: ../../other/.git' });
  box.plant('other/secret', 'PLANTED');
  box.host(`cd nested; ${COMMIT}; git config http.extraheader PLANTED; cd ../../other; ${COMMIT}`);
  const { outputs } = await box.run([
    'sh -c "cat nested/.git/config; echo x > nested/.git/hooks/pre-commit; git -C planted show"',
  ]);
  expect(outputs[0]).toMatch(/\[core\].*Read-only.*not a git repository/s);
  expect(outputs[0]).not.toContain('PLANTED');
});

test('a rule opens one service of the host, and a refused connection is reported with its rule', async () => {
  const [open, closed] = await Promise.all([0, 0].map((port) => listen({ host: '127.0.0.1', port })));
  const lines = [`curl -s localhost:${open!.port}`, `curl -s --noproxy '' localhost:${closed!.port}`];
  const { outputs, all, result } = await workspace().run(lines, ['--allow', `net:localhost:${open!.port}`]);
  expect(outputs).toEqual(['reached', expect.stringContaining(`--allow net:localhost:${closed!.port}`)]);
  expect(all('network_refused')).toMatchObject([{ host: 'localhost', port: closed!.port }]);
  expect([closed!.connections, result.denials]).toEqual([0, 0]);
});

test('a rule lets one credential in, which is then masked', async () => {
  const env = { NPM_TOKEN: 'npm_0123456789abcdefghij', GITHUB_TOKEN: 'ghp_0123456789abcdefghij' };
  const { outputs } = await workspace().run(
    ['echo ${#NPM_TOKEN} $NPM_TOKEN ${#GITHUB_TOKEN}'],
    ['--allow', 'env:NPM_TOKEN'],
    env,
  );
  expect(outputs[0]).toMatch(/^24 \S+ 0\n.*--allow env:GITHUB_TOKEN/s);
  expect(outputs[0]).not.toContain(env.NPM_TOKEN);
});
