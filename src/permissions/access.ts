import { realPath, shownPath } from './paths.ts';

/** A permission that a call needs, such as `edit`, on each of these paths, commands or URLs. */
export interface Access {
  permission: string;
  patterns: string[];
}

/** The policy adds `external_directory` for a path that leads out of the workspace. */
export function accessTo(permission: string, dir: string, path: string): Access[] {
  return [{ permission, patterns: [shownPath(dir, realPath(dir, path))] }];
}
