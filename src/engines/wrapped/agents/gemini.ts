// Gemini CLI.
import { dirname, join } from 'node:path';
import { findOption, listOptions, parseArguments, type Syntax } from './arguments.ts';
import type { AgentRow } from './row.ts';
import { asSettings, mergeSettings, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches: `-d --debug -s --sandbox -y --yolo --skip-trust --screen-reader --raw-output
    --accept-raw-output-risk`.split(/\s+/),
  lists: `--policy --admin-policy --allowed-mcp-server-names --allowed-tools -e --extensions
    --include-directories`.split(/\s+/),
};
const FIRST_ROUND_OPTIONS = '-p --prompt -i --prompt-interactive -r --resume --session-id --session-file'.split(' ');
/** Every child is offered this tool, and the main agent never is. */
const CHILD_RESULT_TOOL = 'complete_task';

export const gemini: AgentRow = {
  name: 'gemini',
  exitsBeforeFlush: true,
  finalTools: [CHILD_RESULT_TOOL],

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const folder = new SettingsFolder(launch, '.gemini', env.GEMINI_CLI_HOME && join(env.GEMINI_CLI_HOME, '.gemini'));
    folder.copy('GEMINI.md', 'agents', 'commands', 'extensions', 'policies', 'skills', 'trustedFolders.json');
    // With a base URL it exits unless the settings choose a key.
    const useKey = { security: { auth: { selectedType: 'gemini-api-key' } } };
    const offline = sandboxed && { privacy: { usageStatisticsEnabled: false }, general: { enableAutoUpdate: false } };
    // Its loop detector can drop a complete answer and still exit with 0, which no request would show.
    const settings = mergeSettings({ model: { disableLoopDetection: true } }, await folder.read('settings.json'));
    await folder.write('settings.json', mergeSettings(settings, { ...useKey, ...offline }));

    const args = command.slice(1);
    const parsed = parseArguments(args, SYNTAX);
    const skipsPrompts = sandboxed && !findOption(parsed, '-y', '--yolo', '--approval-mode', '--allowed-tools');
    return {
      args: skipsPrompts ? ['--approval-mode=yolo', ...args] : args,
      env: {
        GEMINI_CLI_HOME: dirname(folder.path),
        GOOGLE_GEMINI_BASE_URL: `${gateway.origin}/google`,
        GEMINI_API_KEY: gateway.key,
        ...(sandboxed && { GEMINI_CLI_TRUST_WORKSPACE: 'true' }),
        ...(sandboxed && !findOption(parsed, '-s', '--sandbox') && { GEMINI_SANDBOX: 'false' }),
      },
    };
  },

  resume: (args, stdin) => ({
    args: ['--resume=latest', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
    stdin,
  }),

  classify(_headers, body) {
    const { tools = [], contents = [] } = asSettings(body);
    if (!Array.isArray(tools) || !Array.isArray(contents)) return undefined;
    // An agent's own requests always have this list, even if it is empty. Routing, summaries and searches have none.
    const offered = asSettings(tools[0]).functionDeclarations;
    if (!Array.isArray(offered)) return { kind: 'side' };
    if (!offered.some((tool) => asSettings(tool).name === CHILD_RESULT_TOOL)) return { kind: 'main' };
    // No header names a child, but each of its requests starts with its task.
    const task = JSON.stringify(contents[0] ?? '');
    return { kind: 'child', childID: process.getBuiltinModule('node:crypto').hash('sha256', task).slice(0, 16) };
  },
};
