// What the loop takes for the model's last word, and what it sends back.
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { hasTextCall } from '../../src/engines/native/text-calls.ts';
import { builtinTools } from '../../src/tools/registry.ts';
import type { ModelRequest, Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, bySession, call, done, read, resultsIn, task, together } from '../support/turns.ts';

const lastMessage = (request: ModelRequest | undefined) => request!.messages.at(-1)!.text;
const giveUp = (input: object | string = { reason: 'The shell is off.' }) => call('give_up', input);
const SCHEMA = ['--output-schema', 'schema.json'];
const withSchema = () => ({ box: sandbox({ 'schema.json': '{"type":"object"}', 'a.txt': 'alpha' }) });
const give = (passed: boolean) => call('StructuredOutput', { passed });

describe('give_up', () => {
  test('ends the run with its reason, and the prompt explains it', async () => {
    const { result, requests } = await play('anthropic', [bash('npm test'), giveUp()]);
    expect(result).toMatchObject({ exitCode: 3, terminalReason: 'gave_up', error: { message: 'The shell is off.' } });
    expect(requests[0]!.system).toContain('give_up');
  });

  test.each([{}, { why: 'No.' }, '{"reason": "cut'])('counts with the arguments %j', async (input) => {
    expect((await play('openai-compatible', [giveUp(input), done])).result.terminalReason).toBe('gave_up');
  });

  test('outranks a result in the same turn', async () => {
    const { result, all } = await play('openai', [together(give(true), giveUp())], SCHEMA, withSchema());
    expect([result.terminalReason, all('structured_output')]).toEqual(['gave_up', []]);
  });

  test('of a child is a failed call for its parent, who goes on', async () => {
    const { code, requests, all } = await play('openai', bySession({ Do: [task('Help'), done], Help: [giveUp()] }));
    expect([code, all('subagent_complete')[0]!.terminalReason]).toEqual([0, 'gave_up']);
    expect(resultsIn(requests.at(-1))[0]).toContain('The child failed (gave_up). The shell is off.');
  });

  test.each([
    [
      ['--tools', 'read'],
      ['read', 'give_up'],
    ],
    [
      ['--deny', '*', ...SCHEMA],
      ['StructuredOutput', 'give_up'],
    ],
    [['--deny', '*'], []],
  ])('is offered whenever any tool is: %j', async (flags, tools) => {
    expect((await play('openai', [done], flags, withSchema())).requests[0]!.tools).toEqual(tools);
  });
});

describe('a call that is written as text', () => {
  const invoke = '<invoke name="write">\n<parameter name="filePath">a</parameter>\n</invoke>';
  const json = '{"name": "write", "arguments": {"filePath": "a", "content": "b"}}';

  test('is asked for again, and then runs', async () => {
    const write = call('write', { filePath: 'a', content: 'b' });
    const { code, box, result } = await play('anthropic', [{ text: invoke }, write, done]);
    expect([code, box.read('a'), result.text]).toEqual([0, 'b', 'Done.']);
  });

  test('fails the run if the model keeps on', async () => {
    const { result, requests } = await play('anthropic', [{ text: invoke }]);
    expect([result.terminalReason, requests.length]).toEqual(['model_error', 3]);
  });

  test.each([
    `I will write it.\n\n<function_calls>\n${invoke}\n</function_calls>\nDone, the file is written.`,
    `I will write it. ${invoke.replaceAll('\n', '')}`,
    invoke.replace('<invoke', '<ns:invoke'),
    '<｜DSML｜invoke name="write">',
    `<tool_call>\n${json}\n</tool_call>`,
    '<tool_call>write\n<arg_key>filePath</arg_key>',
    '<function=write>\n<parameter=filePath>a</parameter>\n</function>',
    `[TOOL_CALLS][${json}]`,
    `<|python_tag|>${json}`,
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.write:0',
    'Writing.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write<｜tool▁sep｜>{}<｜tool▁call▁end｜>',
    '<|channel|>commentary to=functions.write <|constrain|>json<|message|>{}',
    '```tool_code\nprint(default_api.write(filePath="a"))\n```',
    '<write>\n<filePath>a</filePath>\n</write>',
    '[write(filePath="a", content="b")]',
    'Action: write\nAction Input: {}',
    json,
    `I will write the file now.\n\`\`\`json\n${json}\n\`\`\``,
    `Let me write it:\n\n\`\`\`xml\n${invoke}\n\`\`\``,
    'Writing.\n{"arguments": {"filePath": "a"}, "type": "function", "name": "write"}',
    '{"action": "write", "action_input": {"filePath": "a"}}',
    'functions.write:0{"filePath": "a"}',
    'write(filePath="a", content="b")',
    `Here goes:\n${json}`,
    `\`\`\`json\n${json}\n\`\`\``,
    JSON.stringify({ tool_calls: [{ function: JSON.parse(json) }] }),
  ])('is seen in %j', (text) => expect(hasTextCall(text, builtinTools)).toBe(true));

  test.each([
    `The log shows:\n\n\`\`\`xml\n${invoke}\n\`\`\``,
    'The parser drops `<invoke name="write">`',
    'Some models print <invoke name="write"> or <tool_call> as text, and the parser misses that.',
    `It printed:\n\n> ${invoke.replaceAll('\n', '\n> ')}`,
    `It printed:\n\n    ${invoke.replaceAll('\n', '\n    ')}\n\nThat is the bug.`,
    `A call looks like this:\n\`\`\`json\n${json}\n\`\`\``,
    '{"name": "left-pad", "arguments": 2}',
    'Action: read the docs.',
    JSON.stringify({ findings: [{ note: `The parser drops <tool_call>${json}</tool_call>` }] }),
    'The parser fails when <tool_call> is split over two chunks. [high]',
    '<task>\n  <title>Fix login</title>\n</task>',
    '<api>\n  <function name="createServer" line="12"/>\n</api>',
    '<state id="a">\n  <invoke name="timer" src="t.scxml"/>\n</state>',
  ])('is not seen in %j', (text) => expect(hasTextCall(text, builtinTools)).toBe(false));
});

describe('an empty answer', () => {
  test.each([[[]], [[read('.')]]])('is asked about once, after %j', async (before: Turn[]) => {
    const { result, requests } = await play('google', [...before, { text: ' \n' }, done]);
    expect([result.text, lastMessage(requests.at(-1))]).toEqual(['Done.', expect.stringContaining('was empty')]);
  });

  test.each([
    [[], 2],
    [['--max-turns', '1'], 1],
  ])('never fails the run: %j', async (flags, calls) => {
    expect((await play('google', [{}], flags)).result).toMatchObject({ exitCode: 0, text: '', usage: { calls } });
  });
});

describe('an answer while a background command runs', () => {
  const tests = bash('until [ -e go ]; do sleep 0.01; done; touch ran; echo 3 failed; exit 1', { background: true });
  const start = [{ calls: [{ ...tests.calls![0]!, id: 'tests' }] }, { text: 'Waiting for the tests.' }];
  const flags = ['--allow', 'bash'];

  test('gets a turn in which the model can wait for it', async () => {
    const box = sandbox();
    const wait = () => (box.write('go', ''), call('background', { id: 'tests', action: 'wait' }));
    const turns = bySession({ Do: [...start, wait, (request) => ({ text: lastMessage(request) })] });
    const { result, requests } = await play('openai', turns, flags, { box });
    expect(lastMessage(requests[2])).toMatch(/still running[^]*tests: until/);
    expect(result.text).toContain('3 failed');
  });

  test('also when the shell put it there with &', async () => {
    const box = sandbox();
    const line = '(until [ -e go ]; do sleep 0.01; done; touch ran) > log 2>&1 &';
    const wait = () => (box.write('go', ''), call('background', { id: 'tests', action: 'wait' }));
    const turns = bySession({ Do: [{ calls: [{ ...bash(line).calls![0]!, id: 'tests' }] }, start[1]!, wait, done] });
    const { result, all } = await play('openai', turns, flags, { box });
    expect([result.text, box.read('ran'), all('warning')]).toEqual(['Done.', '', []]);
  });

  test('or stop it, after a wait that runs out', async () => {
    const actions = [{ action: 'wait', timeout: 1 }, { action: 'stop' }].map((more) =>
      call('background', { id: 'tests', ...more }),
    );
    const { code, all, box, requests } = await play('openai', [...start, ...actions, done], flags);
    expect(resultsIn(requests.at(-1)).slice(1)).toEqual([expect.stringContaining('still running'), 'Stopped.']);
    expect([code, all('warning'), existsSync(join(box.dir, 'ran'))]).toEqual([0, [], false]);
  });

  test.each([
    [done, 'Done.'],
    [{}, 'Waiting for the tests.'],
  ])('or answer again with %j', async (again, text) => {
    const { result } = await play('openai', [...start, again], flags);
    expect(result).toMatchObject({ exitCode: 0, text, usage: { calls: 3 } });
  });
});

describe('a structured result', () => {
  const badEdit = call('edit', { filePath: 'a.txt', oldString: 'missing', newString: 'x' });
  const flags = [...SCHEMA, '--allow', 'bash', '--output-schema-retries', '0'];

  test.each([
    ['a failed edit before it', together(badEdit, give(true))],
    ['a failed edit after it', together(give(true), badEdit)],
    ['a command that exits 1', together(bash('false'), give(true))],
    ['the output of a command that exits 0', together(bash('echo 3 failed | tail'), give(true))],
    ['a refused call', together(read('.env'), give(true))],
    ['a server', together(bash('sleep 600', { background: true }), give(true))],
  ])('waits until the model has seen %s', async (_name, turn) => {
    const { result, all } = await play('anthropic', [turn, give(false)], flags, withSchema());
    expect([result.output, all('structured_output').length]).toEqual([{ passed: false }, 1]);
  });

  test('waits for background work that has a timeout', async () => {
    const tests = bash('sleep 0.2; echo 3 failed', { background: true, timeout: 60_000 });
    const turns = bySession({ Do: [tests, give(true), (request) => give(!lastMessage(request).includes('3 failed'))] });
    expect((await play('anthropic', turns, flags, withSchema())).result.output).toEqual({ passed: false });
  });

  test('is taken beside a command whose output the model has already seen', async () => {
    const { result } = await play('anthropic', [together(bash('echo passed'), give(true))], flags, withSchema());
    expect(result).toMatchObject({ exitCode: 0, usage: { calls: 2 } });
  });

  test('is taken at once beside calls that succeed', async () => {
    const { result } = await play('anthropic', [together(give(true), read('a.txt'))], flags, withSchema());
    expect(result).toMatchObject({ exitCode: 0, output: { passed: true }, usage: { calls: 1 } });
  });
});
