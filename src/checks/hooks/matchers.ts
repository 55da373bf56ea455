// Decides which hooks an event is for.
import { HOOK_CONDITION } from '../../options/config/hooks.ts';
import type { Access } from '../../permissions/access.ts';
import { pathReadings, textReadings, withContents } from '../../permissions/patterns.ts';
import { glob, wildcard } from '../../permissions/wildcard.ts';
import { realPath, shownPath } from '../../util/paths.ts';

/**
 * A plain name, or several between `|` or commas, must equal one of the names. Anything else is a regular expression,
 * which is looked for in the first.
 */
export function matches(matcher: string, names: string[]): boolean {
  if (matcher === '' || matcher === '*') return true;
  if (/^[\w|, -]+$/.test(matcher)) return matcher.split(/[|,]/).some((name) => names.includes(name.trim()));
  return new RegExp(matcher).test(names[0] ?? '');
}

/**
 * Whether a hook's `if`, such as `Bash(git *)`, covers a call. It is read as broadly as a deny rule, and where the call
 * cannot be judged the hook runs.
 */
export function meetsCondition(condition: string, names: string[], access: Access[] | undefined, dir: string): boolean {
  const [, tool, pattern] = HOOK_CONDITION.exec(condition)!;
  if (!names.includes(tool!) && !(tool === 'Edit' && names.includes('Write'))) return false;
  if (pattern === undefined || !access) return true;
  return access.some(({ permission, patterns, aliases = [] }) => {
    const subjects = [...patterns, ...aliases];
    if (tool === 'Bash') {
      const readings = permission === 'bash' ? textReadings('bash', pattern, true).map(wildcard) : [];
      return subjects.some((subject) => readings.some((covers) => covers(subject)));
    }
    if (permission !== 'read' && permission !== 'edit') return true;
    const readings = pathReadings(pattern, true, { dir, home: undefined })
      .flatMap((reading) => withContents(`**/${shownPath(dir, reading).replace(/^\//, '')}`))
      .map(glob);
    return subjects.some((path) => readings.some((covers) => covers(path) || covers(realPath(dir, path))));
  });
}
