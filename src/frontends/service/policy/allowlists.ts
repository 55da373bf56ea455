// Decides whether a repository or a callback URL is in a list. Git, a proxy and a web server may each read an odd
// address in their own way, so only plain ones are accepted, and what is used afterwards is the form that was compared.
import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { findGitFolders, readGitFile } from '../../../environment/repository.ts';
import { wildcard } from '../../../permissions/wildcard.ts';
import { orUndefined } from '../../../util/errors.ts';
import { tryListFolder } from '../../../util/files.ts';
import { isInside, realPath } from '../../../util/paths.ts';

/** An address on another machine. The parts are compared one by one, so that a `*` in one cannot reach into another. */
interface Address {
  /** `scp` stands for git's `user@host:path`. */
  scheme: string;
  user: string;
  host: string;
  /** Empty for the scheme's default. */
  port: string;
  path: string;
  query: string;
}

const DEFAULT_PORTS: Record<string, string> = { http: '80', https: '443', ssh: '22', git: '9418' };
const USER = String.raw`(?:(?<user>\w[\w.-]*)@)?`;
const HOST = String.raw`(?<host>\*|(?:\*\.)?[a-z\d][\w.-]*|\[[\da-f:.]+\])`;
const URL_FORM = new RegExp(
  String.raw`^(?<scheme>https?|ssh|git)://${USER}${HOST}(?::(?<port>\d{1,5}|\*))?(?<path>/[^?]*)?(?<query>\?.*)?$`,
  'i',
);
const SCP_FORM = new RegExp(String.raw`^${USER}${HOST}:(?<path>(?!//)[\w/~*][^?:]*)$`, 'i');
/** Printable ASCII, without a space, a backslash or a fragment. */
const PLAIN_TEXT = /^[!"$-[\]-~]+$/;

/**
 * The address to give git for a repository that is in the list, or else undefined. A local repository is given as its
 * real path. Relative paths, in the list too, start at `root`.
 */
export function matchRepo(repo: string, patterns: readonly string[], root: string): string | undefined {
  const path = parseLocalPath(repo);
  if (path !== undefined) return matchLocalRepo(realPath(root, path), patterns, root);
  const address = parseRepoAddress(repo);
  return address && isListed(address, patterns.map(parseRepoAddress)) ? formatAddress(address) : undefined;
}

/** The URL to send a callback to if it is in the list, or else undefined. */
export function matchCallback(url: string, patterns: readonly string[]): string | undefined {
  const address = parseCallbackAddress(url);
  return address && isListed(address, patterns.map(parseCallbackAddress)) ? formatAddress(address) : undefined;
}

export function isRepoPattern(pattern: string): boolean {
  return (parseLocalPath(pattern) ?? parseRepoAddress(pattern)) !== undefined;
}

export function isCallbackPattern(pattern: string): boolean {
  return parseCallbackAddress(pattern) !== undefined;
}

function parseRepoAddress(text: string): Address | undefined {
  const address = parseAddress(text);
  return address?.query === '' ? { ...address, path: address.path.replace(/(?<=.)\/$/, '') } : undefined;
}

function parseCallbackAddress(text: string): Address | undefined {
  const address = parseAddress(text);
  return address?.scheme.startsWith('http') ? address : undefined;
}

function parseAddress(text: string): Address | undefined {
  const parts = PLAIN_TEXT.test(text) ? (URL_FORM.exec(text) ?? SCP_FORM.exec(text))?.groups : undefined;
  if (!parts) return undefined;
  const { user = '', port = '', path = '/', query = '' } = parts;
  const [scheme, host] = [parts.scheme?.toLowerCase() ?? 'scp', parts.host!.toLowerCase()];
  // Only ssh needs a user. In other URLs it is a credential, or a way to disguise the host.
  if (user && scheme !== 'ssh' && scheme !== 'scp') return undefined;
  if (Number(port) > 65_535 || path.includes('//') || !path.split('/').every(isPlainSegment)) return undefined;
  return { scheme, user, host, port: port === DEFAULT_PORTS[scheme] ? '' : port, path, query };
}

/** False for a segment that some server could read as a step up or as several segments, however often it decodes. */
function isPlainSegment(segment: string): boolean {
  const decoded = orUndefined(() => decodeURIComponent(segment).normalize('NFKC'));
  return decoded !== undefined && !/^[.\s]+$|[/\\%;?#\p{Cc}]/u.test(decoded);
}

function isListed({ scheme, user, host, port, path, query }: Address, patterns: (Address | undefined)[]): boolean {
  if (`${host}${port}`.includes('*')) return false;
  return patterns.some(
    (pattern) =>
      pattern?.scheme === scheme &&
      pattern.user === user &&
      wildcard(pattern.host)(host) &&
      wildcard(pattern.port)(port) &&
      wildcard(pattern.path)(path) &&
      (pattern.query ? wildcard(pattern.query)(query) : query === '' || pattern.path.endsWith('*')),
  );
}

function formatAddress({ scheme, user, host, port, path, query }: Address): string {
  const login = `${user && `${user}@`}${host}`;
  return scheme === 'scp' ? `${login}:${path}` : `${scheme}://${login}${port && `:${port}`}${path}${query}`;
}

/** The path in a plain path or a file:// URL. As for git, a colon before the first slash makes a text no path. */
function parseLocalPath(text: string): string | undefined {
  const path = /^file:\/\/[^?#]*$/i.test(text) ? orUndefined(() => fileURLToPath(text)) : text;
  return path === undefined || /^-|^[^/]*:|[\\\p{Cc}]/u.test(path) ? undefined : path;
}

function matchLocalRepo(path: string, patterns: readonly string[], root: string): string | undefined {
  const matchers = patterns.flatMap((pattern) => {
    const local = parseLocalPath(pattern);
    return local === undefined ? [] : wildcard(realPath(root, local));
  });
  const isListedPath = (each: string): boolean => matchers.some((matches) => matches(each));
  const isInListed = (each: string): boolean =>
    isListedPath(each) || (dirname(each) !== each && isInListed(dirname(each)));
  if (!isListedPath(path)) return undefined;
  // Git also tries the path with `.git` added to its name.
  const isAllListed = [path, `${path}.git`]
    .filter((each) => existsSync(each))
    .flatMap(listGitPlaces)
    .every((place) => isInside(`${path}.git`, place) || isInListed(place));
  return isAllListed ? path : undefined;
}

/** The real folders that git may read for a local repository. Links and git's own files can lead anywhere. */
function listGitPlaces(path: string): string[] {
  const { own, common } = findGitFolders(path);
  const named = /^gitdir: (.+)/.exec(readGitFile(path, ''))?.[1];
  const gitFolders = [path, own, common, ...(named ? [realPath(dirname(path), named)] : [])].flatMap((folder) => [
    folder,
    realPath(folder, readGitFile(folder, 'commondir') || '.'),
  ]);
  const objects = gitFolders.flatMap((folder) => listObjectPlaces(realPath(folder, 'objects')));
  return [...gitFolders.map((folder) => realPath('/', folder)), ...objects];
}

/** An object folder, those that it borrows from, and where the links in each of them lead. */
function listObjectPlaces(objects: string): string[] {
  const folders = new Set([objects]);
  for (const folder of folders) {
    for (const line of readGitFile(folder, 'info/alternates').match(/^[^#\n].*/gm) ?? []) {
      // Git decodes a quoted line, which could then name any place.
      folders.add(line.startsWith('"') ? '/' : realPath(folder, line));
    }
  }
  const links = [...folders]
    .flatMap((folder) => [folder, join(folder, 'pack')])
    .flatMap((folder) => tryListFolder(folder))
    .filter((entry) => entry.isSymbolicLink());
  return [...folders, ...links.map(({ parentPath, name }) => realPath(parentPath, name))];
}
