// A file of `.claude/rules`. With `paths` in its front matter, it is only for the files that match.
import { expandBraces, withContents } from '../permissions/patterns.ts';
import { glob } from '../permissions/wildcard.ts';
import { isInside, shownPath } from '../util/paths.ts';
import { parseFrontMatter, splitFrontMatter } from './front-matter.ts';

/** People leave the quotes off a glob, though YAML gives its first character another meaning. */
const BARE_GLOB = /^([ \t]*(?:- +|\w+: +))([*{].*)$/gm;

/** `covers` takes a real path, and is undefined for a rule that always applies. */
export async function parseRuleFile(
  text: string,
  folder: string,
): Promise<{ body: string; covers?: (path: string) => boolean }> {
  const { yaml, body } = splitFrontMatter(text, { checksBody: false });
  const quoted = yaml.replace(BARE_GLOB, (_line, start: string, value: string) => start + JSON.stringify(value.trim()));
  const { paths = [] } = await parseFrontMatter(quoted.replace(/^(paths: +)(["'].*["'] *, *["'].*)$/m, '$1[$2]'));
  const list = [paths].flat();
  if (!list.every((entry) => typeof entry === 'string')) throw new Error('its paths must be a list of globs');
  const patterns = list.flatMap(expandBraces).flatMap((entry) => entry.split(',').map((pattern) => pattern.trim()));
  const forms = patterns.filter(Boolean).flatMap((pattern) => {
    const anchored = pattern.replace(/^\.?\//, '');
    return withContents(pattern.includes('/') ? anchored : `**/${pattern}`).map(glob);
  });
  if (forms.length === 0) return { body };
  return {
    body,
    covers: (path) => isInside(folder, path) && forms.some((matches) => matches(shownPath(folder, path))),
  };
}
