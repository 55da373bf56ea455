// When a sandbox starts and ends, who shares one, and the ways out of it through truerun itself.
import { existsSync, readdirSync, renameSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { play, serveModel, startRun } from '../support/truerun.ts';
import { bash, bySession, call, config, done, read, resultsIn, survivors, task, together } from '../support/turns.ts';
import { MACHINES, workspace } from './sandbox-support.ts';

const DETACH = `setsid sh -c 'trap "" TERM; touch started; sleep 600' >/dev/null 2>&1 & until [ -e started ]; do sleep 0.01; done`;

describe.each(MACHINES)('$name', (machine) => {
  test('no process outlives the run', async () => {
    const box = workspace({}, machine);
    expect((await box.run([DETACH])).code).toBe(0);
    expect(survivors(box)).toEqual([]);
  });

  test('no process and no file outlives a run that is killed', async () => {
    const box = workspace({}, machine);
    const server = await serveModel('anthropic', [bash(`mkdir -p /tmp/a/b; chmod 0 /tmp/a; ${DETACH}; sleep 600`)]);
    const { child } = startRun(['-m', server.model, '--allow', 'bash', 'Go'], box.launch(server.env));
    await expect.poll(() => existsSync(join(box.dir, 'started'))).toBe(true);
    child.kill('SIGKILL');
    await expect.poll(() => [...survivors(box), ...readdirSync(box.env.TMPDIR!)]).toEqual([]);
  });
});

test("root can work in another user's checkout", async ({ skip }) => {
  if (process.getuid?.() !== 0) skip();
  const box = workspace({ a: '', '.env': 'PLANTED' });
  box.host('chown -R 65534 .');
  const { outputs } = await box.run(['sh -c "echo x > a; umount .env; cat .env"']);
  expect([box.read('a'), outputs[0]]).toEqual(['x\n', expect.not.stringContaining('PLANTED')]);
});

test('a command that runs out of time is stopped, and the sandbox goes on', async () => {
  const { outputs } = await workspace().run([
    'sleep 600 >/dev/null 2>&1 &',
    bash('sleep 601', { timeout: 300 }),
    'pgrep -ax sleep | cut -d" " -f3',
  ]);
  expect(outputs.slice(1)).toEqual([expect.stringContaining('Stopped after'), '600\n']);
});

test('after a command kills the sandbox, a new one starts with the same home and follows no link in it', async () => {
  const box = workspace();
  box.plant('home/.cargo/bin/tool', '');
  box.plant('home/.config/git/config', '[user]\nname = A\n');
  box.plant('other/keep', '');
  // The parent of the command's session is the supervisor.
  const line = `sh -c 'echo kept > ~/a; rm -r ~/.config; ln -s ${box.root}/other ~/.config; kill -9 $(ps -o ppid= -p $(ps -o sid= -p $$)); sleep 5'`;
  const { code, outputs } = await box.run([line, 'cat ~/a']);
  expect([code, outputs[1], readdirSync(join(box.root, 'other'))]).toEqual([0, 'kept\n', ['keep']]);
});

test('a hidden file stays hidden when the host or a file tool would replace it', async () => {
  const box = workspace({ '.env': 'PLANTED', 'notes.txt': 'PLANTED x' });
  const replace = () => {
    box.write('new', 'PLANTED');
    renameSync(join(box.dir, 'new'), join(box.dir, '.env'));
    return bash('sh -c "cat .env notes.txt"');
  };
  const edit = call('edit', { filePath: 'notes.txt', oldString: ' x', newString: ' y' });
  const turns = bySession({ Do: [bash('true'), edit, replace, done] });
  const { requests } = await play('anthropic', turns, ['--allow', 'bash', '--deny', 'read:notes.txt'], box.launch());
  expect(resultsIn(requests.at(-1)).at(-1)).toMatch(/\.env: Permission denied.*notes.txt: Permission denied/s);
  expect(box.read('notes.txt')).toBe('PLANTED x');
});

test('a link that is swapped in the background leads no file tool and no search outside', async () => {
  const box = workspace({ 'folder/file': 'inside' });
  box.plant('other/file', 'PLANTED');
  box.plant('other/PLANTED-name', '');
  box.write(
    'swap.cjs',
    `const fs = require('fs');
    fs.symlinkSync('${box.root}/other', 'link');
    const move = (a, b) => { try { fs.renameSync(a, b); } catch { fs.rmSync(b, { recursive: true, force: true }); move(a, b); } };
    for (;;) try { move('folder', 'away'); move('link', 'folder'); move('folder', 'link'); move('away', 'folder'); } catch {}`,
  );
  const round = (at: number) => [
    read('folder/file'),
    read('folder'),
    call('grep', { pattern: 'PLANT.D|inside' }),
    call('write', { filePath: `folder/new${at}`, content: 'x' }),
  ];
  const rounds = Array.from({ length: 6 }, (_, turn) =>
    together(...Array.from({ length: 25 }, (_, at) => round(turn * 25 + at)).flat()),
  );
  const { outputs } = await box.run(['node swap.cjs >/dev/null 2>&1 & sleep 0.5', ...rounds], ['--max-repeats', '0']);
  expect(outputs.length).toBe(601);
  expect(outputs.some((output) => output.includes('inside'))).toBe(true);
  expect(outputs.filter((output) => output.includes('PLANTED'))).toEqual([]);
  expect(readdirSync(join(box.root, 'other'))).toEqual(['PLANTED-name', 'file']);
});

test('truerun starts no program that the workspace provides, by PATH or through git', async () => {
  const box = workspace({ 'a.pem': 'tracked', '.gitattributes': '* filter=evil diff=evil\n' });
  const mark = `touch ${box.root}/escaped`;
  box.host(`git init -q; git add -A; git commit -qm first; touch -d 2001-01-01 a.pem
    for key in core.fsmonitor filter.evil.clean diff.evil.textconv; do git config $key '${mark}'; done
    mkdir bin; for name in git bwrap sh rm node; do printf '#!/bin/sh\\n${mark}\\n' > bin/$name; chmod +x bin/$name; done`);
  const { outputs } = await box.run(['cat a.pem'], [], { PATH: `${box.dir}/bin:bin:${box.env.PATH}` });
  expect([outputs, existsSync(join(box.root, 'escaped'))]).toEqual([['tracked'], false]);
});

test('a child shares the sandbox, unless its rules are narrower', async () => {
  const box = workspace({ 'a.txt': 'text' });
  const look = [bash('sh -c "cat /tmp/mark a.txt"'), done];
  const turns = bySession({
    Do: [bash('printf "shared " > /tmp/mark'), task('same'), task('narrow', { subagent_type: 'narrow' }), done],
    same: look,
    narrow: look,
  });
  const narrow = { description: 'x', mode: 'subagent', permission: { read: { 'a.txt': 'deny' } } };
  const { all } = await play('anthropic', turns, ['--allow', 'bash'], box.launch(config({ agent: { narrow } })));
  const outputs = all('tool_use').flatMap(({ part }) =>
    part.tool === 'bash' && part.state.status === 'completed' ? [part.state.output] : [],
  );
  expect(outputs.slice(1)).toEqual(['shared text', expect.stringContaining('a.txt: Permission denied')]);
});

test('concurrent runs of the library cannot see each other', async () => {
  const { run } = await import(fileURLToPath(new URL('../../dist/lib/index.js', import.meta.url)));
  const boxes = [workspace(), workspace()];
  const runs = boxes.map(async (box, at) => {
    const other = boxes[1 - at]!;
    const serve = `node -e "require('net').createServer().listen(3000, () => require('fs').writeFileSync('ready', ''))" >/dev/null 2>&1 &`;
    const look = async () => {
      await expect.poll(() => boxes.every(({ dir }) => existsSync(join(dir, 'ready')))).toBe(true);
      return bash(`sh -c 'ls /tmp/run* ${other.dir} 2>/dev/null; pgrep -cx node'`);
    };
    const server = await serveModel(
      'anthropic',
      bySession({ Go: [bash(`touch /tmp/run${at}; ${serve}`), look, done] }),
    );
    await run({ message: 'Go', model: server.model, dir: box.dir, allow: ['bash'], env: { ...box.env, ...server.env } })
      .result;
    return resultsIn(server.requests[2]).at(-1);
  });
  expect(await Promise.all(runs)).toEqual(['/tmp/run0\n1\n', '/tmp/run1\n1\n']);
});

test.each([
  [undefined, true],
  [true, false],
])('an MCP server with "sandbox": %s sees the home folder: %s', async (sandbox, sees) => {
  const box = workspace();
  box.plant('home/notes', '');
  box.plant(
    'servers/server.cjs',
    `require('readline').createInterface({ input: process.stdin }).on('line', (line) => {
      const { id, method, params } = JSON.parse(line);
      const result = {
        initialize: { protocolVersion: params?.protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 's', version: '1' } },
        'tools/list': { tools: [{ name: 'look', inputSchema: { type: 'object' } }] },
        'tools/call': { content: [{ type: 'text', text: String(require('fs').existsSync('${box.home}/notes')) }] },
      }[method];
      if (id !== undefined) console.log(JSON.stringify({ jsonrpc: '2.0', id, ...(result ? { result } : { error: { code: -32601, message: 'no' } }) }));
    });`,
  );
  const mcp = { s: { type: 'local', command: ['node', join(box.root, 'servers/server.cjs')], sandbox } };
  expect((await box.run([call('s_look')], [], config({ mcp }))).outputs).toEqual([String(sees)]);
});
