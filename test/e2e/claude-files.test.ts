// A repository that was set up for Claude Code, with no file moved.
import { execFileSync } from 'node:child_process';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Files, put } from '../project/folder.ts';
import type { Turns } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { run, serveModel } from '../support/truerun.ts';
import { bash, bySession, call, config, done, read, resultsIn, task, together } from '../support/turns.ts';

const markdown = (frontMatter: string, body: string) => `---\n${frontMatter}\n---\n${body}\n`;
const settings = (permissions: object, more = {}) => JSON.stringify({ permissions, ...more });
const SETTINGS = '.claude/settings.json';

/** Names that start with ../home are in the home folder. */
function repository(files: Files) {
  const box = sandbox();
  put(box.dir, files);
  const git = (...args: string[]) =>
    execFileSync('git', ['-c', 'user.name=t', '-c', 'user.email=t@example.com', ...args], {
      cwd: box.dir,
      env: box.env,
    });
  git('init', '-q');
  const commit = () => (git('add', '-A'), git('commit', '-qm', 'Start'));
  return { ...box, commit };
}

async function work(
  given: Files | ReturnType<typeof repository>,
  turns: Turns = [done],
  args = ['Do the task'],
  env = {},
) {
  const box =
    typeof given.commit === 'function' ? (given as ReturnType<typeof repository>) : repository(given as Files);
  const server = await serveModel('anthropic', turns);
  const ran = await run(args, { box, env: { ...server.env, TRUERUN_MODEL: server.model, ...env } });
  const { requests } = server;
  return {
    ...ran,
    requests,
    sent: requests.map(({ raw }) => raw).join(),
    warnings: ran.all('warning').map(({ message }) => message),
    reasons: ran.all('tool_use').map(({ terminalReason }) => terminalReason),
  };
}

describe('instructions', () => {
  test("come from CLAUDE.md, its imports, the rules and the user's folder", async () => {
    const { requests, warnings } = await work({
      '../home/.claude/CLAUDE.md': 'w-user @~/notes.md',
      '../home/notes.md': 'w-notes',
      '../home/.claude/rules/own.md': 'w-own',
      'CLAUDE.md': '\ufeffw-main\r\nSee @docs/a.md, and ask @alice. `@docs/no.md`\r\n```\r\n@docs/no.md\r\n```\r\n',
      'docs/a.md': 'w-a @../CLAUDE.md @my\\ b.md',
      'docs/my b.md': 'w-b',
      'docs/no.md': 'w-no',
      '.claude/CLAUDE.md': 'w-inner',
      'CLAUDE.local.md': 'w-local',
      '.claude/rules/team/style.md': 'w-style\ntools: are fine in prose',
    });
    expect(requests[0]!.system.match(/\bw-[a-z0-9]+/g)!.join(' ')).toBe(
      'w-user w-notes w-own w-main w-a w-b w-inner w-local w-style',
    );
    expect(warnings).toEqual([]);
  });

  test('AGENTS.md takes the place of CLAUDE.md, which is named unless it only points there', async () => {
    const both = await work({ 'AGENTS.md': 'w-agents', 'CLAUDE.md': 'w-claude' });
    expect([both.requests[0]!.system.match(/\bw-[a-z0-9]+/g), both.warnings]).toEqual([
      ['w-agents'],
      [expect.stringContaining('CLAUDE.md: all of it')],
    ]);
    expect((await work({ 'AGENTS.md': 'w-agents', 'CLAUDE.md': '@AGENTS.md\n' })).warnings).toEqual([]);
  });

  test('no import or link leads to what the rules hide', async () => {
    const { sent, warnings, code } = await work({
      '../home/key.md': 'HIDDEN',
      '../home/.claude/CLAUDE.md': '@../../work/CLAUDE.md',
      '.env': 'HIDDEN',
      'secrets/a.md': 'HIDDEN',
      'link.md': { link: '../home/key.md' },
      'CLAUDE.md': '@~/key.md @../home/key.md @.env @secrets/a.md @link.md @gone.md',
      'CLAUDE.local.md': { link: 'secrets/a.md' },
      '.claude/rules': { link: '../../home' },
      '.claude/commands': { link: '../../home' },
      [SETTINGS]: settings({ deny: ['Read(./secrets/**)'] }),
    });
    expect([code, sent.includes('HIDDEN')]).toEqual([0, false]);
    expect(warnings.at(-1)!.match(/rules do not let|no such file/g)).toHaveLength(6);
  });

  test('those of a subfolder, and rules with paths, come once, when such a file is touched', async () => {
    const files = {
      'api/AGENTS.md': 'w-api',
      'api/v1/CLAUDE.md': 'w-v1',
      'api/v1/a.ts': '',
      'api/b.txt': '',
      'web/CLAUDE.md': 'w-web',
      'top.txt': '',
      '.claude/rules/ts.md': markdown('paths: **/*.{ts,tsx}', 'w-ts'),
      '.claude/rules/sql.md': markdown('paths:\n  - "db/**"\n  - *.sql', 'w-sql'),
    };
    const write = call('write', { filePath: 'new/x.sql', content: '' });
    const turns = [read('top.txt'), together(read('api/v1/a.ts'), read('api/b.txt')), read('api/v1/a.ts'), write, done];
    const { requests } = await work(files, turns);
    const told = requests.map(({ raw }) => (raw.match(/(?<=\\n)w-[a-z0-9]+/g) ?? []).sort().join(' '));
    expect(told).toEqual(['', '', 'w-api w-ts w-v1', 'w-api w-ts w-v1', 'w-api w-sql w-ts w-v1']);
    expect((await work(files, turns, ['--isolated', 'Go'])).sent).not.toMatch(/w-(api|ts|sql)/);
  });

  test("a subfolder's come even if the workspace has no other such file, and its faults are named", async () => {
    const { sent, warnings } = await work({ 'api/CLAUDE.md': 'w-api @gone.md', 'api/a.ts': '' }, [
      read('api/a.ts'),
      done,
    ]);
    expect([sent.includes('w-api'), warnings]).toEqual([true, [expect.stringContaining('@gone.md')]]);
  });

  test("a review's come from its base, and so do the denials", async () => {
    const box = repository({ 'CLAUDE.md': 'w-old @a.md', 'a.md': 'w-olda', '.claude/rules/r.md': 'w-oldr' });
    box.commit();
    put(box.dir, {
      'CLAUDE.md': 'w-new',
      'a.md': 'w-newa',
      'x.js': 'w-code',
      [SETTINGS]: settings({ deny: ['Read(x.js)'] }),
    });
    const { requests, sent } = await work(box, [done], ['--command', 'review', '--base-instructions']);
    expect(requests[0]!.system.match(/\bw-[a-z0-9]+/g)).toEqual(['w-old', 'w-olda', 'w-oldr']);
    expect(sent).toContain('w-code');
  });
});

test("a run in a package folder gets the repository's files", async () => {
  const files = {
    'CLAUDE.md': '@docs/a.md @private.json',
    'docs/a.md': 'w-doc',
    'private.json': 'HIDDEN',
    '.agents/skills/ops/deploy/SKILL.md': markdown('description: Deploys', 'w-skill'),
    '.agents/skills/ops/deploy/more.txt': 'w-more',
    '.claude/skills': { link: '../.agents/skills' },
    '.claude/agents/a.md': markdown('name: helper\ndescription: w-agent', 'x'),
    [SETTINGS]: settings({ deny: ['Read(./packages/a/secret.txt)', 'Read(*.db)'] }),
    'packages/a/secret.txt': 'HIDDEN',
    'packages/a/sub/x.db': 'HIDDEN',
  };
  const turns = [
    call('skill', { name: 'deploy' }),
    read('../../.agents/skills/ops/deploy/more.txt'),
    read('secret.txt'),
    read('sub/x.db'),
    done,
  ];
  const { sent, reasons } = await work(files, turns, ['--dir', 'packages/a', 'Go']);
  expect(reasons).toEqual(['completed', 'completed', 'tool_denied', 'tool_denied']);
  for (const word of ['w-doc', 'w-skill', 'w-more', 'w-agent']) expect(sent).toContain(word);
  expect(sent).not.toContain('HIDDEN');
});

describe('an agent', () => {
  const frontMatter = `name: critic
description: Use it when: code changed. Examples:

<example>
Context: The user wrote code.
user: "Review this"
assistant: "I will use the critic"
</example>
tools: Read, Grep
disallowedTools: mcp__db__drop
model: haiku
priority: high`;
  const files = {
    '.claude/agents/quality/file.md': markdown(frontMatter, 'w-critic'),
    '.claude/agents/README.md': '# Agents',
  };
  const turns = bySession({ Go: [task('Dig', { subagent_type: 'critic' }), done], Dig: [done] });

  test('keeps its name, description, tools and model', async () => {
    const { requests, warnings, reasons } = await work(files, turns, ['Go']);
    const child = JSON.parse(requests[1]!.raw);
    expect(reasons).toEqual(['completed']);
    expect(requests[0]!.raw).toContain('I will use the critic');
    expect(child.model).toMatch(/^claude-haiku/);
    expect(child.tools.map(({ name }) => name).sort()).toEqual(['give_up', 'grep', 'read']);
    expect(warnings).toEqual([expect.stringMatching(/README\.md: all of it.*file\.md: priority/)]);
  });

  test.each([
    ['isolation: worktree'],
    ['hooks:\n  PreToolUse: []'],
    ['permissions: read-only'],
    ['description: a\n<example>\ntools Read'],
  ])('is not used without its %s', async (line) => {
    const { result } = await work({ '.claude/agents/a.md': markdown(line, 'x') }, [done], ['--agent', 'a', 'Go']);
    expect(result.error!.message).toMatch(/Cannot use .*a\.md: .*line \d/);
  });
});

describe('a command', () => {
  const body = 'Branch: !`echo "out-$1 \\$2"; touch ran`\nFix $ARGUMENTS[0].';
  const files = {
    '.claude/commands/git/fix.md': markdown('allowed-tools: Bash(echo:*)\nargument-hint: [a] [b]', body),
  };
  const args = ['--command', 'git:fix', '$(touch bad)'];

  test('runs its spans and allows its tools if the workspace is trusted', async () => {
    const ran = await work(files, [bash('echo hi'), bash('ls'), done], ['--trust-workspace', ...args]);
    expect(ran.requests[0]!.messages[0]!.text).toContain('Branch: out-$(touch bad) $2\nFix $(touch bad).');
    expect([ran.reasons, ran.warnings]).toEqual([['completed', 'tool_denied'], []]);
    expect([existsSync(join(ran.box.dir, 'bad')), ran.result.sideEffects]).toEqual([false, true]);
  });

  test.each(['.', '../home'])('in %s does neither without trust, and says so', async (folder) => {
    const given = { [`${folder}/.claude/commands/git/fix.md`]: Object.values(files)[0]! };
    const ran = await work(given, [bash('echo hi'), done], args);
    expect([ran.reasons, existsSync(join(ran.box.dir, 'ran'))]).toEqual([['tool_denied'], false]);
    expect(ran.warnings).toEqual([expect.stringContaining('allowed-tools, shell spans (only with --')]);
  });

  test.each([
    ['!`touch ran`', 'invalid_input', 'Bash(touch:*)'],
    ['!`echo broke; exit 3`', 'setup_failed', 'exited with 3. Its output ends:\nbroke'],
    ['!`yes`', 'setup_failed', 'larger than 4 MiB'],
  ])('%s ends the run before any model call', async (text, reason, message) => {
    const given = { '.claude/commands/c.md': text, [SETTINGS]: settings({ deny: ['Bash(touch:*)'] }) };
    const { result, requests } = await work(given, [done], ['--trust-workspace', '--command', 'c']);
    expect([result.terminalReason, result.error!.message, requests]).toEqual([
      reason,
      expect.stringContaining(message),
      [],
    ]);
  });

  test('whose name is taken gets a longer one, and its disallowed-tools hold', async () => {
    const given = { '.claude/commands/review.md': markdown('disallowed-tools: Write', 'w-ours $0 then $1') };
    const ran = await work(
      given,
      [call('write', { filePath: 'a', content: '' }), done],
      ['--command', 'project:review', 'a', 'b'],
    );
    expect([ran.requests[0]!.messages[0]!.text, ran.reasons]).toEqual([
      expect.stringContaining('w-ours a then b'),
      ['tool_denied'],
    ]);
  });
});

describe('permission rules', () => {
  const deny = [
    'Read(./secrets/**)',
    'Read(notes.txt)',
    'Edit(/docs/**)',
    'Bash(rm:*)',
    'Bash(echo * | sh)',
    'WebSearch',
    'mcp__db__drop',
  ];
  const files = { 'secrets/a.txt': 'HIDDEN', 'deep/notes.txt': 'HIDDEN', 'a.txt': '' };
  const refused = [
    read('secrets/a.txt'),
    read('deep/notes.txt'),
    call('edit', { filePath: 'secrets/a.txt', oldString: 'HID', newString: 'x' }),
    call('write', { filePath: 'docs/a.md', content: '' }),
    bash('ls && rm a.txt'),
    bash('echo ls|sh'),
    bash('git push origin'),
  ];

  test.each([
    [SETTINGS, []],
    [SETTINGS, ['--isolated']],
    ['.claude/settings.local.json', ['--trust-workspace']],
    ['../home/.claude/settings.json', []],
    ['../ci.json', ['--config', '../ci.json']],
  ])('in %s restrict a run with %j, whatever it allows', async (file, args) => {
    const text = `\ufeff// Ours\r\n${settings({ deny, ask: ['Bash(git push:*)'], allow: ['Bash', 'Read'] })}`;
    const turns = [...refused, bash('echo ls | shuf'), call('grep', { pattern: 'HID' }), done];
    const { reasons, sent, requests } = await work({ ...files, [file]: text }, turns, [
      '--allow',
      '*',
      '--allow',
      'read:secrets',
      ...args,
      'Go',
    ]);
    expect(reasons).toEqual([...refused.map(() => 'tool_denied'), 'completed', 'completed']);
    expect(resultsIn(requests[1])[0]).toContain('has Read(./secrets/**) in permissions.deny');
    expect(sent).not.toContain('HIDDEN');
  });

  test('an ignored settings.local.json holds in a private checkout', async () => {
    const box = repository({
      ...files,
      '.gitignore': '*.local.json',
      '.claude/settings.local.json': settings({ deny }),
    });
    box.commit();
    const { reasons } = await work(box, [read('secrets/a.txt'), done], ['--checkout', 'HEAD', '--deny', 'edit', 'Go']);
    expect(reasons).toEqual(['tool_denied']);
  });

  test.each([
    [SETTINGS, [], {}, 'tool_denied'],
    [SETTINGS, ['--trust-workspace'], {}, 'completed'],
    [SETTINGS, ['--trust-workspace'], config({ permission: { bash: 'deny' } }), 'tool_denied'],
    ['../home/.claude/settings.json', ['--trust-workspace'], {}, 'tool_denied'],
    ['../home/.claude/settings.json', ['--config', '../home/.claude/settings.json'], {}, 'completed'],
  ])('an allow rule in %s with %j and %j gives %s', async (file, args, env, reason) => {
    const { reasons } = await work(
      { [file]: settings({ allow: ['Bash(echo:*)'] }) },
      [bash('echo hi'), done],
      [...args, 'Go'],
      env,
    );
    expect(reasons).toEqual([reason]);
  });

  test.each([
    ['{"permissions": {\n"deny": ["Read(./secrets/**"]}}', /:2:10: permissions.deny.0 must end in \)/],
    ['{"permissions": {"deny": "Read(a)"}}', /:1:18: permissions.deny must be a list/],
    ['{"permissions": {"deny": ["Read(a)"] "allow": []}}', /:1:38: comma expected/],
    ['{"permissions": {"deny": ["Read(a)"], "deny": []}}', /deny is given twice/],
    ['{"deny": ["Read(a)"]}', /:1:2: deny would restrict nothing/],
    [Buffer.from('\ufeff{}', 'utf16le'), /may hold restrictions: .*UTF-8/],
    [{ link: '../.env' }, /rules do not let/],
  ])('a restriction that cannot be read ends the run: %#', async (content, message) => {
    const { result } = await work({ '.env': '{}', [SETTINGS]: content });
    expect([result.terminalReason, result.error!.message]).toEqual(['invalid_input', expect.stringMatching(message)]);
  });

  test.each([
    [{ permissions: { defaultMode: 'plan' } }, {}, 'plan'],
    [{ agent: 'a' }, {}, 'a'],
    [{ agent: 'a' }, { build: { permission: { edit: 'deny' } } }, 'build'],
    [{ agent: 'root' }, { root: { permission: { bash: 'allow' } } }, 'build'],
  ])("%j, beside the user's agents %j, starts with %s", async (given, agent, name) => {
    const files = { [SETTINGS]: JSON.stringify(given), '.claude/agents/a.md': markdown('tools: Read', 'x') };
    const { all } = await work(files, [done], ['Go'], config({ agent }));
    expect(all('session_start')[0]!.agent).toBe(name);
  });
});

test('all that is found and not used is one warning, and a variable turns the files off', async () => {
  const files = {
    [SETTINGS]: settings({ allow: ['Bash(curl -H token-123)'], deny: ['Teleport(x)', 'Read(a)'] }, { statusLine: {} }),
    '../home/.claude/settings.json': JSON.stringify({ hooks: { Stop: [] } }),
    '.mcp.json': '{}',
    'opencode.json': '{}',
    '.claude/skills/s/SKILL.md': markdown('description: d\nallowed-tools: Bash', 'x'),
    'CLAUDE.md': 'w-main',
  };
  const { warnings } = await work(files);
  expect(warnings).toHaveLength(1);
  for (const name of [
    'permissions.allow',
    'Teleport',
    'statusLine',
    'hooks.Stop',
    '.mcp.json',
    'opencode.json',
    'allowed-tools',
  ]) {
    expect(warnings[0]).toContain(name);
  }
  expect(warnings[0]).not.toContain('token-123');
  const off = await work({ ...files, a: '' }, [read('a'), done], ['Go'], { TRUERUN_DISABLE_CLAUDE_CODE: '1' });
  expect([off.reasons, off.sent.includes('w-main')]).toEqual([['completed'], false]);
});

describe('a rule on rm or mv', () => {
  const patch = (lines: string) => call('apply_patch', { input: `*** Begin Patch\n${lines}\n*** End Patch` });
  const turns = [
    call('delete', { filePath: 'a' }),
    patch('*** Delete File: b'),
    call('move', { from: 'c', to: 'c2' }),
    patch('*** Update File: d\n*** Move to: d2'),
    done,
  ];
  const [no, yes] = ['tool_denied', 'completed'];
  const files = { a: '', b: '', c: '', d: '' };

  test.each([
    [{ deny: ['Bash(rm:*)'] }, ['--allow', 'bash'], [no, no, yes, yes]],
    [{ ask: ['Bash(mv *)'] }, [], [yes, yes, no, no]],
    [{}, ['--deny', 'bash:rm *', '--deny', 'bash'], [no, no, yes, yes]],
    [{ deny: ['Bash(rm b)', 'Bash(rm -rf:*)'] }, [], [yes, no, yes, yes]],
    [{ deny: ['Bash'] }, [], [yes, yes, yes, yes]],
  ])('holds for the file tools that do the same: %j %j', async (rules, flags, expected) => {
    const { reasons } = await work({ ...files, [SETTINGS]: settings(rules) }, turns, [...flags, 'Go']);
    expect(reasons).toEqual(expected);
  });

  test('keeps those tools out of the advice', async () => {
    const given = { [SETTINGS]: settings({ deny: ['Bash(rm:*)'] }) };
    const { requests } = await work(given, [bash('rm a'), done], ['--allow', 'bash', 'Go']);
    expect(resultsIn(requests[1])[0]).toMatch(/For files, use (?!.*delete).*move/);
  });
});

test('a refusal lists each denied path once, as it was written', async () => {
  const given = { [SETTINGS]: settings({ deny: ['Edit(/gen/**)', 'Edit(*.lock)', 'Read(*.lock)'] }) };
  const turns = [call('write', { filePath: 'gen/a', content: '' }), done];
  const { requests } = await work(given, turns, ['--deny', 'edit:/docs/', 'Go']);
  expect(resultsIn(requests[1])[0]).toContain('Edits allowed: all, except `/gen/**`, `*.lock`, `/docs/`.');
});

describe('a skill or command that the user names', () => {
  const files = {
    '.claude/skills/notes/SKILL.md': markdown('description: Notes', 'w-skill for $ARGUMENTS'),
    '.claude/skills/fix/SKILL.md': markdown('description: Fixes', 'w-other'),
    '.claude/commands/fix.md': 'w-command',
  };

  test('runs with --command, where a command comes before a skill', async () => {
    expect((await work(files, [done], ['--command', 'notes', 'v2'])).sent).toContain('w-skill for v2');
    const { sent, warnings } = await work(files, [done], ['--command', 'fix']);
    expect([sent.includes('w-command'), warnings]).toEqual([true, []]);
    expect((await work(files, [done], ['--skill', 'fix', '--command', 'notes'])).code).toBe(2);
    expect((await work(files, [done], ['--deny', 'skill:notes', '--command', 'notes'])).code).toBe(2);
  });

  test('in a message stays text, with a warning', async () => {
    const { sent, warnings } = await work(files, [done], ['/notes v2']);
    expect([sent.includes('w-skill'), warnings]).toEqual([false, [expect.stringContaining('--command notes')]]);
    expect((await work(files, [done], ['/etc is missing'])).warnings).toEqual([]);
  });
});
