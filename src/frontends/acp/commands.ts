import type { Project } from '../../project/types.ts';
// Slash commands. The local ones need no model, and their messages are not stored.
import { Failure } from '../../protocol/failure.ts';
import type { SlashCommand } from './client.ts';
import type { LiveSession } from './session.ts';

interface LocalCommand extends SlashCommand {
  /** Gives the answer, in Markdown. */
  run(session: LiveSession, args: string): string | Promise<string>;
}

const listOf = (items: string[], none: string): string => items.map((item) => `- ${item}`).join('\n') || none;

export const localCommands: LocalCommand[] = [
  {
    name: 'status',
    description: "Shows the session's id, folder, mode, model and background work",
    run: ({ settings, channel: { sessionId, dir, background, costUSD } }) =>
      listOf(
        [
          `Session: \`${sessionId}\``,
          `Folder: \`${dir}\``,
          `Mode: ${settings.agent.name}`,
          `Model: ${settings.model ?? 'none is set'}`,
          `Background calls: ${background.size}`,
          ...(costUSD > 0 ? [`Known cost: $${costUSD.toFixed(4)}`] : []),
        ],
        '',
      ),
  },
  {
    name: 'plan',
    description: 'Turns plan mode on or off',
    async run(session) {
      const planning = session.settings.agent.name !== 'plan';
      await session.switchMode(planning ? 'plan' : session.settings.builder);
      return `Plan mode is ${planning ? 'on' : 'off'}.`;
    },
  },
  {
    name: 'mcp',
    description: 'Lists the MCP servers',
    run: ({ conversation }) =>
      listOf(
        Object.entries(conversation.tools.mcpServers).map(
          ([name, { type, enabled }]) => `${name} (${enabled === false ? 'disabled' : type})`,
        ),
        'There are no MCP servers.',
      ),
  },
  {
    name: 'skills',
    description: 'Lists the skills',
    run({ conversation }) {
      const { skills, commands } = conversation.setup.project;
      const forModel = [...skills.values()].map(({ name, description }) => `${name}: ${description}`);
      const forUser = [...commands.values()].flatMap(({ skill }) =>
        skill ? `/${skill.name}: ${skill.description}` : [],
      );
      return listOf([...forModel, ...forUser], 'There are no skills.');
    },
  },
  {
    name: 'rename',
    description: 'Gives the session a title',
    hint: 'title',
    run({ conversation }, title) {
      if (!title) throw new Failure('invalid_input', 'Give the new title: /rename TITLE.');
      conversation.session.append({ type: 'settings', title });
      return `The session is now called "${title}".`;
    },
  },
];

/** Ours come first, and a template of the same name cannot replace one. */
export function commandsOf({ commands }: Project): SlashCommand[] {
  const own = [...localCommands, { name: 'compact', description: 'Summarises the conversation, to make room' }];
  const templates = [...commands.values()]
    .filter(({ name }) => !/\s/.test(name) && !own.some((command) => command.name === name))
    .map(({ name, description, withDiff }) => ({ name, description, hint: withDiff ? 'base' : 'arguments' }));
  return [...own, ...templates];
}
