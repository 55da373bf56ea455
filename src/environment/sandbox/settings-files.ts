// Copies of the user's and the repository's settings files, with the credentials taken out.
import { dirname, resolve } from 'node:path';
import { MIB } from '../../util/bytes.ts';
import { orUndefined } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';

/** `userGit` is git's config outside a repository, which keeps its includes. */
export type SettingsFormat = 'git' | 'userGit' | 'lines' | 'xml';

const CREDENTIAL_NAME = /auth|token|secret|pass(w|ph|$)|credential|cookie|header|key|cert|user(name)?$|proxy/i;
/** An XML element with such a name. One that is never closed takes the rest of the file with it. */
const CREDENTIAL_ELEMENT = new RegExp(
  String.raw`<(?=[\w.-]*?(?:${CREDENTIAL_NAME.source.replaceAll('$', '>')}))(?<name>[\w.-]+)>.*?(?:</\k<name>\s*>|$)`,
  'gis',
);
/** The sections that git needs to read a repository and to commit. The others say how to reach a server, or are unknown. */
const GIT_SECTIONS =
  /^(core|extensions|user|author|committer|safe|init|remote|branch|submodule|filter|diff|merge|index|feature|status)$/i;

/** A comment, a section's header or a setting. Several may share a line, and a setting may go on over several. */
const GIT_STATEMENT =
  /[#;][^\n]*|\[(?:[^\]"\n]|"(?:[^"\\\n]|\\.)*")*\]|(?=\S)(?:"(?:[^"\\\n]|\\\r?[^])*"?|[^"\\\n#;]|\\\r?[^])+/g;

/** Undefined if the file cannot be read. */
export function readWithoutCredentials(path: string, format: SettingsFormat): string | undefined {
  const text = orUndefined(() => readText(path, MIB));
  return text === undefined ? undefined : removeCredentials(text, format);
}

/** The files that one of the user's git configs names in these settings, by absolute path. */
export function listNamedFiles(config: string, names: string[], home: string): string[] {
  const setting = new RegExp(`^\\s*(?:${names.join('|')})\\s*=\\s*"?([^"\\n#;]+)`, 'gim');
  const values = [...(readWithoutCredentials(config, 'userGit') ?? '').matchAll(setting)];
  return values.map(([, value]) =>
    resolve(
      dirname(config),
      value!.trim().replace(/^~(?=\/)/, () => home),
    ),
  );
}

/** The text of a settings file without the settings that may hold a credential. */
export function removeCredentials(text: string, format: SettingsFormat): string {
  const kept =
    format === 'xml' ? filterXml(text) : format === 'lines' ? filterLines(text) : filterGitConfig(text, format);
  // The user name of an SSH address is kept, unless a password comes with it.
  return kept.replace(
    /(?<=https?:\/\/)[^\s/"'<]*@|(?<=:\/\/)[^\s/:"'<]*:[^\s/"'<]*@|\?(?<=:\/\/[^\s"'<?]*\?)[^\s"'<]*/gi,
    '',
  );
}

/** For INI, TOML and `NAME=value` files. Comments go too, since people keep old tokens in them. */
function filterLines(text: string): string {
  const isKept = (line: string): boolean => {
    // An inline table has several names on one line. What follows a `?` is cut from a URL later.
    const names = line.replace(/\?\S*/g, '').match(/(?<![\w.-])[\w.-]+(?=["']?\s*=)/g) ?? [];
    return !/^\s*[#;]/.test(line) && names.every((name) => name === 'GOPROXY' || !CREDENTIAL_NAME.test(name));
  };
  return text.split('\n').filter(isKept).join('\n');
}

function filterGitConfig(text: string, format: SettingsFormat): string {
  const isKept = (name = ''): boolean =>
    GIT_SECTIONS.test(name) || (format === 'userGit' && /^include(If)?$/i.test(name));
  const lines: string[] = [];
  let isInKeptSection = false;
  for (const [statement] of text.matchAll(GIT_STATEMENT)) {
    // A backslash joins two lines, unless it is escaped itself.
    const line = statement.replace(/\\\r?\n|(\\.)/gs, '$1').trim();
    const isHeader = line.startsWith('[');
    if (isHeader) isInKeptSection = isKept(/^\[(\w+)/.exec(line)?.[1]);
    const isDropped = !isHeader && (/^(sshCommand|fsmonitor)\b/i.test(line) || filterLines(line) === '');
    if (isInKeptSection && !isDropped) lines.push(isHeader ? `${line}\n` : `\t${line}\n`);
  }
  return lines.join('');
}

/** For Maven's settings, whose mirrors must stay: it knows a cached artifact by the repository that it came from. */
function filterXml(text: string): string {
  return text
    .replace(/<!--.*?(?:-->|$)|<(servers|proxies)\b[^<>/]*>.*?(?:<\/\1\s*>|$)/gs, '')
    .replace(CREDENTIAL_ELEMENT, '');
}
