// A mount can protect only what exists. This finds the protected paths that commands have created all the same.
import { rmSync } from 'node:fs';
import { dirname } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { formatFlag } from '../../permissions/rules.ts';
import { Failure } from '../../protocol/failure.ts';
import { isPresent } from '../../util/files.ts';
import { realPath, shownPath } from '../../util/paths.ts';
import { isUnsafeRepository } from './git-folder.ts';
import { MountTable } from './mounts.ts';
import type { SandboxPlan } from './plan.ts';
import { scanTree } from './scan.ts';

const MAX_PATHS_NAMED = 5;

/** The protected paths that are new since the plan was made, and the protected links that have changed. */
export async function findViolations(plan: SandboxPlan, policy: Policy): Promise<string[]> {
  const table = new MountTable(plan.mounts);
  const found = plan.absentGitSettings.filter(isPresent);
  // Even a look at the repository with `git status` would obey these.
  for (const path of found)
    if (realPath('/', dirname(path)) === dirname(path)) rmSync(path, { recursive: true, force: true });
  for (const [root, before] of plan.trees) {
    if (!isPresent(root) || !before.mounts.some(({ kind }) => kind === 'write')) continue;
    const now = await scanTree(root, { policy, earlier: before, findTracked: async () => new Set() });
    const changed = [
      ...[...now.protectedPaths]
        .filter(([path, text]) => before.protectedPaths.get(path) !== text)
        .map(([path]) => path),
      ...[...before.protectedPaths]
        .filter(([path, text]) => text && !now.protectedPaths.has(path))
        .map(([path]) => path),
      ...now.gitPaths.filter((path) => !before.gitPaths.includes(path) && isUnsafeRepository(dirname(path))),
    ];
    // What no command could write was changed by someone else.
    found.push(...changed.filter((path) => table.find(path)?.kind === 'write'));
  }
  return found;
}

export function toViolationFailure(paths: string[], workspace: string): Failure {
  const names = [...new Set(paths)].map((path) => shownPath(workspace, path));
  const more = names.length > MAX_PATHS_NAMED ? ` and ${names.length - MAX_PATHS_NAMED} more` : '';
  const problem = `A command created or replaced ${names.slice(0, MAX_PATHS_NAMED).join(', ')}${more}, which the rules protect.`;
  const ordinary = names.find((name) => !/(^|\/)\.git(\/|$)/.test(name));
  const fix = ordinary
    ? `If that was wanted, run with ${formatFlag('allow', `edit:${ordinary}`)}.`
    : "Git's settings and hooks can start programs, so do not run git there first.";
  return new Failure('check_failed', `${problem} Look at it before you use this workspace. ${fix}`, 'protected_path');
}
