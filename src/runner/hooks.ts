// Finds a run's hooks. Their code loads only if there are any.
import { join, resolve } from 'node:path';
import type { HookSources } from '../checks/hooks/sources.ts';
import type { Config } from '../options/config/schema.ts';
import type { RunSpec } from '../options/spec.ts';
import type { Env } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { realPath } from '../util/paths.ts';

const WORKSPACE_SETTINGS = ['.claude/settings.json', '.claude/settings.local.json'];

/** `workspace` is a private checkout of `dir`, or `dir` itself. */
export async function findHooks(
  spec: RunSpec,
  config: Config,
  { dir, workspace }: { dir: string; workspace: string },
  env: Env,
): Promise<HookSources> {
  const { trustWorkspace, isolated } = spec;
  const named = spec.config && realPath(dir, resolve(spec.config));
  const names = isolated ? [] : WORKSPACE_SETTINGS.filter((name) => isPresent(join(workspace, name)));
  const settingsFiles = names.filter((name) => realPath(dir, name) !== named).map((name) => join(workspace, name));
  if (!config.hooks && settingsFiles.length === 0) return { hooks: [], programs: [], ownFiles: [], warnings: [] };
  const { loadHooks } = await import('../checks/hooks/sources.ts');
  return loadHooks({ dir: workspace, env, configured: config.hooks, settingsFiles, trustWorkspace });
}
