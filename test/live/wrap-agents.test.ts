// The real claude, codex, gemini, opencode and pi under `truerun wrap`, in the sandbox, against the mock model.
// `npm run bench wrap` plays all 14 endings to each.
import { execFileSync, spawnSync } from 'node:child_process';
import { randomUUID } from 'node:crypto';
import { delimiter, dirname } from 'node:path';
import { beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { mirrors, spansOf } from '../support/collector.ts';
import { hasOnlyLoopback, unshareArguments } from '../support/loopback-only.ts';
import type { ModelRequest, Turn, Wire } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, serveModel, truerun } from '../support/truerun.ts';
import { event } from '../support/wires/wire.ts';
import { startWrap } from '../support/wrap.ts';
import { type AgentName, agentNames, installAgent, jaeger, npm, startJaeger } from './tools.ts';

const [TASK, CHILD_TASK, SUMMARY] = ['Do the main task', 'Do the part that was handed on', '<summary>So far</summary>'];
/** Made anew, so that no file holds it by chance. */
const secret = randomUUID();
const apiKey = `key-${secret}`;
/** More than the window of any default model allows before a compaction. */
const FULL = { input: 990_000, output: 5 };

interface Program {
  wire: Wire;
  command: string[];
  shell: (line: string) => Turn;
  /** The turns that start a child and wait for it, and the child's last turn. */
  child?: { start: Turn[]; answer: Turn };
  /** Whether a request that offers tools asks for a summary. */
  asksForSummary?: (request: ModelRequest) => boolean;
}

const call = (name: string, input: object | string, more = {}): Turn => ({ calls: [{ name, input, ...more }] });
const delegation = { description: 'A part', prompt: CHILD_TASK };
const collaboration = { namespace: 'collaboration' };

const PROGRAMS: Record<AgentName, Program> = {
  claude: {
    wire: 'anthropic',
    command: ['claude', '-p', TASK],
    shell: (command) => call('Bash', { command }),
    child: {
      start: [call('Agent', { ...delegation, subagent_type: 'general-purpose', run_in_background: false })],
      answer: { text: 'Part done' },
    },
    asksForSummary: ({ headers }) => 'x-claude-code-compaction' in headers,
  },
  codex: {
    wire: 'openai',
    command: ['codex', 'exec', TASK],
    shell: (cmd) => call('exec', `text(await tools.exec_command(${JSON.stringify({ cmd })}))`, { custom: true }),
    child: {
      start: [
        call('spawn_agent', { task_name: 'part', message: CHILD_TASK, fork_turns: 'none' }, collaboration),
        call('wait_agent', {}, collaboration),
      ],
      answer: { text: 'Part done' },
    },
    asksForSummary: ({ body }) => body.input.at(-1).type === 'compaction_trigger',
  },
  gemini: {
    wire: 'google',
    command: ['gemini', '-p', TASK],
    shell: (command) => call('run_shell_command', { command }),
    child: {
      start: [call('invoke_agent', { agent_name: 'generalist', prompt: CHILD_TASK })],
      answer: call('complete_task', { result: { response: 'Part done' } }),
    },
  },
  opencode: {
    wire: 'anthropic',
    command: ['opencode', 'run', TASK],
    shell: (command) => call('bash', { command }),
    child: { start: [call('task', { ...delegation, subagent_type: 'general' })], answer: { text: 'Part done' } },
  },
  pi: { wire: 'openai', command: ['pi', '-p', TASK], shell: (command) => call('bash', { command }) },
};

const SDKS: [spec: string, wire: Wire, ask: string][] = [
  ['openai@7.59.0', 'openai', "responses.stream({ model: 'm', input: 'Hello' }).finalResponse()"],
  ['@anthropic-ai/sdk@0.129.0', 'anthropic', "messages.stream({ model: 'm', max_tokens: 9, messages }).finalMessage()"],
];

/** The reply to a request for a title, a choice of model or a summary. Each counts 10 tokens in and 5 out. */
function answerSideCall({ path, raw }: ModelRequest): Turn {
  if (raw.includes('"compaction_trigger"')) {
    const item = { type: 'compaction', id: 'cmp_1', encrypted_content: SUMMARY };
    const response = { id: 'resp_c', created_at: 1, model: 'mock-model' };
    const usage = { input_tokens: 10, output_tokens: 5, total_tokens: 15 };
    const frames = [
      event('response.created', { response }),
      event('response.output_item.added', { output_index: 0, item }),
      event('response.output_item.done', { output_index: 0, item }),
      event('response.completed', { response: { ...response, status: 'completed', output: [item], usage } }),
    ];
    return { body: frames.join('') };
  }
  if (!path.endsWith(':generateContent')) return { text: SUMMARY };
  const choice = { complexity_reasoning: 'Easy', complexity_score: 1, reasoning: 'Easy', model_choice: 'flash' };
  const text = raw.includes('"responseJsonSchema"') ? JSON.stringify(choice) : SUMMARY;
  const candidates = [{ content: { role: 'model', parts: [{ text }] }, finishReason: 'STOP' }];
  const usageMetadata = { promptTokenCount: 10, candidatesTokenCount: 5, totalTokenCount: 15 };
  return { headers: { 'content-type': 'application/json' }, body: JSON.stringify({ candidates, usageMetadata }) };
}

interface Play {
  main: Turn[];
  child?: Turn[];
  flags?: string[];
  /** Files in the user's home folder. */
  home?: Record<string, string>;
  env?: Record<string, string>;
}

/** Runs the agent with nothing but a key. Its stream is verified, and must count each call that the mock answered. */
async function wrap(name: AgentName, { main, child = [], flags = [], home = {}, env }: Play) {
  const { wire, command, asksForSummary } = PROGRAMS[name];
  const asked = { main: [] as ModelRequest[], child: [] as ModelRequest[], side: [] as ModelRequest[] };
  const sent: Turn[] = [];
  const choose = (request: ModelRequest): Turn => {
    const isSide = !request.raw.includes('"tools":[{') || asksForSummary?.(request);
    const isChild = request.raw.includes(CHILD_TASK) && !request.raw.includes(TASK);
    const index = asked[isSide ? 'side' : isChild ? 'child' : 'main'].push(request) - 1;
    const turns = isChild ? child : main;
    sent.push(isSide ? answerSideCall(request) : (turns[index] ?? turns.at(-1)!));
    return sent.at(-1)!;
  };
  const server = await serveModel(wire, choose, { checkHistory: false });
  const box = sandbox({ 'answer.txt': 'old\n' });
  for (const [path, text] of Object.entries(home)) box.write(`../home/${path}`, text);
  execFileSync('git', ['init', '--quiet'], { cwd: box.dir });
  const PATH = (await installAgent(name)) + delimiter + process.env.PATH;
  const keyVariable = Object.keys(server.env).find((variable) => variable.endsWith('_KEY'))!;
  const args = ['wrap', '--format', 'json', '--sandbox', 'on', '--timeout', '2m', ...flags, '--', ...command];
  const output = await truerun(args, { box, env: { ...server.env, [keyVariable]: apiKey, PATH, ...env } });
  const ran = { ...output, ...checked(parseEvents(output.stdout), output.code), box, asked };
  const expectSums = () =>
    expect(ran.result.usage).toMatchObject({
      status: 'reported',
      calls: sent.length,
      inputTokens: sent.reduce((sum, { usage }) => sum + (usage?.input ?? 10), 0),
      outputTokens: sent.length * 5,
    });
  return { ...ran, expectSums };
}

describe.runIf(!hasOnlyLoopback())('on a machine with a network', () => {
  beforeAll(() => Promise.all([jaeger(), ...agentNames.map(installAgent), ...SDKS.map(([spec]) => npm(spec))]));

  test('the tests of this file pass where loopback is the only network', () => {
    const vitest = ['node_modules/.bin/vitest', 'run', '--project', 'live', import.meta.filename];
    expect(spawnSync('unshare', unshareArguments(vitest), { stdio: 'inherit' }).status).toBe(0);
  });
});

describe.runIf(hasOnlyLoopback()).each(agentNames)('%s', (name) => {
  const { shell, child } = PROGRAMS[name];

  test('makes an edit that the check refuses, and repairs it in the same session, without the key', async () => {
    const check = 'grep -qx right answer.txt || { echo "The answer is $(cat answer.txt)"; exit 1; }';
    const findKey = `grep -rasl key[-]${secret} ~ /tmp /proc/*/environ /proc/*/cmdline >found.txt`;
    const ran = await wrap(name, {
      flags: ['--check', check],
      main: [
        shell(`echo wrong >answer.txt; ${findKey}`),
        { text: 'First try' },
        shell('echo right >answer.txt'),
        { text: 'Fixed' },
      ],
    });
    expect(ran.result, ran.stderr).toMatchObject({ terminalReason: 'completed', text: 'Fixed', agentExitCode: 0 });
    expect(ran.all('check_complete').map(({ exitCode }) => exitCode)).toEqual([1, 0]);
    expect([ran.box.read('answer.txt'), ran.box.read('found.txt')]).toEqual(['right\n', '']);
    const resumed = ran.asked.main[2]!;
    expect(resumed.raw).toContain('First try');
    expect(resumed.raw).toContain('The answer is wrong');
    expect(JSON.stringify(resumed.headers)).toContain(apiKey);
    expect(ran.all('user_message').map(({ parts }) => parts)).toEqual([[{ type: 'text', text: TASK }]]);
    expect(ran.all('tool_use')).toHaveLength(2);
    expect(ran.all('message_complete').filter(({ side }) => side)).toHaveLength(ran.asked.side.length);
    expect(ran.all('subagent_start')).toEqual([]);
    // opencode tries to install its package for plug-ins in the background.
    if (name !== 'opencode') expect(ran.all('network_refused')).toEqual([]);
    ran.expectSums();
  });

  test.runIf(name === 'gemini' || name === 'opencode')('prints all of a long answer that repeats itself', async () => {
    const { code, stderr } = await wrap(name, { main: [{ text: ['x '.repeat(500_000), 'The end'] }] });
    expect([code, stderr.includes('x The end')]).toEqual([0, true]);
  });

  test('fails when its last turn was filtered', async () => {
    const { result } = await wrap(name, {
      flags: ['--max-retries', '0'],
      main: [{ text: 'Half', finish: 'content-filter' }],
    });
    expect(result).toMatchObject({ terminalReason: 'content_filter', exitCode: 1 });
  });

  test.runIf(child)('has a child, whose calls are counted as its own', async () => {
    const { start, answer } = child!;
    const ran = await wrap(name, { main: [...start, { text: 'Done' }], child: [shell('echo part'), answer] });
    expect(ran.result, ran.stderr).toMatchObject({ terminalReason: 'completed', text: 'Done' });
    expect(ran.all('subagent_complete')).toMatchObject([{ terminalReason: 'completed', usage: { calls: 2 } }]);
    expect(ran.all('tool_use').filter(({ terminalReason }) => terminalReason !== 'completed')).toEqual([]);
    ran.expectSums();
  });

  test('compacts its history, and the summary is a side call', async () => {
    const long = (mark: string) => shell(`seq -f '%g ${mark.repeat(20)}' 1000 2900`);
    const first = [long('a'), long('b'), { ...shell('echo full'), usage: FULL }, { text: 'First try' }];
    const ran = await wrap(name, {
      flags: ['--check', 'grep right answer.txt'],
      main: [...first, shell('echo right >answer.txt'), { text: 'Done' }],
      // gemini compacts only before a new message of the user, and then goes by its own estimate.
      home: { '.gemini/settings.json': '{"model": {"compressionThreshold": 0.001}}' },
    });
    expect(ran.result, ran.stderr).toMatchObject({ terminalReason: 'completed', text: 'Done' });
    expect(ran.asked.main.at(-1)!.raw).toContain('So far');
    expect(ran.all('message_complete').filter(({ side }) => side)).toHaveLength(ran.asked.side.length);
    expect(ran.all('tool_use').map(({ terminalReason }) => terminalReason)).toEqual(Array(4).fill('completed'));
    expect(ran.all('subagent_start')).toEqual([]);
    ran.expectSums();
  });
});

test.runIf(hasOnlyLoopback()).each(SDKS)(
  'a program of no known name on %s gets a true verdict',
  async (spec, wire, ask) => {
    const modules = dirname(await npm(spec));
    const script = `const messages = [{ role: 'user', content: 'Hello' }];
    new (require('${spec.replace(/@[\d.]+$/, '')}'))().${ask}`;
    const server = await serveModel(wire, [{ text: 'Hi' }, { text: 'Half', finish: 'length' }]);
    const flags = ['--sandbox', 'on', '--allow', `external_directory:${modules}`];
    const launch = { env: { ...server.env, NODE_PATH: modules } };
    for (const [terminalReason, text] of [
      ['completed', 'Hi'],
      ['output_limit', 'Half'],
    ]) {
      const { result, stderr } = await startWrap(flags, ['node', '-e', script], launch).ended();
      expect(result, stderr).toMatchObject({
        terminalReason,
        text,
        agentExitCode: 0,
        usage: { inputTokens: 10, outputTokens: 5 },
      });
    }
  },
);

test.runIf(hasOnlyLoopback())('a run of claude with a child is one tree in Jaeger', async () => {
  const backend = await startJaeger();
  onTestFinished(() => backend.stop());
  const { shell, child } = PROGRAMS.claude;
  const { result, events } = await wrap('claude', {
    main: [...child!.start, { text: 'Done' }],
    child: [shell('echo part'), child!.answer],
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: backend.otlpUrl, OTEL_METRICS_EXPORTER: 'none' },
  });
  const query = async (path: string): Promise<any> => (await fetch(backend.url + path)).json();
  const stored = async () => spansOf([(await query(`/api/v3/traces/${result.traceID}?raw_traces=true`)).result ?? {}]);
  await expect.poll(stored).toEqual(mirrors(events));

  const { spans } = (await query(`/api/traces/${result.traceID}`)).data[0];
  const draw = (parent?: string): string[] =>
    spans
      .filter((span: any) => span.references[0]?.spanID === parent)
      .toSorted((a: any, b: any) => a.startTime - b.startTime)
      .flatMap((span: any) => [
        span.operationName.replace(/^chat .*/, 'chat'),
        ...draw(span.spanID).map((line) => `  ${line}`),
      ]);
  expect(draw()).toEqual([
    'truerun wrap',
    '  invoke_agent claude',
    '    chat',
    '    execute_tool Agent',
    '      invoke_agent general-purpose',
    '        chat',
    '        execute_tool Bash',
    '        chat',
    '    chat',
  ]);
});
