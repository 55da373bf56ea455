// Joins the user's config with what Claude Code's settings add to it, and finds the hooks of both.
import { resolve } from 'node:path';
import type { HookSources } from '../checks/hooks/sources.ts';
import type { Secrets } from '../core/secrets.ts';
import { loadConfig } from '../options/config/load.ts';
import type { ConfigExtras, ConfigSource } from '../options/config/parse.ts';
import type { Config } from '../options/config/schema.ts';
import type { Unused } from '../options/config/unused.ts';
import type { RunSpec } from '../options/spec.ts';
import type { AddedRules } from '../permissions/rules.ts';
import { hasClaudeSettings } from '../project/settings-files.ts';
import type { FoundSettings } from '../project/settings.ts';
import type { BaseFiles } from '../project/types.ts';
import type { Env } from '../util/env.ts';
import { realPath } from '../util/paths.ts';

export interface ConfigureOptions {
  dir: string;
  /** Where relative paths in config start, if they are in no file. */
  configRoot: string;
  /** A private checkout of `dir`, or `dir` itself. */
  workspace: string;
  env: Env;
  secrets: Secrets;
  sources: ConfigSource[] | undefined;
  /** Whether the user's own config and flags let a path be read. */
  mayRead: (config: Config, path: string) => boolean;
}

export interface Configuration extends AddedRules {
  config: Config;
  hooks: HookSources;
  /** The real path of the file that `--config` names. */
  named: string | undefined;
  /** Present under `--base-instructions`. */
  base: BaseFiles | undefined;
  /** The agent that Claude Code's settings start with. */
  firstAgent: string | undefined;
  unused: Unused[];
  warnings: string[];
}

export async function configure(spec: RunSpec, options: ConfigureOptions): Promise<Configuration> {
  const { dir, workspace, env, secrets, sources } = options;
  const { trustWorkspace, isolated } = spec;
  // A checkout may be a stranger's, so a relative config path never leads into it by way of --dir.
  const file = spec.config && resolve(spec.config);
  const named = file && realPath(dir, file);
  const extras: ConfigExtras = { restrictions: [], unused: [] };
  const config = await loadConfig({ dir: options.configRoot, env, file, sources, secrets, extras });
  const { settings, restrictions, unused } = extras;
  const warnings: string[] = [];
  if (config.tools) {
    const { parseToolLimits } = await import('../permissions/tool-limits.ts');
    const warn = (problem: string): number => warnings.push(`"tools" in config ${problem}.`);
    restrictions.push(parseToolLimits({ tools: config.tools }, warn, "the config's"));
  }

  const base = spec.baseInstructions
    ? await (await import('../project/base-files.ts')).openBaseFiles(workspace, env, spec.message)
    : undefined;
  let found: Partial<FoundSettings> = {};
  if (base || hasClaudeSettings([dir, workspace], env)) {
    const { loadSettings } = await import('../project/settings.ts');
    const mayRead = (path: string): boolean => options.mayRead(config, path);
    found = await loadSettings({
      dir: workspace,
      origin: dir,
      env,
      secrets,
      trustWorkspace,
      isolated,
      named,
      base,
      mayRead,
    });
  }
  const { hooks: fromWorkspace = [], servers = {} } = found;
  if (Object.keys(servers).length > 0) config.mcp = { ...servers, ...config.mcp };
  for (const name of [...(settings?.disabledServers ?? []), ...(found.disabledServers ?? [])]) {
    if (Object.hasOwn(servers, name) || extras.namedServers?.includes(name)) delete config.mcp![name];
  }

  const hooks =
    config.hooks || fromWorkspace.length > 0
      ? (await import('../checks/hooks/sources.ts')).loadHooks({
          dir: workspace,
          env,
          configured: config.hooks,
          fromWorkspace,
        })
      : { hooks: [], programs: [], ownFiles: [], warnings: [] };
  return {
    config,
    hooks,
    named,
    base,
    firstAgent: settings?.firstAgent ?? found.firstAgent,
    grants: [...(found.grants ?? []), ...(settings?.grants ?? [])],
    restrictions: [...restrictions, settings?.restrictions ?? [], ...(found.restrictions ?? [])],
    unused: [...unused, ...(found.unused ?? [])],
    warnings: [...warnings, ...(found.warnings ?? []), ...hooks.warnings],
  };
}
