// OpenAI's Codex.
import { findOption, listOptions, omitOptions, parseArguments, type Syntax } from './arguments.ts';
import { type AgentRow, readHeader } from './row.ts';
import { SettingsFolder } from './settings.ts';

const NO_PROMPTS = '--dangerously-bypass-approvals-and-sandbox';
const SYNTAX: Syntax = {
  switches: `${NO_PROMPTS} --yolo --full-auto --approve-for-me --dangerously-bypass-hook-trust --json --oss --search
    --skip-git-repo-check --trust --ephemeral --ignore-user-config --ignore-rules --strict-config --worktree --last
    --all`.split(/\s+/),
  lists: ['-i', '--image'],
};

export const codex: AgentRow = {
  name: 'codex',

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const folder = new SettingsFolder(launch, '.codex', env.CODEX_HOME);
    folder.copy('AGENTS.md', 'AGENTS.override.md', 'agents', 'hooks.json', 'prompts', 'rules', 'skills');
    const parsed = parseArguments(command.slice(1), SYNTAX);
    const provider = `name="OpenAI",base_url="${gateway.origin}/openai/v1",env_key="OPENAI_API_KEY",wire_api="responses"`;
    const overrides = ['model_provider="truerun"', `model_providers.truerun={${provider}}`];
    if (sandboxed && !findOption(parsed, '-s', '--sandbox')) overrides.push('sandbox_mode="danger-full-access"');
    return {
      args: [...overrides.flatMap((setting) => ['-c', setting]), ...omitOptions(parsed, '--ephemeral')],
      env: { CODEX_HOME: folder.path, OPENAI_API_KEY: gateway.key },
    };
  },

  resume: (args, stdin) => ({
    args: ['exec', ...listOptions(parseArguments(args, SYNTAX), '-i', '--image', '--last'), 'resume', '--last', '-'],
    stdin,
  }),

  classify(headers) {
    if (!readHeader(headers, 'x-codex-parent-thread-id')) return undefined;
    return { kind: 'child', childID: readHeader(headers, 'thread-id') };
  },
};
