// Joins the ignore rules and the attributes of many folders into one file each. Git then goes by these copies, so an
// agent cannot hide a change by editing the originals.
import { dirname } from 'node:path';
import type { Bytes } from '../environment/private-git.ts';

/** A `.gitignore` or a `.gitattributes`, by its path from the root. */
export interface RuleFile {
  path: Bytes;
  content: Bytes;
}

/** The attributes that change what git stores of a file. */
const CONVERSIONS = ['text', 'eol', 'crlf', 'ident', 'working-tree-encoding'];

/** Joins the ignore files of several folders into one, with each pattern anchored at its own folder. */
export function joinIgnoreRules(files: RuleFile[]): Bytes {
  return joinFiles(files, (line, folder) => {
    const negation = line.startsWith('!') ? '!' : '';
    return negation + anchor(line.slice(negation.length), folder);
  });
}

/** `overrides` outranks the files, as a repository's `info/attributes` does. */
export function joinAttributes(files: RuleFile[], overrides: Bytes): Bytes {
  const joined = joinFiles(files, (line, folder) => {
    const [, quoted, plain = '', rest] = /^\s*(?:"((?:[^"\\]|\\.)*)"|(\S+))(.*)/s.exec(line) ?? [];
    // Git takes macros from the root alone, and refuses negative patterns.
    if (/^(\[attr\]|!|#|$)/.test(quoted ?? plain)) return '';
    return quoted === undefined ? anchor(plain, folder) + rest : `"${anchor(quoted, folder)}"${rest}`;
  });
  // With no `diff` attribute, only its content makes a file binary.
  return [`* ${CONVERSIONS.map((name) => `!${name}`).join(' ')}`, joined, overrides, '* !diff', ''].join('\n');
}

/** A deeper file comes later, since the last rule that matches wins. */
function joinFiles(files: RuleFile[], moveToRoot: (line: Bytes, folder: Bytes) => Bytes): Bytes {
  return files
    .toSorted((a, b) => a.path.length - b.path.length)
    .flatMap(({ path, content }) =>
      content
        .replace(/^\xef\xbb\xbf/, '')
        .split(/\r?\n/)
        .filter((line) => !/^(#|!? *$)/.test(line))
        .map((line) => (path.includes('/') ? moveToRoot(line, dirname(path)) : line)),
    )
    .join('\n');
}

/** The pattern that means from the root what this one means in its folder. */
function anchor(pattern: Bytes, folder: Bytes): Bytes {
  const literal = folder.replace(/[*?[]/g, '[$&]').replace(/[ \t\r\n"\\]/g, '?');
  return /\/(?! *$)/.test(pattern) ? `/${literal}/${pattern.replace(/^\//, '')}` : `/${literal}/**/${pattern}`;
}
