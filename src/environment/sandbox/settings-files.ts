// Copies of the user's and the repository's settings files, with the credentials taken out.
import { dirname, resolve } from 'node:path';
import { MIB } from '../../util/bytes.ts';
import { orUndefined } from '../../util/errors.ts';
import { readText } from '../../util/files.ts';

/** `userGit` is git's config outside a repository, which keeps its includes. */
export type SettingsFormat = 'git' | 'userGit' | 'lines' | 'xml';

const CREDENTIAL_NAME = /auth|token|secret|pass(w|ph|$)|credential|cookie|header|key|cert|user(name)?$|proxy/i;
/** The sections that git needs to read a repository and to commit. The others say how to reach a server, or are unknown. */
const GIT_SECTIONS =
  /^(core|extensions|user|author|committer|safe|init|remote|branch|submodule|filter|diff|merge|index|feature|status)$/i;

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

export function removeCredentials(text: string, format: SettingsFormat): string {
  const kept =
    format === 'xml' ? filterXml(text) : format === 'lines' ? filterLines(text) : filterGitConfig(text, format);
  // The user name of an SSH address is kept, unless a password comes with it.
  return kept.replace(
    /(?<=https?:\/\/)[^\s/"'<]*@|(?<=:\/\/)[^\s/:"'<]*:[^\s/"'<]*@|(?<=:\/\/[^\s"'<?]*)\?[^\s"'<]*/gi,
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
  // A setting may follow its section's header on the same line, and may go on over several lines.
  const lines = text.replaceAll('\\\n', '').replace(/^[ \t]*(\[(?:[^\]"\n]|"(?:[^"\\\n]|\\.)*")*\])/gm, '$1\n');
  const sections = lines.split(/^(?=\[)/m).filter((section) => isKept(/^\[(\w+)/.exec(section)?.[1]));
  return sections
    .map((section) => {
      const [header, ...settings] = section.split('\n').filter((line) => line.trim() !== '');
      const kept = filterLines(settings.filter((line) => !/^\s*(sshCommand|fsmonitor)\b/i.test(line)).join('\n'));
      return `${header}\n${kept}\n`;
    })
    .join('');
}

/** For Maven's settings, whose mirrors must stay: it knows a cached artifact by the repository that it came from. */
function filterXml(text: string): string {
  return text
    .replace(/<!--.*?-->|<(servers|proxies)\b[^>/]*>.*?<\/\1\s*>/gs, '')
    .replace(/<([\w.-]+)>(?:[^<]*|\s*<!\[CDATA\[.*?\]\]>\s*)<\/\1>/gs, (element, name: string) =>
      CREDENTIAL_NAME.test(name) ? '' : element,
    );
}
