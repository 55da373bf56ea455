import { execFileSync } from 'node:child_process';
import { mkdirSync, readdirSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { SettingsFolder } from '../../src/engines/wrapped/agents/settings.ts';
import { run, type RunEvent, wrap } from '../../src/index.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, program, serveModel, truerun } from '../support/truerun.ts';
import { call, config, done } from '../support/turns.ts';
import { fakeAgent, playWrapped, scripted, startWrap } from '../support/wrap.ts';

const ask = { wire: 'anthropic' };
const keyOnly = { ANTHROPIC_API_KEY: 'unused', TRUERUN_SANDBOX: 'off' };

test("by default the program's stdio passes through, and the verdict follows on stderr", async () => {
  const server = await serveModel('anthropic', [done]);
  const command = [
    'sh',
    '-c',
    '"$@" >/dev/null; cat; printf "\\033[1mend"; echo problem >&2',
    'sh',
    ...scripted([ask]),
  ];
  const env = { ...server.env, TRUERUN_SANDBOX: 'off' };
  const box = sandbox();
  const { stdout, stderr, code } = await truerun(['wrap', '--events', 'e.ndjson', '--', ...command], {
    box,
    env,
    stdin: 'input\n',
  });
  expect(stdout).toBe('input\n\x1b[1mend');
  expect(stderr).toMatch(/^problem\n✓ completed in .*10 in \/ 5 out\n$/);
  expect(checked(parseEvents(box.read('e.ndjson')), code).result.text).toBe('Done.');
});

test('output that is redirected to a file in the workspace stays there', () => {
  const box = sandbox();
  const line = '"$0" "$1" wrap -- echo kept > out.txt 2>/dev/null; true';
  execFileSync('sh', ['-c', line, process.execPath, program], { cwd: box.dir, env: { ...box.env, ...keyOnly } });
  expect(box.read('out.txt')).toBe('kept\n');
});

test.for<[string[], string]>([
  [['-m', 'openai/x', '--', 'true'], "--model applies only to truerun's own agent"],
  [['--continue', '--', 'true'], '--continue applies only'],
  [['--output-schema', 's.json', '--', 'true'], '--output-schema applies only'],
  [['--deny', 'bash', '--', 'true'], '--deny bash cannot be enforced'],
  [['--deny', 'edit', '--', 'true'], '--deny edit cannot be enforced'],
  [['claude', '--verbose'], 'put -- before the command'],
  [['codex', '--sandbox', 'off'], 'must come after --'],
  [['--'], 'No program was given'],
])('wrap %j is invalid_input', async ([args, message]) => {
  const { stdout, code } = await truerun(['wrap', '--format', 'json', ...args], { env: keyOnly });
  const { result } = checked(parseEvents(stdout), code);
  expect(result).toMatchObject({ terminalReason: 'invalid_input', span: { name: 'truerun wrap' } });
  expect(result.error!.message).toContain(message);
});

test('each command lists and takes only its own flags', async () => {
  const [forWrap, forRun] = await Promise.all([truerun(['wrap', '--help']), truerun(['run', '--help'])]);
  expect(
    [forWrap, forRun].map(({ stdout }) => [stdout.includes('--final-tool'), stdout.includes('--variant')]),
  ).toEqual([
    [true, false],
    [false, true],
  ]);
  expect(await truerun(['run', '--final-tool', 'x', 'Hi'])).toMatchObject({ code: 2 });
});

test('denials and hooks in config that cannot apply are warnings', async () => {
  const { all } = await playWrapped('anthropic', [done], [{}], [], {
    env: config({
      permission: { bash: { 'rm *': 'deny' } },
      hooks: { Stop: [{ hooks: [{ type: 'command', command: 'true' }] }] },
    }),
  });
  expect(all('warning')).toMatchObject([
    { message: expect.stringContaining('denials for bash do not apply') },
    { message: expect.stringContaining('hooks do not run') },
  ]);
});

test('a program that is not there is setup_failed', async () => {
  const { result } = await startWrap([], ['no-such-agent'], { env: keyOnly }).ended();
  expect(result).toMatchObject({
    terminalReason: 'setup_failed',
    error: { message: expect.stringContaining('no-such-agent') },
  });
});

test("--require-tool reads the program's own tools", async () => {
  const steps = [{}, { answer: ['call_0_0'], tool: 'bash' }];
  const play = async (name: string) =>
    (await playWrapped('anthropic', [call('bash'), done], steps, ['--require-tool', name])).result;
  expect((await play('bash')).exitCode).toBe(0);
  expect((await play('edit')).terminalReason).toBe('result_invalid');
});

test('a program of no known name has its checks and its patch, and no repair round', async () => {
  const flags = ['--check', 'grep -q right made.txt', '--patch', '../fix.patch'];
  const { result, requests, box } = await playWrapped(
    'anthropic',
    [done],
    [{}, { shell: 'echo wrong > made.txt' }],
    flags,
  );
  expect(result).toMatchObject({ terminalReason: 'check_failed', agentExitCode: 0, changes: [{ path: 'made.txt' }] });
  expect(requests).toHaveLength(1);
  expect(box.read('../fix.patch')).toContain('+wrong');
});

test('a known agent is resumed with the output of the failed check', async () => {
  const server = await serveModel('anthropic', [{ text: 'First' }, done]);
  const command = fakeAgent('claude', [ask, { shell: 'cat > told.txt' }]);
  const flags = ['--check', 'grep -q "it is $((6*7))" told.txt || { echo "it is $((6*7))"; exit 1; }'];
  const { result, all } = await startWrap(flags, command, { env: server.env }).ended();
  expect(result).toMatchObject({ exitCode: 0, text: 'Done.', usage: { calls: 2 } });
  expect(all('check_complete').map(({ exitCode }) => exitCode)).toEqual([1, 0]);
});

test('at the turn limit the checks decide', async () => {
  const steps = [{}, { shell: 'touch made.txt' }, { answer: ['call_0_0'] }, { sleep: 60_000 }];
  const { result } = await playWrapped('anthropic', [call('look')], steps, [
    '--max-turns',
    '1',
    '--check',
    'test -f made.txt',
  ]);
  expect(result).toMatchObject({ exitCode: 0, usage: { calls: 1 } });
});

test("an agent's settings are never written through a link that set-up left in the private home", async () => {
  const box = sandbox();
  const home = join(box.root, 'private');
  mkdirSync(join(home, '.claude'), { recursive: true });
  symlinkSync(box.dir, join(home, '.pi'));
  symlinkSync(join(box.dir, 'outside.json'), join(home, '.claude/settings.json'));
  const launch = {
    command: [],
    gateway: { origin: '', key: '', providers: [] },
    home,
    env: {},
    userHome: box.home,
    sandboxed: true,
  };
  for (const folder of ['.claude', '.pi/agent']) await new SettingsFolder(launch, folder).write('settings.json', {});
  expect(readdirSync(box.dir)).toEqual([]);
});

test('wrap() gives the same events, and takes streams for the stdio', async () => {
  const [server, box] = [await serveModel('anthropic', [done]), sandbox()];
  const [stdout, stderr] = [new PassThrough(), new PassThrough()];
  const output = Promise.all([text(stdout), text(stderr)]);
  const command = scripted([
    ask,
    { shell: 'cat /dev/stdin > /dev/stderr; head -c 3000000 /dev/zero; exit 0' },
    { exit: 7 },
  ]);
  const options = { command, dir: box.dir, env: { ...box.env, ...server.env }, sandbox: 'off' } as const;
  const events: RunEvent[] = [];
  for await (const event of wrap({ ...options, stdin: Readable.from(['input']), stdout, stderr })) events.push(event);
  expect(checked(events).result).toMatchObject({ terminalReason: 'agent_failed', agentExitCode: 7, text: 'Done.' });
  for (const stream of [stdout, stderr]) stream.end();
  const [out, err] = await output;
  expect([out.length - out.indexOf('\0'), err]).toEqual([3_000_000, 'input']);
});

test.for<[() => ReturnType<typeof run>, string]>([
  [() => wrap({ command: 'claude -p' } as never), 'command must be a list'],
  [() => wrap({} as never), 'No program was given'],
  [() => wrap({ command: ['true'], model: 'a/b' } as never), 'model applies only'],
  [() => wrap({ command: ['true'], extraTools: {} } as never), 'wrap() has no option "extraTools"'],
  [() => run({ message: 'Hi', finalTool: ['x'] } as never), 'finalTool applies only'],
])('the library refuses bad options %#', async ([begin, message]) => {
  expect(await begin().result).toMatchObject({ exitCode: 2, error: { message: expect.stringContaining(message) } });
});
