// Reads Claude Code's settings and .mcp.json where they are. Restrictions always apply, and all else needs trust.
import { join, relative } from 'node:path';
import type { Secrets } from '../core/secrets.ts';
import { type ClaudeSettings, parseClaudeSettings } from '../options/config/claude-settings.ts';
import type { HooksConfig } from '../options/config/hooks.ts';
import type { NamedText } from '../options/config/jsonc.ts';
import { parseMcpJson } from '../options/config/mcp-json.ts';
import type { McpConfig } from '../options/config/schema.ts';
import type { Unused } from '../options/config/unused.ts';
import type { ExplainedRule } from '../permissions/rules.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { type Env, homeFolder } from '../util/env.ts';
import { errorMessage } from '../util/errors.ts';
import { describeFileError, isPresent, readText } from '../util/files.ts';
import { isInside, realPath } from '../util/paths.ts';
import { findUserClaudeFolder, listFoldersFromRoot, readsClaudeFiles } from './folders.ts';
import { resolveReadableLink } from './links.ts';
import { MCP_NAME, SETTINGS_NAMES } from './settings-files.ts';
import type { BaseFiles, ReadRules } from './types.ts';

const MAX_SETTINGS_BYTES = 4 * MIB;
/** The sign of a restriction in a file that cannot be parsed. */
const RESTRICTS = /den(y|ied)|disabled|ignorePatterns|\bask\b/i;

export interface SettingsOptions extends ReadRules {
  /** The user's own folder, if `dir` is a private checkout of it. */
  origin: string;
  env: Env;
  secrets: Secrets;
  trustWorkspace: boolean;
  isolated: boolean;
  /** The real path of the file that `--config` names, which has been read already. */
  named: string | undefined;
  /** Under `--base-instructions`, the repository's files come from here. */
  base: BaseFiles | undefined;
}

/** What the settings of the user and the workspace add to a run. */
export interface FoundSettings {
  restrictions: ExplainedRule[][];
  grants: ExplainedRule[];
  hooks: HooksConfig[];
  servers: Record<string, McpConfig>;
  disabledServers: string[];
  firstAgent: string | undefined;
  unused: Unused[];
  warnings: string[];
}

interface SettingsFile {
  path: string;
  shown: string;
  /** The folder that it was written for, from the workspace. */
  anchor: string;
  isUsers?: boolean;
  /** What would make it trusted, if it is not. */
  needs: string | undefined;
  /** It gives undefined if there is no such file. */
  read: () => Promise<string | undefined>;
}

export async function loadSettings(options: SettingsOptions): Promise<FoundSettings> {
  const { dir, env, secrets, isolated } = options;
  const [unused, warnings] = [[] as Unused[], [] as string[]];
  const read: { file: SettingsFile; settings: ClaudeSettings }[] = [];
  for (const file of [...listUserFiles(options), ...listRepositoryFiles(SETTINGS_NAMES, options)]) {
    const source = await readSource(file);
    if (!source) continue;
    try {
      const settings = parseClaudeSettings(source, { ...file, dir, home: homeFolder(env) });
      read.push({ file, settings });
      const mode =
        settings.firstAgent && file.isUsers ? [`the agent to start with (pass --agent ${settings.firstAgent})`] : [];
      if (file.isUsers || !isolated)
        unused.push(...[...settings.unused, ...mode].map((what) => ({ file: file.shown, what })));
    } catch (error) {
      if (!file.needs || RESTRICTS.test(source.text)) throw error;
      warnings.push(`${errorMessage(error)} The file holds no restriction, so it was skipped.`);
    }
  }

  const all = read.map(({ settings }) => settings);
  const disabledServers = all.flatMap((settings) => settings.disabledServers);
  const servers: FoundSettings['servers'] = {};
  for (const file of isolated ? [] : listRepositoryFiles([MCP_NAME], options)) {
    const note = (what: string): number => unused.push({ file: file.shown, what });
    if (file.needs && isPresent(file.path)) note(`its servers (only with ${file.needs})`);
    const source = file.needs ? undefined : await readSource(file);
    if (!source) continue;
    const parsed = parseMcpJson(source, { env: { CLAUDE_PROJECT_DIR: dir, ...env }, secrets, skip: disabledServers });
    parsed.unused.forEach(note);
    // Only the user's own servers run outside the sandbox.
    for (const [name, server] of Object.entries(parsed.servers)) {
      servers[name] = server.type === 'local' ? { ...server, sandbox: true } : server;
    }
  }
  const theirs = read.filter(({ file }) => !file.isUsers).map(({ settings }) => settings);
  const hooks = theirs.some(({ disableAllHooks }) => disableAllHooks) ? [] : theirs.map((settings) => settings.hooks);
  return {
    restrictions: all.map(({ restrictions }) => restrictions),
    grants: all.flatMap(({ grants }) => grants),
    hooks: hooks.filter((config) => Object.keys(config).length > 0),
    servers,
    disabledServers,
    firstAgent: isolated ? undefined : theirs.findLast(({ firstAgent }) => firstAgent)?.firstAgent,
    unused,
    warnings,
  };
}

function listUserFiles({ env, dir, origin, named }: SettingsOptions): SettingsFile[] {
  const folder = findUserClaudeFolder(env, origin);
  const path = folder && join(folder, 'settings.json');
  if (!path || !isPresent(path) || realPath(dir, path) === named) return [];
  const read = async (): Promise<string> => readText(path, MAX_SETTINGS_BYTES);
  return [{ path, shown: path, anchor: '', isUsers: true, needs: '--config naming it', read }];
}

/** The files of these names in each folder from the repository's root down. Only the workspace's own can be trusted. */
function listRepositoryFiles(names: string[], options: SettingsOptions): SettingsFile[] {
  const { dir, origin, env, trustWorkspace, isolated, named, base } = options;
  if (!readsClaudeFiles(env)) return [];
  const folders = listFoldersFromRoot(dir);
  const users = findUserClaudeFolder(env, origin);
  return folders.flatMap((folder) =>
    names.flatMap((name): SettingsFile[] => {
      const [anchor, shown] = [relative(dir, folder), relative(dir, join(folder, name))];
      const [path, original] = [join(folder, name), join(origin, shown)];
      if (realPath(origin, original) === named || (users && isInside(users, original))) return [];
      const isTrusted = trustWorkspace && !isolated;
      const needs = anchor ? `--config ${shown}` : isTrusted ? undefined : '--trust-workspace';
      const readFrom =
        (file: string, root: string, mayRead: ReadRules['mayRead']) => async (): Promise<string | undefined> =>
          isPresent(file) ? readText(resolveReadableLink(file, { dir: root, mayRead }), MAX_SETTINGS_BYTES) : undefined;
      const mayRead = (link: string): boolean =>
        (!!anchor && isInside(folders[0]!, realPath(dir, link))) || options.mayRead(link);
      if (base) return [{ path, shown, anchor, needs, read: () => base.readText(path, MAX_SETTINGS_BYTES) }];
      // A private checkout lacks the files that git ignores, as settings.local.json usually is.
      const file = origin === dir || isPresent(path) || name === MCP_NAME ? path : original;
      return [
        {
          path: file,
          shown,
          anchor,
          needs,
          read: readFrom(file, file === path ? folder : join(origin, anchor), mayRead),
        },
      ];
    }),
  );
}

async function readSource({ path, read }: SettingsFile): Promise<NamedText | undefined> {
  try {
    const text = await read();
    return text === undefined ? undefined : { name: path, text };
  } catch (error) {
    throw new Failure(
      'invalid_input',
      `Cannot read ${path}, which may hold restrictions: ${describeFileError(error)}.`,
    );
  }
}
