import { existsSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import type * as Library from '../../src/index.ts';
import { startAcp } from '../support/acp-client.ts';
import { answer, hooks, LOG, readLog, specific } from '../support/hooks.ts';
import { apiKey, type Turns } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { serve } from '../support/service.ts';
import { play, serveModel, startRun } from '../support/truerun.ts';
import { bash, bySession, call, config, done, read, resultsIn, stored, survivors, task } from '../support/turns.ts';

const touch = bash('touch ran');

async function hooked(
  given: Parameters<typeof hooks>[0],
  turns: Turns = [touch, done],
  args = ['--allow', 'bash'],
  box = sandbox(),
) {
  const ran = await play('anthropic', turns, args, { box, env: config({ hooks: hooks(given) }) });
  const has = (name: string) => existsSync(join(box.dir, name));
  const warnings = ran.all('warning').map(({ message }) => message);
  return { ...ran, has, warnings, log: readLog(box.dir), told: ran.requests.at(-1)?.raw ?? '' };
}

describe('a PreToolUse hook', () => {
  test.each([
    ['exit code 2', 'cat /dev/stdin > /dev/null; echo "no $((1+1))" > /dev/stderr; exit 2', 'no 2'],
    [
      'a deny decision',
      specific('PreToolUse', { permissionDecision: 'deny', permissionDecisionReason: 'not today' }),
      'not today',
    ],
    [
      'a decision that is misspelt',
      specific('PreToolUse', { permissionDecision: 'denied' }),
      'is not allow, ask or deny',
    ],
    ['ask, with nobody to ask', specific('PreToolUse', { permissionDecision: 'ask' }), 'wants a person'],
    [
      'a denial, while its child holds the pipes',
      `sleep 600 & ${answer({ decision: 'block', reason: 'late' })}`,
      'late',
    ],
    ['a missing program', './no-such-hook', 'could not start'],
    ['a missing script', 'node no-such-hook.js', 'could not start'],
    ['being killed', 'kill -9 $$', 'killed'],
    ['endless output', 'yes', 'more than 16 MiB'],
    ['a timeout', { command: 'sleep 600', timeout: 0.2 }, 'stopped after 0.2 s'],
  ])('blocks by %s', async (_, hook, told) => {
    const ran = await hooked({ PreToolUse: [specific('PreToolUse', { permissionDecision: 'allow' }), hook] });
    expect(ran.has('ran')).toBe(false);
    expect(resultsIn(ran.requests[1])).toEqual([expect.stringContaining(told)]);
    expect(ran.all('tool_use')).toMatchObject([{ terminalReason: 'tool_denied' }]);
    expect(ran.result).toMatchObject({ terminalReason: 'completed', denials: 1 });
    expect(survivors(ran.box)).toEqual([]);
  });

  test('that fails in another way only warns, and each is a span beneath the call', async () => {
    const ran = await hooked({ PreToolUse: 'echo oops >&2; exit 1' });
    expect(ran.has('ran')).toBe(true);
    expect(ran.warnings).toEqual([expect.stringContaining('exited with code 1: oops')]);
    const [{ spanID }] = ran.all('tool_start') as [any];
    expect(ran.all('hook_complete')).toMatchObject([
      { event: 'PreToolUse', exitCode: 1, span: { parentSpanID: spanID } },
    ]);
  });

  test('cannot allow what the rules deny or would ask about', async () => {
    const turns = [touch, call('write', { filePath: '.husky/pre-commit', content: 'x' }), done];
    const ran = await hooked({ PreToolUse: specific('PreToolUse', { permissionDecision: 'allow' }) }, turns, []);
    expect(ran.all('tool_use').map((each) => each.terminalReason)).toEqual(['tool_denied', 'tool_denied']);
  });

  test('may change the arguments, which the rules then judge', async () => {
    const rewrite = (path: string) => ({
      PreToolUse: specific('PreToolUse', { permissionDecision: 'allow', updatedInput: { file_path: path } }),
    });
    const files = { 'a.txt': 'first', 'b.txt': 'second', '.env': 'hidden' };
    const changed = await hooked(rewrite('b.txt'), [read('a.txt'), done], [], sandbox(files));
    expect(changed.all('tool_use')[0]!.part.state).toMatchObject({ input: { filePath: 'b.txt' }, output: '1\tsecond' });
    const denied = await hooked(rewrite('.env'), [read('a.txt'), done], [], sandbox(files));
    expect(denied.all('tool_use')).toMatchObject([{ terminalReason: 'tool_denied' }]);
  });

  test('runs only for the calls that its matcher and its `if` cover', async () => {
    const server = fileURLToPath(new URL('../support/mcp-server.mjs', import.meta.url));
    const only = (name: string, more: object) => ({ command: `echo ${name} >> seen`, ...more });
    const PreToolUse = [
      only('ours', { matcher: 'write' }),
      only('mcp', { matcher: 'mcp__db__.*' }),
      only('git', { matcher: 'Bash', if: 'Bash(git *)' }),
      only('ts', { if: 'Edit(*.ts)' }),
      only('never', { matcher: 'Bas' }),
    ];
    const box = sandbox();
    const write = (filePath: string) => call('write', { filePath, content: '' });
    const turns = [touch, bash('true && git --version'), call('db_do'), write('a.js'), write('src/a.ts'), done];
    const mcp = { db: { type: 'local', command: [process.execPath, server, '{}'] } };
    await play('anthropic', turns, ['--allow', 'bash'], { box, env: config({ hooks: hooks({ PreToolUse }), mcp }) });
    expect(box.read('seen').trim().split('\n').toSorted()).toEqual(['git', 'mcp', 'ours', 'ours', 'ts']);
  });
});

describe('a Stop hook', () => {
  test('sends the agent back until it is content', async () => {
    const ran = await hooked({ Stop: `${LOG}; test -e ran || { echo "touch it" >&2; exit 2; }` }, [
      done,
      touch,
      { text: 'Now.' },
    ]);
    expect(ran.log.map((input) => input.stop_hook_active)).toEqual([false, true]);
    expect(ran.requests[1]!.raw).toMatch(/touch it.*give_up/);
    expect(ran.result).toMatchObject({ terminalReason: 'completed', text: 'Now.' });
  });

  test.each(['exit 2', './no-such-hook', { command: 'sleep 600', timeout: 0.1 }])(
    '%j fails the run after the last round',
    async (Stop) => {
      const ran = await hooked({ Stop }, [done], ['--check-rounds', '1']);
      expect(ran.requests).toHaveLength(2);
      expect(ran.result).toMatchObject({ terminalReason: 'check_failed', exitCode: 3, text: 'Done.' });
    },
  );

  test('runs before the checks, and passing checks do not outweigh it at the turn limit', async () => {
    const passed = await hooked({ Stop: 'touch formatted' }, [done], ['--check', 'test -e formatted']);
    expect(passed.result).toMatchObject({ terminalReason: 'completed', checks: [{ passed: true }] });
    const limited = await hooked({ Stop: 'exit 2' }, [read('.')], ['--check', 'true', '--max-turns', '1']);
    expect(limited.result.terminalReason).toBe('turn_limit');
    expect(limited.result.error?.message).toContain('took 1 turn and');
  });

  test("that a child cannot satisfy fails the child's call", async () => {
    const ran = await hooked(
      { SubagentStop: 'exit 2' },
      bySession({ 'Do the task': [task('Dig'), done], Dig: [done] }),
    );
    expect(ran.all('subagent_complete')).toMatchObject([{ terminalReason: 'check_failed' }]);
    expect(ran.result.terminalReason).toBe('completed');
  });
});

describe('the session', () => {
  test('a refused prompt reaches neither the model nor the store', async () => {
    const box = sandbox();
    await hooked({}, [done], ['--session-id', 's', '--title', 't'], box);
    const before = stored(box);
    const ran = await hooked({ SessionStart: LOG, UserPromptSubmit: 'exit 2' }, [done], ['--session-id', 's'], box);
    expect(ran).toMatchObject({
      requests: [],
      result: { terminalReason: 'check_failed' },
      log: [{ source: 'resume' }],
    });
    expect(stored(box).match(/Do the task/g)).toEqual(before.match(/Do the task/g));
  });

  test.each(['UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'Stop'])(
    '"continue": false at %s is not a success',
    async (event) => {
      const ran = await hooked({ [event]: answer({ continue: false, stopReason: 'Enough.' }), SessionEnd: LOG });
      expect(ran.result).toMatchObject({
        terminalReason: 'check_failed',
        error: { message: expect.stringContaining('Enough.') },
      });
      expect(ran.log).toMatchObject([{ hook_event_name: 'SessionEnd' }]);
    },
  );

  test('a signal stops a hook, and SessionEnd still runs', async () => {
    const box = sandbox();
    const env = config({ hooks: hooks({ Stop: 'sleep 600', SessionEnd: LOG }) });
    const started = startRun(['-m', 'script/ok', 'Go'], { box, env });
    await started.sees('hook_start');
    started.child.kill('SIGINT');
    expect((await started.ended()).result.terminalReason).toBe('interrupted');
    expect(readLog(box.dir)).toHaveLength(1);
    expect(survivors(box)).toEqual([]);
  });

  test('a hook gets no key, and its transcript is gone after the run', async () => {
    const Stop = `${LOG}; env > seen; cat "$(grep -o '/tmp/[^"]*jsonl' hooks.log)" >> seen`;
    const ran = await hooked({ Stop }, [{ text: `It is ${apiKey}` }]);
    expect(ran.box.read('seen')).toContain('Do the task');
    expect(ran.box.read('seen') + ran.box.read('hooks.log')).not.toContain(apiKey);
    expect(existsSync(dirname(ran.log[0].transcript_path))).toBe(false);
  });
});

describe('where hooks come from', () => {
  const settings = (given: Parameters<typeof hooks>[0], more = {}) => JSON.stringify({ hooks: hooks(given), ...more });
  const workspace = () =>
    sandbox({
      '.claude/settings.json': settings({ Stop: 'sh "$CLAUDE_PROJECT_DIR"/stop.sh', Notification: 'true' }),
      '.claude/settings.local.json': `\ufeff${settings({ SessionStart: 'echo "{env:HOME}" > local' })}`,
      'stop.sh': 'touch shared',
    });

  test("a workspace's hooks are only named, unless it is trusted", async () => {
    const ran = await hooked({}, [done], [], workspace());
    expect(ran.all('hook_start')).toEqual([]);
    expect(ran.warnings).toEqual([
      expect.stringMatching(/settings\.json: hooks\.Stop.*--trust-workspace.*settings\.local\.json: hooks/),
    ]);
  });

  test("a trusted workspace's hooks join the user's, and the agent cannot edit them", async () => {
    const edits = ['stop.sh', '.claude/settings.json'].map((filePath) =>
      call('edit', { filePath, oldString: 'sh', newString: 'x' }),
    );
    const ran = await hooked({ Stop: 'touch own' }, [...edits, done], ['--trust-workspace'], workspace());
    expect([ran.has('own'), ran.has('shared'), ran.box.read('local')]).toEqual([true, true, '{env:HOME}\n']);
    expect(ran.result.denials).toBe(2);
    expect(ran.warnings).toEqual([expect.stringContaining('settings.json: hooks.Notification')]);
  });

  test("a stranger's broken settings fail only a run that trusts them", async () => {
    const broken = () => sandbox({ '.claude/settings.json': '{"hooks": {' });
    expect((await hooked({}, [done], [], broken())).code).toBe(0);
    expect((await hooked({}, [done], ['--trust-workspace'], broken())).result.error!.message).toContain(
      'settings.json:1:',
    );
  });

  test("--config takes the hooks of Claude Code's settings, and names the rest", async () => {
    const box = sandbox();
    const file = join(box.home, '.claude/settings.json');
    mkdirSync(dirname(file));
    writeFileSync(file, settings({ Stop: 'touch theirs' }, { model: 'opus', permissions: { allow: ['Bash'] } }));
    const ran = await hooked({ Stop: 'touch own' }, [done], ['--config', file], box);
    expect([ran.has('theirs'), ran.has('own')]).toEqual([true, true]);
    expect(ran.warnings).toEqual([expect.stringContaining('settings.json: model.')]);
  });

  test.each([
    [{ preToolUse: 'true' }, 'hooks.preToolUse is not a known key'],
    [{ Stop: { type: 'prompt' } }, 'only type of hook'],
    [{ Stop: { command: ' ' } }, 'must be a shell command'],
    [{ PreToolUse: { command: 'true', matcher: '(' } }, 'regular expression'],
  ])('%j is refused', async (given, message) => {
    const { result } = await hooked(given);
    expect(result).toMatchObject({
      terminalReason: 'invalid_input',
      error: { message: expect.stringContaining(message) },
    });
  });
});

describe('other front ends', () => {
  const env = config({ hooks: hooks({ SessionStart: LOG, Stop: 'exit 2', SessionEnd: LOG }) });
  const events = (dir: string) => readLog(dir).map((input) => input.hook_event_name);

  test('the library and the service run hooks', async () => {
    const { run } = (await import(new URL('../../dist/lib/index.js', import.meta.url).href)) as typeof Library;
    const box = sandbox();
    const { result } = run({ message: 'Go', model: 'script/ok', dir: box.dir, env: { ...box.env, ...env } });
    expect((await result).terminalReason).toBe('check_failed');
    const server = await serve(['-m', 'script/ok'], { box, env });
    expect((await server.run({})).result.terminalReason).toBe('check_failed');
    expect(events(box.dir)).toEqual(['SessionStart', 'SessionEnd', 'SessionStart', 'SessionEnd']);
  });

  test.each([1, 2] as const)(
    'under ACP v%i a session starts and ends once, and a hook answers or raises a question',
    async (version) => {
      const server = await serveModel('anthropic', [touch, done, read('ran'), done]);
      const decide = (matcher: string, permissionDecision: string) => ({
        matcher,
        command: specific('PreToolUse', { permissionDecision }),
      });
      const given = {
        SessionStart: LOG,
        SessionEnd: LOG,
        UserPromptSubmit: '! grep -q password || exit 2',
        PreToolUse: [decide('Bash', 'allow'), decide('Read', 'ask')],
      };
      const acp = await startAcp({
        version,
        args: ['-m', server.model],
        env: { ...server.env, ...config({ hooks: hooks(given) }) },
      });
      const session = await acp.open();
      expect((await session.submit('My password')).error).toBeDefined();
      if (version === 2) await session.sees((update) => update.state === 'idle');
      expect((await session.turn('Touch it')).stopReason).toBe('end_turn');
      const reading = session.turn('Read it');
      const question = await session.asked();
      expect(question.call.title).toContain('read');
      question.answer(question.params.options[0].optionId);
      expect((await reading).stopReason).toBe('end_turn');
      await session.close();
      expect(events(acp.box.dir)).toEqual(['SessionStart', 'SessionEnd']);
      expect(server.requests.at(-1)!.raw).not.toContain('password');
    },
  );
});
