// Slash commands. The local ones need no model, and their messages are not stored.
import type { Project } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import type { SlashCommand } from './client.ts';
import type { SessionContext } from './session-context.ts';

interface LocalCommand extends SlashCommand {
  /** Gives the answer, in Markdown. */
  run(session: SessionContext, args: string): string | Promise<string>;
}

const bulletList = (items: string[], none: string): string => items.map((item) => `- ${item}`).join('\n') || none;

export const localCommands: LocalCommand[] = [
  {
    name: 'status',
    description: "Shows the session's id, folder, mode, model and background work",
    run: ({ settings, channel: { sessionId, dir, background, costUSD } }) =>
      bulletList(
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
      await session.switchMode(planning ? 'plan' : session.settings.buildMode);
      return `Plan mode is ${planning ? 'on' : 'off'}.`;
    },
  },
  {
    name: 'mcp',
    description: 'Lists the MCP servers',
    run: ({ conversation }) =>
      bulletList(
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
        skill && !skills.has(skill.name) ? `/${skill.name}: ${skill.description}` : [],
      );
      return bulletList([...forModel, ...forUser], 'There are no skills.');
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

/** All slash commands. The built-in ones come first, and a project's command of the same name cannot replace one. */
export function listCommands({ commands }: Project): SlashCommand[] {
  const own = [...localCommands, { name: 'compact', description: 'Summarises the conversation, to make room' }];
  const templates = [...commands.values()]
    .filter(({ name }) => !/\s/.test(name) && !own.some((command) => command.name === name))
    .map(({ name, description, withDiff, hint = withDiff ? 'base' : 'arguments' }) => ({ name, description, hint }));
  return [...own, ...templates];
}
