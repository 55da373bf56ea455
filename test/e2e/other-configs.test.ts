// The config files of other agents, as they are.
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { play, run, serveModel } from '../support/truerun.ts';
import { bash, call, done, resultsIn } from '../support/turns.ts';

const script = fileURLToPath(new URL('../support/mcp-server.mjs', import.meta.url));

describe('.mcp.json', () => {
  const db = {
    command: '${NODE}',
    args: [script, '${OPTIONS:-{}}'],
    env: { DB_TOKEN: '${DB_TOKEN}' },
    description: 'x',
  };
  const text = JSON.stringify({ mcpServers: { db, old: { url: '${UNSET}', disabled: true } } }, null, 2);
  const env = { NODE: process.execPath, DB_TOKEN: 'db-token-0123456789' };
  const turns = [call('db_do', { reply: { result: { content: [{ type: 'text', text: env.DB_TOKEN }] } } }), done];

  test.each([
    [['--config', '.mcp.json'], {}, true],
    [['--trust-workspace'], {}, true],
    [[], {}, false],
    [['--trust-workspace', '--isolated'], {}, false],
    [['--trust-workspace'], { disabledMcpjsonServers: ['db'] }, false],
    [['--config', '.mcp.json'], { disabledMcpjsonServers: ['db'] }, false],
    [['--trust-workspace'], { permissions: { deny: ['mcp__db'] } }, false],
    [['--trust-workspace'], { permissions: { deny: ['mcp__*'] } }, false],
  ])('with %j and the settings %j, whether its tools are offered: %s', async (args, settings, isOffered) => {
    const box = sandbox({ '.mcp.json': text, '.claude/settings.json': JSON.stringify(settings) });
    const { all, requests } = await play('anthropic', isOffered ? turns : [done], args, { box, env });
    expect(all('tool_catalog')[0]!.tools.some(({ server }) => server === 'db')).toBe(isOffered);
    if (isOffered) expect(resultsIn(requests[1])).toEqual(['[masked]']);
  });

  test.each([
    [{ command: 'x', args: ['${NOPE}'] }, /\.mcp\.json:6:4: mcpServers\.a\.args\.0 uses \$\{NOPE\}, which is not set/],
    [{ command: 'x', env: { K: '${input:key}' } }, /env\.K uses \$\{input:\}/],
    [{ args: [] }, /mcpServers\.a\.command is missing/],
    [{ type: 'ws', url: 'ws://x' }, /type must be one of: stdio, http/],
    [{ type: 'sse', url: 'x' }, /mcpServers\.a\.url must be an http/],
    [{ command: 'x', disabledTools: ['drop'] }, /disabledTools cannot be enforced/],
  ])('a fault in %j is named', async (a, message) => {
    const box = sandbox({
      '.mcp.json': JSON.stringify({ mcpServers: { a } }, null, '\t').replaceAll('\t\t\t\t', '   '),
    });
    const { result } = await play('anthropic', [done], ['--config', '.mcp.json'], { box });
    expect([result.exitCode, result.error!.message]).toEqual([2, expect.stringMatching(message)]);
  });
});

describe('opencode.json', () => {
  async function runWith(more: object, turns = [done], args: string[] = []) {
    const server = await serveModel('openai-compatible', turns);
    const model = { id: 'mock-model', name: 'Big', tool_call: true, limit: { context: 99_999, output: 0 } };
    const local = {
      name: 'Local',
      api: server.url,
      options: { apiKey: '{env:OPENAI_COMPATIBLE_API_KEY}' },
      models: { big: model },
    };
    const settings = { $schema: 'https://opencode.ai/config.json', model: 'local/big', provider: { local }, ...more };
    const box = sandbox({ 'opencode.json': JSON.stringify(settings) });
    return { ...(await run(['--config', 'opencode.json', ...args, 'Go'], { box, env: server.env })), server };
  }

  test('its harmless keys are named, and its restrictions hold', async () => {
    const { all, server } = await runWith(
      {
        name: 'x',
        small_model: '{env:UNSET}',
        autoupdate: false,
        lsp: {},
        plugin: ['p'],
        experimental: { batch_tool: true },
        mcp: { elsewhere: { enabled: false } },
        mode: { build: { color: 'red', temperature: 0.1 } },
        tools: { write: false, 'other*': false },
        permission: { bash: { '*': 'allow', 'echo * | sh': 'deny' } },
      },
      [call('write', { filePath: 'a', content: '' }), bash('echo ls | sh'), bash('echo ls'), done],
    );
    expect(all('tool_use').map(({ status }) => status)).toEqual(['error', 'error', 'completed']);
    expect(JSON.parse(server.requests[0]!.raw)).toMatchObject({ model: 'mock-model', temperature: 0.1 });
    expect(all('warning').map(({ message }) => message)).toEqual([
      expect.stringMatching(/opencode\.json: provider\.local\.name, .*name, small_model, autoupdate, lsp, plugin/),
    ]);
  });

  test.each([
    [{ disabled_providers: ['local'] }, 'disabled_providers in config rules out local/big'],
    [{ enabled_providers: ['anthropic'] }, 'enabled_providers'],
    [{ permissions: [{ action: 'edit', effect: 'deny' }] }, 'permissions is not a known key'],
    [{ experimental: { primary_tools: ['edit'] } }, 'experimental is not a known key'],
  ])('%j is never passed over', async (more, message) => {
    const { result } = await runWith(more);
    expect([result.exitCode, result.error!.message]).toEqual([2, expect.stringContaining(message)]);
  });
});
