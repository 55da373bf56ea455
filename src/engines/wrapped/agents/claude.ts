// Claude Code.
import { findOption, listOptions, omitOptions, parseArguments, type Syntax } from './arguments.ts';
import { type AgentRow, readHeader } from './row.ts';
import { mergeSettings, readSettingsText, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches:
    `-p --print -c --continue --verbose --bare --brief --restricted --safe-mode --fork-session --chrome --no-chrome
    --ide --dangerously-skip-permissions --allow-dangerously-skip-permissions --allow-account-switch --strict-mcp-config
    --disable-slash-commands --exclude-dynamic-system-prompt-sections --forward-subagent-text --include-hook-events
    --include-partial-messages --no-session-persistence --replay-user-messages --ax-screen-reader`.split(/\s+/),
  lists: `--add-dir --allowedTools --allowed-tools --disallowedTools --disallowed-tools --betas --file --mcp-config
    --tools`.split(/\s+/),
};
const PERMISSION_OPTIONS =
  `--permission-mode --permission-prompts --permission-prompt-tool --allowedTools --allowed-tools
  --restricted --dangerously-skip-permissions`.split(/\s+/);
const FIRST_ROUND_OPTIONS = `-p --print -c --continue -r --resume --session-id --fork-session --input-format
  --replay-user-messages`.split(/\s+/);

export const claude: AgentRow = {
  name: 'claude',

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const folder = new SettingsFolder(launch, '.claude', env.CLAUDE_CONFIG_DIR);
    folder.copy('CLAUDE.md', 'agents', 'commands', 'hooks', 'output-styles', 'rules', 'skills');
    await folder.write('settings.json', await folder.read('settings.json'));
    // The rest of this file is the login and the history.
    const { mcpServers } = await folder.read(env.CLAUDE_CONFIG_DIR ? '.claude.json' : '../.claude.json');
    await folder.write('.claude.json', { mcpServers });

    // With a subscription's token it sends other headers, which Anthropic then requires.
    const hasSubscription = !env.ANTHROPIC_API_KEY && !env.ANTHROPIC_AUTH_TOKEN && Boolean(env.CLAUDE_CODE_OAUTH_TOKEN);
    const redirect = {
      ANTHROPIC_BASE_URL: `${gateway.origin}/anthropic`,
      ANTHROPIC_API_KEY: hasSubscription ? '' : gateway.key,
      ANTHROPIC_AUTH_TOKEN: '',
      CLAUDE_CODE_OAUTH_TOKEN: hasSubscription ? gateway.key : '',
      CLAUDE_CODE_USE_BEDROCK: '',
      CLAUDE_CODE_USE_FOUNDRY: '',
      CLAUDE_CODE_USE_VERTEX: '',
      CLAUDE_CODE_GATEWAY_HINT_HEADERS: '1',
    };

    // A settings file's `env` wins over real variables, and `--settings` wins over the user's and the project's files.
    const parsed = parseArguments(command.slice(1), SYNTAX);
    const given = findOption(parsed, '--settings')?.value ?? '{}';
    const own = await folder.parse('--settings', given.trim().startsWith('{') ? given : readSettingsText(given));
    const defaults = sandboxed ? { sandbox: { enabled: false } } : {};
    const settings = mergeSettings(mergeSettings(defaults, own), { env: redirect, apiKeyHelper: '' });
    const skipsPrompts = sandboxed && !findOption(parsed, ...PERMISSION_OPTIONS);
    return {
      args: [
        '--settings',
        await folder.write('truerun-settings.json', settings),
        ...(skipsPrompts ? ['--dangerously-skip-permissions'] : []),
        // A repair round needs the session, which ends with the private home anyway.
        ...omitOptions(parsed, '--settings', '--no-session-persistence'),
      ],
      env: {
        ...redirect,
        CLAUDE_CONFIG_DIR: folder.path,
        // Without IS_SANDBOX it refuses to skip its prompts as root.
        ...(sandboxed && { IS_SANDBOX: '1', CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1' }),
      },
    };
  },

  resume: (args, stdin) => ({
    args: ['--print', '--continue', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
    stdin,
  }),

  classify(headers) {
    const childID = readHeader(headers, 'x-claude-code-agent-id');
    const requestClass = readHeader(headers, 'x-claude-code-request-class');
    if (requestClass === 'compaction' || requestClass === 'auxiliary') return { kind: 'side', childID };
    if (childID) return { kind: 'child', childID };
    return requestClass === 'main' ? { kind: 'main' } : undefined;
  },
};
