// OpenAI's Codex.
import { basename } from 'node:path';
import { tryParseJSON } from '../../../util/json.ts';
import { findOption, listOptions, omitOptions, parseArguments, type Syntax } from './arguments.ts';
import { findRoute } from './routes.ts';
import { type AgentRow, readHeader } from './row.ts';
import { asSettings, SettingsFolder } from './settings.ts';

const NO_PROMPTS = '--dangerously-bypass-approvals-and-sandbox';
const SYNTAX: Syntax = {
  switches: `${NO_PROMPTS} --yolo --full-auto --approve-for-me --dangerously-bypass-hook-trust --json --oss --search
    --skip-git-repo-check --trust --ephemeral --ignore-user-config --ignore-rules --strict-config --worktree --last
    --all`.split(/\s+/),
  lists: ['-i', '--image'],
};

const PERMISSION_OPTIONS = `${NO_PROMPTS} --yolo --full-auto --approve-for-me -s --sandbox -a --ask-for-approval`.split(
  ' ',
);
const PERMISSION_SETTING = /^\s*(sandbox_mode|approval_policy|default_permissions)\s*=/;
/** These reach for hosts that the sandbox refuses, and the sync of plug-ins then delays each exit by five seconds. */
const OFFLINE_SETTINGS = ['check_for_update_on_startup=false', 'analytics.enabled=false', 'features.plugins=false'];

export const codex: AgentRow = {
  name: 'codex',

  async prepare(launch) {
    const { command, gateway, env, sandboxed } = launch;
    const parsed = parseArguments(command.slice(1), SYNTAX);
    const folder = new SettingsFolder(launch, '.codex', env.CODEX_HOME);
    folder.copy('AGENTS.md', 'AGENTS.override.md', 'agents', 'hooks.json', 'prompts', 'rules', 'skills');
    const profile = findOption(parsed, '-p', '--profile')?.value;
    for (const name of ['config.toml', ...(profile ? [`${basename(profile)}.config.toml`] : [])]) {
      await folder.write(name, await folder.read(name));
    }

    // It ignores OPENAI_BASE_URL. Under the name OpenAI, a provider gets the same requests as the built-in one.
    const provider = `name="OpenAI",base_url="${findRoute(gateway, 'openai')}",env_key="OPENAI_API_KEY",wire_api="responses"`;
    const overrides = [
      'model_provider="truerun"',
      `model_providers.truerun={${provider}}`,
      ...(gateway.allowsWebTools ? [] : ['web_search="disabled"']),
      ...(sandboxed ? OFFLINE_SETTINGS : []),
    ];
    const setsPermissions =
      findOption(parsed, ...PERMISSION_OPTIONS) ??
      parsed.find(
        ({ option, value = '' }) => (option === '-c' || option === '--config') && PERMISSION_SETTING.test(value),
      );
    return {
      args: [
        ...overrides.flatMap((setting) => ['-c', setting]),
        ...(sandboxed && !setsPermissions ? [NO_PROMPTS] : []),
        ...omitOptions(parsed, '--ephemeral'),
      ],
      env: { CODEX_HOME: folder.path, OPENAI_API_KEY: gateway.key },
    };
  },

  resume(args, stdin) {
    // Some options are known only before `exec` and some only after it, so each stays on its side.
    const parsed = parseArguments(args, SYNTAX);
    const at = parsed.findIndex(({ option }) => option === undefined);
    if (!['exec', 'e'].includes(parsed[at]?.words[0] ?? '')) return undefined;
    const [before, after] = [parsed.slice(0, at), parsed.slice(at)].map((part) =>
      listOptions(part, '-i', '--image', '--last', '--all'),
    );
    return { args: [...before!, 'exec', ...after!, 'resume', '--last', '-'], stdin };
  },

  classify(headers) {
    // `codex review` does all its work in one child, so that child decides.
    const subagent = readHeader(headers, 'x-openai-subagent');
    const isChild = subagent === 'review' ? undefined : (subagent ?? readHeader(headers, 'x-codex-parent-thread-id'));
    const childID = isChild && readHeader(headers, 'thread-id');
    const { request_kind: kind } = asSettings(tryParseJSON(readHeader(headers, 'x-codex-turn-metadata') ?? ''));
    if (kind !== undefined && kind !== 'turn') return { kind: 'side', childID };
    if (isChild) return { kind: 'child', childID };
    return kind === 'turn' ? { kind: 'main' } : undefined;
  },
};
