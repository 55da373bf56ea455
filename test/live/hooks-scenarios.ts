// Plays each scenario under Claude Code and under truerun with the same settings.json, and prints what happened as JSON.
// Claude Code calls its maker, so hooks.test.ts starts this where loopback is the only network.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readdirSync, writeFileSync } from 'node:fs';
import { networkInterfaces } from 'node:os';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { answer, hooks, LOG, readLog, specific } from '../support/hooks.ts';
import { modelServer, type Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { call, done } from '../support/turns.ts';

export interface Observed {
  exitCode: number;
  /** What the hooks were given, with DIR for the workspace. */
  inputs: any[];
  files: string[];
  requests: number;
  /** The words such as NOTE_1 that reached the model. */
  notes: string[];
}

/** The same call under each program's names. */
type Step = { claude: Turn; truerun: Turn };
const same = (turn: Turn): Step => ({ claude: turn, truerun: turn });
const step = (theirs: string, ours: string, input: object, ourInput = input): Step => ({
  claude: call(theirs, input),
  truerun: call(ours, ourInput),
});
const shell = (command: string) => step('Bash', 'bash', { command });
const touch = [shell('touch ran')];
const child = { description: 'Dig', prompt: 'Dig in' };
const delegate = step(
  'Agent',
  'task',
  { ...child, subagent_type: 'general-purpose', run_in_background: false },
  { ...child, subagent_type: 'general', background: false },
);
const EVENTS = ['SessionStart', 'UserPromptSubmit', 'PreToolUse', 'PostToolUse', 'Stop', 'SubagentStop', 'SessionEnd'];
/** The word is put together as the hook runs, since a message may quote the command. */
const say = (number: number) => `echo NOTE_$((${number}))`;
const firstTime = (command: string) => `${LOG}; test -e blocked && exit 0; touch blocked; ${command}`;
const pre = (json: object) => ({ PreToolUse: specific('PreToolUse', json) });

/** Prints the tool calls and results that a script finds in the transcript. */
const READ_TRANSCRIPT = `const { readFileSync } = require('node:fs');
const lines = readFileSync(JSON.parse(readFileSync(0)).transcript_path, 'utf8').trim().split('\\n').map(JSON.parse);
const messages = lines.filter(({ type }) => type === 'user' || type === 'assistant').map(({ message }) => message);
const parts = messages.flatMap(({ content }) => content);
const found = { prompt: parts[0], calls: parts.filter((part) => part.type === 'tool_use').map(({ name, input }) => [name, input]),
  results: parts.filter((part) => part.type === 'tool_result').map(({ content, is_error }) => [content.trim(), is_error]) };
console.log(JSON.stringify(found));`;

const SCENARIOS: Record<string, [Parameters<typeof hooks>[0], Step[]]> = {
  'every event and tool': [
    Object.fromEntries(EVENTS.map((event) => [event, LOG])),
    [
      step('Bash', 'bash', { command: 'echo hi', description: 'Greet', timeout: 5000 }),
      shell('exit 3'),
      step('Read', 'read', { file_path: 'a.txt' }, { filePath: 'a.txt' }),
      step('Read', 'read', {}),
      step(
        'Edit',
        'edit',
        { file_path: 'a.txt', old_string: 'one', new_string: 'two' },
        { filePath: 'a.txt', oldString: 'one', newString: 'two' },
      ),
      step('Write', 'write', { file_path: 'b.txt', content: 'x' }, { filePath: 'b.txt', content: 'x' }),
      step('Glob', 'glob', { pattern: 'b.*' }),
      step('Grep', 'grep', { pattern: 'two', glob: '*.txt' }, { pattern: 'two', include: '*.txt' }),
      delegate,
      shell('true'),
      same({ text: 'Dug.' }),
    ],
  ],
  'the transcript': [{ SessionEnd: 'node transcript.cjs >> hooks.log' }, [shell('echo hi')]],
  matchers: [
    {
      PreToolUse: ['Bas', 'Bas.*', '^B', 'as.$', 'Edit|Bash', 'Edit, Bash', 'Edit', '*', '', 'Task'].map(
        (matcher, at) => ({ matcher, command: `touch matched-${at}` }),
      ),
    },
    [...touch, delegate],
  ],
  conditions: [
    {
      PreToolUse: ['Bash(touch *)', 'Bash(git *)', 'Write(*.txt)', 'Write(*.ts)'].map((rule, at) => ({
        if: rule,
        command: `touch met-${at}`,
      })),
    },
    [
      shell('true && touch ran'),
      step('Write', 'write', { file_path: 'b.txt', content: 'x' }, { filePath: 'b.txt', content: 'x' }),
    ],
  ],
  'plain output': [Object.fromEntries(EVENTS.map((event, at) => [event, say(at)])), touch],
  additionalContext: [
    Object.fromEntries(
      EVENTS.slice(0, 4).map((event, at) => [event, specific(event, { additionalContext: `NOTE_${at}` })]),
    ),
    touch,
  ],
  'exit code 1': [Object.fromEntries(EVENTS.map((event, at) => [event, `${say(at)} >&2; exit 1`])), touch],
  'exit code 2 at SessionStart': [{ SessionStart: `${say(1)} >&2; exit 2` }, touch],
  'exit code 2 at PreToolUse': [{ PreToolUse: `${say(1)} >&2; exit 2`, PostToolUse: LOG }, touch],
  'exit code 2 at PostToolUse': [{ PostToolUse: `${say(1)} >&2; exit 2` }, touch],
  'exit code 2 at Stop': [{ Stop: firstTime(`${say(1)} >&2; exit 2`) }, []],
  'exit code 2 at SubagentStop': [{ SubagentStop: firstTime(`${say(1)} >&2; exit 2`) }, [delegate]],
  'a block at PostToolUse': [{ PostToolUse: answer({ decision: 'block', reason: 'NOTE_1' }) }, touch],
  'a block at Stop': [{ Stop: firstTime(answer({ decision: 'block', reason: 'NOTE_1' })) }, []],
  'additionalContext at Stop': [{ Stop: firstTime(specific('Stop', { additionalContext: 'NOTE_1' })) }, []],
  'the older block at PreToolUse': [{ PreToolUse: answer({ decision: 'block', reason: 'NOTE_1' }) }, touch],
  deny: [pre({ permissionDecision: 'deny', permissionDecisionReason: 'NOTE_1' }), touch],
  ask: [pre({ permissionDecision: 'ask', permissionDecisionReason: 'NOTE_1' }), touch],
  'deny beside allow': [
    { PreToolUse: ['allow', 'deny'].map((permissionDecision) => pre({ permissionDecision }).PreToolUse) },
    touch,
  ],
  updatedInput: [
    { ...pre({ permissionDecision: 'allow', updatedInput: { command: 'touch other' } }), PostToolUse: LOG },
    touch,
  ],
  'the same command twice': [{ PreToolUse: [LOG, { matcher: 'Bash', command: LOG }] }, touch],

  'a refused prompt': [{ UserPromptSubmit: 'exit 2' }, touch],
  'continue: false': [{ PreToolUse: answer({ continue: false }) }, touch],
  'a Stop hook that never yields': [{ Stop: 'exit 2' }, []],
  'a timeout': [{ PreToolUse: { command: 'sleep 30', timeout: 1 } }, touch],
  'a missing program': [{ PreToolUse: './no-such-hook' }, touch],
};

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
const COMMANDS = {
  claude:
    'claude -p Go --model claude-sonnet-4-5 --permission-mode default --allowedTools Bash,Edit,Write,Glob,Grep --settings'.split(
      ' ',
    ),
  truerun: [
    process.execPath,
    program,
    ...'run Go -m anthropic/mock-model --allow bash --sandbox on --config'.split(' '),
  ],
};

async function observe(agent: keyof Step, [given, steps]: (typeof SCENARIOS)[string]): Promise<Observed> {
  const box = sandbox(
    { 'a.txt': 'one\n', 'transcript.cjs': READ_TRANSCRIPT },
    (remove) => void process.on('exit', remove as () => void),
  );
  const settings = join(box.root, 'settings.json');
  writeFileSync(settings, JSON.stringify({ hooks: hooks(given) }));
  const turns = steps.map((each) => each[agent]);
  const server = await modelServer('anthropic', ({ body }) => (body.tools?.length && turns.shift()) || done, {
    checkHistory: false,
  });
  const [file, ...args] = COMMANDS[agent];
  const url = agent === 'claude' && {
    ANTHROPIC_BASE_URL: server.origin,
    CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
  };
  const running = spawn(file!, [...args, settings], {
    cwd: box.dir,
    env: { ...box.env, ...server.env, ...url },
    stdio: 'ignore',
  });
  const [exitCode] = await once(running, 'close');
  await server.close();
  const requests = server.requests.filter(({ body }) => body.tools?.length);
  return {
    exitCode,
    inputs: JSON.parse(JSON.stringify(readLog(box.dir)).replaceAll(box.dir, 'DIR')),
    files: readdirSync(box.dir).toSorted(),
    requests: requests.length,
    notes: [...new Set(requests.flatMap(({ raw }) => raw.match(/NOTE_\d/g) ?? []))].toSorted(),
  };
}

if (Object.keys(networkInterfaces()).some((name) => name !== 'lo'))
  throw new Error('Loopback must be the only network.');
const results: Record<string, Record<keyof Step, Observed>> = {};
for (const [name, scenario] of Object.entries(SCENARIOS)) {
  const [claude, truerun] = await Promise.all([observe('claude', scenario), observe('truerun', scenario)]);
  results[name] = { claude, truerun };
}
console.log(JSON.stringify(results));
