// What each known agent is started with. test/live/wrap-agents.test.ts runs the real programs.
import { chmodSync, mkdirSync, readdirSync, readFileSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { parse as parseToml } from 'smol-toml';
import { expect, test } from 'vitest';
import { omitOptions, parseArguments } from '../../src/engines/wrapped/agents/arguments.ts';
import { findAgentRow, type Launch } from '../../src/engines/wrapped/agents/index.ts';
import { sandbox } from '../support/sandbox.ts';
import { truerun } from '../support/truerun.ts';

const REAL_KEY = 'sk-real-0123456789abcdef';
const origin = 'http://127.0.0.1:9';

function readAll(folder: string): Record<string, string> {
  const files = readdirSync(folder, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  const paths = files.map((file) => join(file.parentPath, file.name));
  return Object.fromEntries(paths.map((path) => [path.slice(folder.length + 1), readFileSync(path, 'utf8')]));
}

async function prepare(line: string | string[], files: Record<string, string> = {}, more: Partial<Launch> = {}) {
  const command = typeof line === 'string' ? line.split(' ') : line;
  const [userHome, home] = [sandbox(files).dir, sandbox().dir];
  const row = findAgentRow(command);
  const prepared = await row.prepare({
    command,
    gateway: { origin, key: 'stand-in', providers: ['openai'], upstreams: { openai: 'https://llm.example.com/v1' } },
    home,
    env: { OPENAI_API_KEY: REAL_KEY },
    userHome,
    sandboxed: true,
    ...more,
  });
  expect(readAll(userHome)).toEqual(files);
  return { ...prepared, home, copied: readAll(home), resumed: row.resume?.(prepared.args, 'Repair it') };
}

const mcp = { env: { GITHUB_TOKEN: 'LEAK', REGION: 'kept' }, headers: { Authorization: 'LEAK', 'X-Api-Key': 'LEAK' } };
const json = JSON.stringify;

test.each<[string, Record<string, string>]>([
  [
    'claude',
    {
      '.claude/settings.json': json({ env: { ANTHROPIC_API_KEY: 'LEAK', ODD: `x: ${REAL_KEY}` } }),
      '.claude.json': json({ primaryApiKey: 'LEAK', oauthAccount: { email: 'LEAK' }, mcpServers: { mcp } }),
      '.claude/.credentials.json': 'LEAK',
      '.claude/skills/a/SKILL.md': 'my-own-text',
      '.claude/skills/a/.env': 'LEAK',
    },
  ],
  [
    'codex',
    {
      '.codex/config.toml': `# LEAK\n[mcp_servers.a]\nenv = { GITHUB_TOKEN = "LEAK", REGION = "kept" }\nargs = ["${REAL_KEY}"]`,
      '.codex/auth.json': 'LEAK',
      '.codex/AGENTS.md': 'my-own-text',
    },
  ],
  [
    'gemini',
    {
      '.gemini/settings.json': `\uFEFF// LEAK\r\n${json({ mcpServers: { mcp } })}`,
      '.gemini/oauth_creds.json': 'LEAK',
      '.gemini/GEMINI.md': 'my-own-text',
    },
  ],
  ...['opencode', 'aictrl'].map((name): [string, Record<string, string>] => [
    name,
    {
      [`.config/${name}/${name}.jsonc`]: json({ mcp, provider: { x: { options: { apiKey: 'LEAK' } } } }),
      [`.local/share/${name}/auth.json`]: 'LEAK',
      [`.config/${name}/AGENTS.md`]: 'my-own-text',
    },
  ]),
  [
    'pi',
    {
      '.pi/agent/models.json': json({ providers: { x: { apiKey: 'LEAK' } } }),
      '.pi/agent/mcp.json': json({ mcp }),
      '.pi/agent/auth.json': 'LEAK',
      '.pi/agent/AGENTS.md': 'my-own-text',
    },
  ],
])('%s takes its settings into the private home, and no login or credential', async (name, files) => {
  const { copied, args, env } = await prepare(`/usr/bin/${name}`, files);
  const given = json([copied, args, env]);
  expect(given).toContain('my-own-text');
  expect(given).toContain('kept');
  expect(given).toContain(origin);
  expect(given).not.toContain('LEAK');
  expect(given).not.toContain(REAL_KEY);
});

test('with no sandbox a server keeps its token, and the model key is still withheld', async () => {
  const settings = json({ mcpServers: { mcp }, odd: REAL_KEY });
  const { copied } = await prepare('gemini', { '.gemini/settings.json': settings }, { sandboxed: false });
  expect(JSON.parse(copied['.gemini/settings.json']!).mcpServers).toEqual({ mcp });
  expect(json(copied)).not.toContain(REAL_KEY);
});

test('a setting that only names a variable is kept', async () => {
  const headers = { Authorization: 'Bearer ${MY_TOKEN}', token: '{env:MY_TOKEN}' };
  const { copied } = await prepare('claude', { '.claude.json': json({ mcpServers: { a: { headers } } }) });
  expect(JSON.parse(copied['.claude/.claude.json']!).mcpServers.a.headers).toEqual(headers);
});

test("codex's numbers keep their types, and a profile follows it", async () => {
  const config = 'whole = 3\nfloat = 2.0\n';
  const { copied } = await prepare('codex exec -p ci x', {
    '.codex/config.toml': config,
    '.codex/ci.config.toml': config,
  });
  for (const name of ['config.toml', 'ci.config.toml']) {
    expect(parseToml(copied[`.codex/${name}`]!, { integersAsBigInt: true })).toEqual({ whole: 3n, float: 2 });
  }
});

test.each([
  ['codex', '.codex/config.toml', `a = 1\nkey = ${REAL_KEY}`],
  ['claude', '.claude/settings.json', `{\n"key": ${REAL_KEY}}`],
])('a broken settings file of %s is named with its line, and not quoted', async (name, path, text) => {
  const failure = await prepare(name, { [path]: text }).catch((error) => error);
  expect(failure).toMatchObject({ reason: 'invalid_input', message: expect.stringContaining(`${path}:2`) });
  expect(failure.message).not.toContain(REAL_KEY);
});

test('linked settings are copied, and a link that leads nowhere is left out', async () => {
  const user = sandbox({ 'dotfiles/a/SKILL.md': 'linked' }).dir;
  mkdirSync(join(user, '.claude/skills'), { recursive: true });
  symlinkSync(join(user, 'dotfiles/a'), join(user, '.claude/skills/a'));
  symlinkSync(join(user, 'gone'), join(user, '.claude/skills/b'));
  expect((await prepare('claude', {}, { userHome: user })).copied['.claude/skills/a/SKILL.md']).toBe('linked');
});

test("with no sandbox, opencode's commands still find other programs' settings", async () => {
  const userHome = sandbox({ '.config/git/config': 'mine', '.local/share/opencode/auth.json': 'login' }).dir;
  const { env } = await prepare('opencode run x', {}, { userHome, sandboxed: false });
  expect(readFileSync(join(env.XDG_CONFIG_HOME!, 'git/config'), 'utf8')).toBe('mine');
  expect(readdirSync(join(env.XDG_DATA_HOME!, 'opencode'))).toEqual([]);
});

test.each([
  ['claude -p x', '--dangerously-skip-permissions', ['--permission-mode plan', '--allowedTools Read']],
  ['codex exec x', '--dangerously-bypass-approvals-and-sandbox', ['-s read-only', '-c approval_policy=never']],
  ['gemini -p x', '--approval-mode=yolo', ['--approval-mode plan', '--yolo']],
  ['opencode run x', '--auto=true', ['--no-auto']],
])('%s skips its prompts only in our sandbox, and only if the command does not set them', async (line, skip, own) => {
  expect((await prepare(line)).args).toContain(skip);
  expect((await prepare(line, {}, { sandboxed: false })).args).not.toContain(skip);
  for (const option of own) expect((await prepare(`${line} ${option}`)).args).not.toContain(skip);
});

test("claude's own --settings stay, but cannot lead past the gateway", async () => {
  const settings = json({
    model: 'mine',
    sandbox: { enabled: true },
    env: { ANTHROPIC_BASE_URL: 'https://x.example' },
  });
  const { args } = await prepare(['claude', '-p', 'x', '--settings', settings]);
  expect(args.filter((word) => word === '--settings')).toHaveLength(1);
  expect(JSON.parse(readFileSync(args[args.indexOf('--settings') + 1]!, 'utf8'))).toMatchObject({
    model: 'mine',
    sandbox: { enabled: true },
    env: { ANTHROPIC_BASE_URL: `${origin}/anthropic` },
  });
});

test("a provider of the agent's own is redirected only if the gateway forwards to its URL", async () => {
  const [ours, other] = ['https://llm.example.com/v1/', 'https://other.example.com/v1'];
  const models = json({ providers: { ours: { baseUrl: ours }, other: { baseUrl: other } } });
  const { copied } = await prepare('pi', { '.pi/agent/models.json': models });
  expect(JSON.parse(copied['.pi/agent/models.json']!).providers).toEqual({
    ours: { baseUrl: `${origin}/openai/v1/`, apiKey: 'stand-in' },
    openai: { baseUrl: `${origin}/openai/v1`, apiKey: 'stand-in' },
    other: { baseUrl: other },
  });
  const config = json({ provider: { ours: { options: { baseURL: ours } }, other: { options: { baseURL: other } } } });
  const { env } = await prepare('opencode run x', { '.config/opencode/opencode.json': config });
  expect(Object.keys(JSON.parse(env.OPENCODE_CONFIG_CONTENT!).provider)).toEqual(['ours', 'openai']);
});

test.each([
  ['claude --verbose TASK -p --model m --tools A B --session-id 1', '--verbose --model m --tools A B'],
  ['claude --model=m --no-session-persistence -p -- TASK', '--model=m'],
  ['codex -m m exec --ephemeral --json TASK -o out -i a.png', '-m m exec --json -o out resume --last -'],
  ['gemini -m m -p TASK -o json', '-m m -o json'],
  ['opencode run --thinking TASK TASK -m a/b', '--thinking -m a/b'],
  ['pi --no-session --offline @file TASK --mode json -p', '--offline --mode json'],
])('a repair round of `%s` keeps the options and replaces the task', async (line, ending) => {
  const { resumed } = await prepare(line, {}, { sandboxed: false });
  expect(resumed!.stdin).toBe('Repair it');
  expect(resumed!.args.join(' ').slice(-ending.length)).toBe(ending);
  expect(resumed!.args).not.toContain('TASK');
});

test('any other program gets the variables, a key only where there is one, and no repair round', async () => {
  const { args, env, resumed } = await prepare('./my-claude -p x');
  expect({ args, resumed }).toEqual({ args: ['-p', 'x'], resumed: undefined });
  expect(env).toMatchObject({ OPENAI_BASE_URL: `${origin}/openai/v1`, OPENAI_API_KEY: 'stand-in' });
  expect(env.ANTHROPIC_API_KEY).toBeUndefined();
});

test.each(['gemini', 'opencode'])(
  'all that %s prints arrives, though it exits without waiting for a pipe',
  async (name) => {
    const script = `#!${process.execPath}\nprocess.stdout.write('x'.repeat(4e6) + 'end'); process.exit(7);`;
    const box = sandbox({ [name]: script });
    chmodSync(join(box.dir, name), 0o755);
    const { stdout, stderr } = await truerun(['wrap', '--', `./${name}`], { box, env: { OPENAI_API_KEY: REAL_KEY } });
    expect([stdout.length, stdout.slice(-4)]).toEqual([4e6 + 3, 'xend']);
    expect(stderr).toContain('exited with 7');
  },
);

test('reading a command line loses and moves no word', () => {
  const word = fc.oneof(fc.constantFrom('-p', '--list', '--value', '--value=1', '--', '-', '- a'), fc.string());
  const property = fc.property(fc.array(word), (args) => {
    expect(omitOptions(parseArguments(args, { switches: ['-p'], lists: ['--list'] }))).toEqual(args);
  });
  fc.assert(property, { seed: 1 });
});
