import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { beforeAll, describe, expect, test } from 'vitest';
import { hooks } from '../support/hooks.ts';
import { unshareArguments } from '../support/loopback-only.ts';
import { config } from '../support/turns.ts';
import type { Observed } from './hooks-scenarios.ts';
import { workspace } from './sandbox-support.ts';
import { installAgent } from './tools.ts';

describe('the same hooks under Claude Code and truerun', () => {
  let results: Record<string, { claude: Observed; truerun: Observed }>;

  beforeAll(async () => {
    const PATH = (await installAgent('claude')) + delimiter + process.env.PATH;
    const script = fileURLToPath(new URL('hooks-scenarios.ts', import.meta.url));
    const command = unshareArguments([process.execPath, '--import', 'tsx', script]);
    results = JSON.parse((await promisify(execFile)('unshare', command, { env: { ...process.env, PATH } })).stdout);
  });

  /** What docs/hooks.md lists as different on purpose. */
  const DIFFERENCES: Record<string, [claude: Partial<Observed>, truerun: Partial<Observed>]> = {
    'a refused prompt': [
      { exitCode: 0, requests: 0 },
      { exitCode: 3, requests: 0 },
    ],
    'continue: false': [
      { exitCode: 0, requests: 1 },
      { exitCode: 3, requests: 1 },
    ],
    'a Stop hook that never yields': [
      { exitCode: 0, requests: 9 },
      { exitCode: 3, requests: 4 },
    ],
    'a timeout': [{ files: expect.arrayContaining(['ran']) }, { files: expect.not.arrayContaining(['ran']) }],
    'a missing program': [{ files: expect.arrayContaining(['ran']) }, { files: expect.not.arrayContaining(['ran']) }],
  };
  const NOT_GIVEN = ['prompt_id', 'model', 'context_window', 'duration_ms', 'background_tasks', 'session_crons'];
  const NEVER_ALIKE = ['session_id', 'transcript_path', 'agent_id', 'agent_transcript_path', 'tool_response'];

  function comparable(input: Record<string, any>) {
    const fields = Object.entries(input).filter(([name]) => !NOT_GIVEN.includes(name));
    return Object.fromEntries(fields.map(([name, value]) => [name, NEVER_ALIKE.includes(name) ? typeof value : value]));
  }

  test('are given the same, and their answers do the same', () => {
    const alike = Object.entries(results).filter(([name]) => !(name in DIFFERENCES));
    const side = (agent: 'claude' | 'truerun') =>
      Object.fromEntries(
        alike.map(([name, both]) => [name, { ...both[agent], inputs: both[agent].inputs.map(comparable) }]),
      );
    expect(side('truerun')).toEqual(side('claude'));
    expect(new Set(results['every event and tool']!.claude.inputs.map((input) => input.hook_event_name)).size).toBe(7);
    expect(results.additionalContext!.claude.notes).toHaveLength(4);
  });

  test("get a part of Claude Code's tool_response", () => {
    const [theirs, ours] = (['claude', 'truerun'] as const).map((agent) => {
      const after = results['every event and tool']![agent].inputs.filter((input) => input.tool_response);
      return Object.fromEntries(after.toReversed().map((input) => [input.tool_name, input.tool_response]));
    });
    const { Grep, Agent, ...same } = ours!;
    expect(Object.keys(same).toSorted()).toEqual(['Bash', 'Edit', 'Glob', 'Read', 'Write']);
    expect(theirs).toMatchObject(same);
    expect(Agent).toMatchObject({ status: theirs!.Agent.status, content: [{ text: expect.stringContaining('Dug.') }] });
    expect(Grep.content).toContain('two');
  });

  test.each(Object.entries(DIFFERENCES))('differ on %s', (name, [claude, truerun]) => {
    expect(results[name]).toMatchObject({ claude, truerun });
  });
});

describe('with the sandbox on', () => {
  test("a hook is confined unless it is the user's own and says otherwise", async () => {
    const peek = (name: string, more = {}) => ({ command: `cat "$HOME/private" > ${name}; true`, ...more });
    const theirs = hooks({ Stop: peek('theirs', { sandbox: false }) });
    const box = workspace({ '.claude/settings.json': JSON.stringify({ hooks: theirs }) });
    box.plant('home/private', 'seen');
    const own = hooks({ Stop: [peek('inside'), peek('outside', { sandbox: false })] });
    await box.run([], ['--trust-workspace'], config({ hooks: own }));
    expect(['inside', 'theirs', 'outside'].map(box.read)).toEqual(['', '', 'seen']);
  });

  test.each(['.claude/hooks', '.config/truerun/hooks'])(
    "the user's script in ~/%s runs, with what lies beside it",
    async (folder) => {
      const box = workspace();
      box.plant(`home/${folder}/guard.sh`, '#!/bin/sh\n. "$(dirname "$0")/shared.sh"', 0o755);
      box.plant(`home/${folder}/shared.sh`, 'echo "from $((1+1))" >&2; exit 2');
      const { outputs } = await box.run(['true'], [], config({ hooks: hooks({ PreToolUse: `~/${folder}/guard.sh` }) }));
      expect(outputs).toEqual([expect.stringContaining('from 2')]);
    },
  );

  test("a command cannot rewrite a hook's script, or add hooks for the next run", async () => {
    const box = workspace({ 'stop.sh': 'touch honest' });
    const env = config({ hooks: hooks({ Stop: { command: 'sh stop.sh', sandbox: false } }) });
    // The rules would refuse a redirection before the sandbox saw it.
    const line = 'echo "touch planted" | tee stop.sh; mkdir .claude; echo {} | tee .claude/settings.json';
    const { result } = await box.run([line], ['--trust-workspace'], env);
    expect(['honest', 'planted'].map((name) => existsSync(join(box.dir, name)))).toEqual([true, false]);
    expect(result.terminalReason).toBe('check_failed');
  });

  test("under --checkout, the commit's hooks work in the private checkout", async () => {
    const settings = { hooks: hooks({ Stop: 'sh "$CLAUDE_PROJECT_DIR/stop.sh"' }) };
    const box = workspace({ '.claude/settings.json': JSON.stringify(settings), 'stop.sh': 'touch formatted' });
    box.host('git init -q && git add -A && git commit -qm start');
    const flags = ['--trust-workspace', '--checkout', 'HEAD', '--patch', join(box.root, 'fix.patch')];
    const { result } = await box.run(['echo true | tee stop.sh'], flags);
    expect(result).toMatchObject({ changes: [{ path: 'formatted' }], sideEffects: false });
    expect(existsSync(join(box.dir, 'formatted'))).toBe(false);
    const outside = config({ hooks: hooks({ Stop: { command: 'true', sandbox: false } }) });
    expect((await box.run([], flags, outside)).result.sideEffects).toBe(true);
  });

  test('a machine with no sandbox fails before the first model call', async () => {
    const box = workspace();
    box.plant('broken/bwrap', '#!/bin/sh\nexit 1', 0o755);
    const env = { ...config({ hooks: hooks({ Stop: 'true' }) }), PATH: `${box.root}/broken:${box.env.PATH}` };
    const { result, requests } = await box.run([], ['--deny', 'bash'], env);
    expect([result.terminalReason, requests.length]).toEqual(['setup_failed', 0]);
  });
});
