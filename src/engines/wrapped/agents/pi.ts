// pi.
import { listOptions, omitOptions, parseArguments, type Syntax } from './arguments.ts';
import { gatewayVariables } from './other.ts';
import type { AgentRow } from './row.ts';
import { mergeSettings, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches:
    `-p --print -c --continue -r --resume --no-session -nt --no-tools -nbt --no-builtin-tools -ne --no-extensions
    --no-mcp -ns --no-skills -np --no-prompt-templates --no-themes -nc --no-context-files --verbose -a --approve -na
    --no-approve --offline`.split(/\s+/),
};
const FIRST_ROUND_OPTIONS = '-p --print -c --continue -r --resume --session --session-id --fork'.split(' ');
const PATHS = { anthropic: 'anthropic', openai: 'openai/v1', google: 'google/v1beta' };

export const pi: AgentRow = {
  name: 'pi',

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const folder = new SettingsFolder(launch, '.pi/agent', env.PI_CODING_AGENT_DIR);
    folder.copy('AGENTS.md', 'SYSTEM.md', 'APPEND_SYSTEM.md', 'extensions', 'prompts', 'skills');
    folder.write('settings.json', await folder.read('settings.json'));
    // It ignores the base URL variables.
    const redirects = gateway.providers.map((id) => [
      id,
      { baseUrl: `${gateway.origin}/${PATHS[id]}`, apiKey: gateway.key },
    ]);
    const models = await folder.read('models.json');
    folder.write('models.json', mergeSettings(models, { providers: Object.fromEntries(redirects) }));
    return {
      args: omitOptions(parseArguments(command.slice(1), SYNTAX), '--no-session'),
      env: { ...gatewayVariables(gateway), PI_CODING_AGENT_DIR: folder.path, ...(sandboxed && { PI_OFFLINE: '1' }) },
    };
  },

  resume: (args, stdin) => ({
    args: ['--print', '--continue', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
    stdin,
  }),
};
