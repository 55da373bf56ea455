// A team's real job, and the pipeline around it.
import { execFileSync } from 'node:child_process';
import { resolve } from 'node:path';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { play, run, serveModel } from '../support/truerun.ts';
import {
  bash,
  bySession,
  call,
  config,
  done,
  modelConfig,
  read,
  resultsIn,
  survivors,
  task,
  together,
} from '../support/turns.ts';

const EVERYTHING = resolve('node_modules/@modelcontextprotocol/server-everything/dist/index.js');
const priced = modelConfig({ cost: { input: 3, output: 15 }, limit: { context: 100_000, output: 1000 } });
const skill = {
  '.truerun/skills/money/SKILL.md': '---\ndescription: Rules for sums\nversion: "2"\n---\nCheck each sign.',
  '.truerun/skills/money/signs.md': 'Plus adds.',
};

test('a review finds a fault in a git repository, and a second run fixes it', async () => {
  const box = sandbox({
    ...skill,
    'AGENTS.md': 'Amounts are in cents.',
    'package.json': JSON.stringify({ scripts: { test: 'node -e "process.exit(require(\'./sum\')(2, 3) - 5)"' } }),
    'sum.js': 'module.exports = (a, b) => a + b;\n',
    'schema.json': '{"type": "object", "required": ["findings"], "properties": {"findings": {"type": "array"}}}',
  });
  const git = 'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start';
  execFileSync('sh', ['-c', git], { cwd: box.dir, env: box.env });
  box.write('sum.js', 'module.exports = (a, b) => a - b;\n');
  const findings = [{ file: 'sum.js', problem: 'It subtracts.' }];
  const server = await serveModel(
    'openai-compatible',
    bySession({
      Review: [
        together(
          call('skill', { name: 'money' }),
          task('Who calls sum?', { subagent_type: 'explore' }),
          call('calc_get-sum', { a: 2, b: 3 }),
        ),
        call('StructuredOutput', { findings }),
        together(call('edit', { filePath: 'sum.js', oldString: 'a - b', newString: 'a + b' }), bash('npm test')),
        { text: 'Fixed.' },
      ],
      Who: [call('grep', { pattern: './sum' }), (request) => ({ text: resultsIn(request)[0] })],
    }),
  );
  const mcp = { calc: { type: 'local', command: [process.execPath, EVERYTHING, 'stdio'] } };

  const flags = ['--command', 'review', '--output-schema', 'schema.json', '--output-result', 'out/review.json'];
  const review = await run(['-m', server.model, '--max-cost', '0.01', ...flags], {
    box,
    env: { ...server.env, ...config({ ...priced, mcp }) },
  });
  expect(review.result).toMatchObject({ exitCode: 0, output: { findings }, denials: 0, usage: { calls: 4 } });
  expect(review.result.usage.costUSD).toBeCloseTo((4 * (10 * 3 + 5 * 15)) / 1e6, 10);
  expect(JSON.parse(box.read('out/review.json'))).toEqual({ findings });
  expect(server.requests[0]!.system).toContain('Amounts are in cents.');
  expect(server.requests[0]!.messages[0]!.text).toContain('+module.exports = (a, b) => a - b;');
  expect(server.requests[0]!.raw).not.toContain('Check each sign.');
  expect(resultsIn(server.requests.at(-1))).toEqual(
    ['Check each sign.', 'package.json', 'is 5'].map((text) => expect.stringContaining(text)),
  );
  expect(survivors(box)).toEqual([]);

  const fix = await run(['-c', '--allow', 'bash:npm test *', '--require-tool', 'bash', 'Fix it'], {
    box,
    env: { ...server.env, npm_config_update_notifier: 'false' },
  });
  expect(fix.result).toMatchObject({
    exitCode: 0,
    text: 'Fixed.',
    sideEffects: true,
    sessionID: review.result.sessionID,
  });
  expect(box.read('sum.js')).toBe('module.exports = (a, b) => a + b;\n');
});

test("a consumer that knows only aictrl's events reads the stream", async () => {
  const usage = { input: 100, cacheRead: 80, output: 50, reasoning: 30 };
  const turns = bySession({
    Do: [
      {
        ...together(
          call('skill', { name: 'money' }),
          read('.truerun/skills/money/signs.md'),
          read('.env'),
          task('Look'),
        ),
        text: 'One. ',
        reasoning: 'Hm.',
        usage,
      },
      { text: 'Two.' },
    ],
    Look: [{ ...read('.'), text: 'Not for the answer.' }, { status: 403 }],
  });
  const { stdout, box } = await play('openai-compatible', turns, ['--thinking'], {
    box: sandbox(skill),
    env: config(priced),
  });
  const lines = stdout
    .trimEnd()
    .split('\n')
    .map((line) => JSON.parse(line));
  const of = (type: string) => lines.filter((line) => line.type === type);
  const [number, string] = [expect.any(Number), expect.any(String)];
  const { sessionID } = of('session_start')[0];
  const { subagentSessionID } = of('subagent_start')[0];
  const family = { subagentSessionID, parentSessionID: sessionID };
  const time = { start: number, end: number };
  const firstOfEach = {
    session_start: {
      model: 'openai-compatible/mock-model',
      agent: 'build',
      permissions: expect.arrayContaining([{ permission: 'bash', pattern: '*', action: 'ask' }]),
    },
    tool_catalog: {
      tools: expect.arrayContaining([{ name: 'read', source: 'builtin' }]),
      skills: [{ name: 'money', version: '2' }],
    },
    user_message: {
      messageID: string,
      agent: 'build',
      model: string,
      parts: [{ type: 'text', text: 'Do the task' }],
      sequenceNum: 0,
    },
    step_start: { part: { type: 'step-start' } },
    step_finish: { part: { type: 'step-finish' } },
    reasoning: { part: { type: 'reasoning', text: 'Hm.', sessionID, time }, sequenceNum: number },
    text: { part: { type: 'text', sessionID, time }, sequenceNum: number },
    message_complete: {
      messageID: string,
      modelID: 'mock-model',
      providerID: 'openai-compatible',
      agent: 'build',
      status: 'completed',
      finish: 'tool-calls',
      usageStatus: 'reported',
      tokens: { total: 150, input: 20, output: 20, reasoning: 30, cache: { read: 80 } },
      cost: { input: expect.closeTo(60e-6, 9), output: expect.closeTo(750e-6, 9), cache: { read: number, write: 0 } },
      context: { used: 150, limit: 100_000, ratio: 0.0015 },
    },
    permission_granted: { callID: string, tool: string, permission: string, patterns: [string], input: {} },
    permission_rejected: {
      callID: string,
      tool: 'read',
      permission: 'read',
      patterns: ['.env'],
      input: { filePath: '.env' },
    },
    skill_loaded: { name: 'money', location: `${box.dir}/.truerun/skills/money/SKILL.md` },
    skill_resource_loaded: { skillName: 'money', filePath: `${box.dir}/.truerun/skills/money/signs.md` },
    subagent_start: { ...family, title: 'Look' },
    subagent_message_complete: { ...family, agent: 'general', tokens: { total: 15 } },
    error: { error: { name: string, data: { message: string } }, sourceSessionID: subagentSessionID },
    subagent_complete: family,
    session_complete: { durationMs: number, error: null },
    invocation_complete: { status: 'completed', durationMs: number },
  };
  for (const [type, fields] of Object.entries(firstOfEach))
    expect(of(type)[0], type).toMatchObject({ sessionID, ...fields });
  expect(lines[lines.indexOf(of('session_start')[0]) + 1].type).toBe('tool_catalog');
  expect(
    of('text')
      .map(({ part }) => part.text)
      .join(''),
  ).toBe('One. Two.');
  expect(of('tool_use').find(({ part }) => part.sessionID === subagentSessionID).part).toMatchObject({
    type: 'tool',
    tool: 'read',
    callID: string,
    state: { status: 'completed', input: { filePath: '.' }, output: '.truerun/\n', metadata: {}, time },
  });
  expect(of('tool_use').at(-1).part.state).toMatchObject({ status: 'error', error: expect.stringContaining('auth') });
  const numbers = lines.filter((line) => 'sequenceNum' in line && (line.part?.sessionID ?? sessionID) === sessionID);
  expect(numbers.map((line) => line.sequenceNum)).toEqual([...numbers.keys()]);
});

test.each([
  [['--attach', 'http://127.0.0.1:1'], '--attach', 'INVALID_ARGUMENTS'],
  [['--share'], '--share', 'INVALID_ARGUMENTS'],
  [['--agent', 'nope'], 'build, explore, general, plan', 'INVALID_ARGUMENTS'],
  [['--skill', 'nope'], 'nope', 'INVALID_ARGUMENTS'],
  [['--tools', 'read,nope'], 'no tool "nope"', 'INVALID_ARGUMENTS'],
  [['--require-tool', 'bash', '--fail-on-denial'], '--allow bash', 'INVALID_ARGUMENTS'],
  [['--max-cost', '1'], 'needs a price', 'INVALID_ARGUMENTS'],
  [['--config', ''], '--config is empty', 'INVALID_ARGUMENTS'],
  [['-f', ''], '--file is empty', 'INVALID_ARGUMENTS'],
  [['--dir', 'nope'], '--dir', 'INVALID_DIRECTORY'],
  [['-f', 'nope'], 'does not exist', 'FILE_NOT_FOUND'],
])('%j is refused by name, before any request or session', async (args, words, code) => {
  const { all, result, requests } = await play('openai-compatible', [done], args);
  expect(all('invocation_error')).toMatchObject([
    { code: `INVOCATION_${code}`, message: expect.stringContaining(words) },
  ]);
  expect([result.exitCode, result.sessionID, requests.length]).toEqual([2, undefined, 0]);
});

test('the first request is under 8 KB with every tool on', async () => {
  const { requests } = await play('anthropic', [done], ['--allow', 'bash', '--allow', 'webfetch']);
  expect(requests[0]!.tools).toHaveLength(12);
  expect(requests[0]!.raw.length).toBeLessThan(8000);
});
