import { linkNames, realPath, shownPath } from '../util/paths.ts';

/** A permission that a call needs, such as `edit`, on each of these paths, commands or URLs. */
export interface Access {
  permission: string;
  patterns: string[];
  /**
   * Other names for the same thing: a path before its links are followed, or what else a command may amount to. These
   * can be refused, but an allow for one counts for nothing.
   */
  aliases?: string[];
  /** The whole shell line that the commands came from. */
  line?: string;
  /** The shell command that would do the same, such as `rm notes.txt`. A rule that restricts it restricts this too. */
  likeCommand?: string;
}

/** The access that a call needs for one path. The policy adds `external_directory` if it is outside the workspace. */
export function accessTo(permission: string, dir: string, path: string): Access[] {
  const aliases = linkNames(dir, path);
  return [{ permission, patterns: [shownPath(dir, realPath(dir, path))], ...(aliases.length > 0 && { aliases }) }];
}
