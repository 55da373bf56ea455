// pi.
import { resolve } from 'node:path';
import { findOption, listOptions, omitOptions, parseArguments, type Syntax } from './arguments.ts';
import { findRoute, listGatewayVariables, redirectURL } from './routes.ts';
import { type AgentRow, type GatewayAddress, offersTools } from './row.ts';
import { asSettings, mergeSettings, type Settings, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches:
    `-p --print -c --continue -r --resume --no-session -nt --no-tools -nbt --no-builtin-tools -ne --no-extensions
    --no-mcp -ns --no-skills -np --no-prompt-templates --no-themes -nc --no-context-files --verbose -a --approve -na
    --no-approve --offline`.split(/\s+/),
};
const FIRST_ROUND_OPTIONS = '-p --print -c --continue -r --resume --session --session-id --fork'.split(' ');

export const pi: AgentRow = {
  name: 'pi',

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const parsed = parseArguments(command.slice(1), SYNTAX);
    const named = findOption(parsed, '--agent-dir')?.value;
    const folder = new SettingsFolder(launch, '.pi/agent', named ? resolve(named) : env.PI_CODING_AGENT_DIR);
    folder.copy('AGENTS.md', 'SYSTEM.md', 'APPEND_SYSTEM.md', 'agents', 'extensions', 'prompts', 'skills');
    for (const name of ['settings.json', 'mcp.json']) await folder.write(name, await folder.read(name));
    // It ignores the base URL variables.
    const models = await folder.read('models.json');
    const providers = redirectProviders(gateway, asSettings(models.providers));
    await folder.write('models.json', mergeSettings(models, { providers }));
    return {
      args: omitOptions(parsed, '--agent-dir', '--api-key', '--no-session'),
      env: {
        ...listGatewayVariables(gateway),
        PI_CODING_AGENT_DIR: folder.path,
        ...(sandboxed && { PI_OFFLINE: '1' }),
      },
    };
  },

  resume: (args, stdin) => ({
    args: ['--print', '--continue', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
    stdin,
  }),

  // It has no children of its own, and asks for a summary with no tools.
  classify: (_headers, body) => (offersTools(body) ? { kind: 'main' } : undefined),
};

function redirectProviders(gateway: GatewayAddress, configured: Settings): Settings {
  // Anthropic's SDK adds the version itself.
  const builtIn = gateway.providers.map((id) => [
    id,
    id === 'anthropic' ? `${gateway.origin}/${id}` : findRoute(gateway, id),
  ]);
  const own = Object.entries(configured).map(([id, provider]) => {
    const { api, baseUrl } = asSettings(provider);
    return [id, redirectURL(gateway, baseUrl, String(api))];
  });
  return Object.fromEntries(
    [...own, ...builtIn].flatMap(([id, baseUrl]) => (baseUrl ? [[id, { baseUrl, apiKey: gateway.key }]] : [])),
  );
}
