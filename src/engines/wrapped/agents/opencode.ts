// opencode, and its fork aictrl.
import { dirname, join } from 'node:path';
import { listOptions, parseArguments, type Syntax } from './arguments.ts';
import { gatewayVariables } from './other.ts';
import { type AgentRow, readHeader } from './row.ts';
import { mergeSettings, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches: '-c --continue --fork --print-logs --pure --thinking --auto --share'.split(' '),
  lists: ['-f', '--file'],
};
const FIRST_ROUND_OPTIONS = '-c --continue -s --session --fork -f --file --command --title'.split(' ');
const VERSIONS = { anthropic: 'v1', openai: 'v1', google: 'v1beta' };

function describeFork(name: string): AgentRow {
  const prefix = name.toUpperCase();
  return {
    name,

    async prepare(launch) {
      const { command, gateway, env } = launch;
      const moved = env.XDG_CONFIG_HOME && join(env.XDG_CONFIG_HOME, name);
      const folder = new SettingsFolder(launch, `.config/${name}`, moved);
      folder.copy('AGENTS.md', 'agent', 'agents', 'command', 'commands', 'skill', 'skills');
      let settings = {};
      for (const file of ['config.json', `${name}.json`, `${name}.jsonc`]) {
        settings = mergeSettings(settings, await folder.read(file));
      }
      folder.write(`${name}.json`, settings);

      const redirects = gateway.providers.map((id) => {
        return [id, { options: { baseURL: `${gateway.origin}/${id}/${VERSIONS[id]}`, apiKey: gateway.key } }];
      });
      const variable = `${prefix}_CONFIG_CONTENT`;
      const given = await folder.parse(variable, env[variable] ?? '');
      return {
        args: command.slice(1),
        env: {
          ...gatewayVariables(gateway),
          XDG_CONFIG_HOME: dirname(folder.path),
          XDG_DATA_HOME: join(folder.path, '../../.local/share'),
          [variable]: JSON.stringify(mergeSettings(given, { provider: Object.fromEntries(redirects) })),
        },
      };
    },

    resume: (args, stdin) => ({
      args: ['run', '--continue', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
      stdin,
    }),

    classify(headers) {
      if (!readHeader(headers, 'x-parent-session-id')) return undefined;
      return { kind: 'child', childID: readHeader(headers, 'x-session-affinity') };
    },
  };
}

export const opencode = describeFork('opencode');
export const aictrl = describeFork('aictrl');
