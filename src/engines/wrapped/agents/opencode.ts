// opencode, and its fork aictrl.
import { dirname, join, resolve } from 'node:path';
import { listOptions, parseArguments, type Syntax } from './arguments.ts';
import { findRoute, listGatewayVariables, redirectURL } from './routes.ts';
import { type AgentRow, type GatewayAddress, offersTools, readHeader } from './row.ts';
import { asSettings, mergeSettings, type Settings, SettingsFolder } from './settings.ts';

const SYNTAX: Syntax = {
  switches: '-c --continue --fork --print-logs --pure --thinking --auto --share'.split(' '),
  lists: ['-f', '--file'],
};
const FIRST_ROUND_OPTIONS = '-c --continue -s --session --fork -f --file --command --title'.split(' ');
const TITLE_PROMPT = 'You are a title generator';
const COPIED = 'AGENTS.md agent agents command commands plugin plugins skill skills tool tools'.split(' ');

/** `skipPrompts` is the option that approves whatever no rule denies. */
function describeFork(name: string, skipPrompts?: string): AgentRow {
  const prefix = name.toUpperCase();
  return {
    name,
    exitsBeforeFlush: true,

    async prepare(launch) {
      const { command, gateway, env, sandboxed } = launch;
      const inFolder = (path?: string): string | undefined => path && join(path, name);
      const folder = new SettingsFolder(launch, `.config/${name}`, inFolder(env.XDG_CONFIG_HOME));
      const data = new SettingsFolder(launch, `.local/share/${name}`, inFolder(env.XDG_DATA_HOME));
      // Only the XDG variables move these two, and the commands that it runs read those as well.
      if (!sandboxed) for (const each of [folder, data]) each.linkNeighbours();
      folder.copy(...COPIED);
      let settings: Settings = {};
      const named = env[`${prefix}_CONFIG`];
      for (const file of ['config.json', `${name}.json`, `${name}.jsonc`, ...(named ? [resolve(named)] : [])]) {
        settings = mergeSettings(settings, await folder.read(file));
      }
      await folder.write(`${name}.json`, settings);

      // This variable wins over every file, the project's included.
      const variable = `${prefix}_CONFIG_CONTENT`;
      const content = await folder.parse(variable, env[variable] ?? '');
      const provider = redirectProviders(gateway, asSettings(mergeSettings(settings, content).provider));
      const args = command.slice(1);
      if (sandboxed && skipPrompts && args.includes('run') && !args.some((word) => /^--(no-)?auto(=|$)/.test(word))) {
        args.splice(args.indexOf('run') + 1, 0, `${skipPrompts}=true`);
      }
      return {
        args,
        env: {
          ...listGatewayVariables(gateway),
          XDG_CONFIG_HOME: dirname(folder.path),
          XDG_DATA_HOME: dirname(data.path),
          [`${prefix}_CONFIG`]: undefined,
          [variable]: JSON.stringify(mergeSettings(content, { provider })),
          ...(sandboxed && { [`${prefix}_DISABLE_AUTOUPDATE`]: '1', [`${prefix}_DISABLE_MODELS_FETCH`]: '1' }),
        },
      };
    },

    resume: (args, stdin) => ({
      args: ['run', '--continue', ...listOptions(parseArguments(args, SYNTAX), ...FIRST_ROUND_OPTIONS)],
      stdin,
    }),

    classify(headers, body) {
      const isChild = readHeader(headers, 'x-parent-session-id');
      const childID = isChild && readHeader(headers, 'x-session-affinity');
      // A title and a summary are sent with the session's own headers, and with no tools. But an agent may have none too.
      if (!offersTools(body))
        return isChild || JSON.stringify(body).includes(TITLE_PROMPT) ? { kind: 'side', childID } : undefined;
      return isChild ? { kind: 'child', childID } : { kind: 'main' };
    },
  };
}

function redirectProviders(gateway: GatewayAddress, configured: Settings): Settings {
  const builtIn = gateway.providers.map((id) => [id, findRoute(gateway, id)]);
  const own = Object.entries(configured).map(([id, provider]) => {
    const { npm, options } = asSettings(provider);
    return [id, redirectURL(gateway, asSettings(options).baseURL, typeof npm === 'string' ? npm : 'openai')];
  });
  return Object.fromEntries(
    [...own, ...builtIn].flatMap(([id, baseURL]) =>
      baseURL ? [[id, { options: { baseURL, apiKey: gateway.key } }]] : [],
    ),
  );
}

export const opencode = describeFork('opencode', '--auto');
export const aictrl = describeFork('aictrl');
