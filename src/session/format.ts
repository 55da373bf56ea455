// A session's file is JSON lines: a header, then one line for each entry.
import { Failure } from '../protocol/failure.ts';
import { tryParseJSON } from '../util/json.ts';
import type { Header, SessionEntry, Transcript } from './session.ts';

const VERSION = 1;
const NEWLINE = 10;
const decoder = new TextDecoder();

export function headerLine(header: Header): string {
  return `${JSON.stringify({ type: 'session', version: VERSION, ...header })}\n`;
}

/** `size` counts the bytes that hold whole lines. What follows them is a line that a crash tore. */
export function parseTranscript(bytes: Buffer, path: string): Transcript & { size: number } {
  let header: Header | undefined;
  const entries: SessionEntry[] = [];
  let size = 0;
  for (let line = 1; size < bytes.length; line++) {
    const end = bytes.indexOf(NEWLINE, size) + 1;
    const text = decoder.decode(bytes.subarray(size, end || bytes.length));
    const value = tryParseJSON(text);
    if (!end && value === undefined) break;
    size = end || bytes.length;
    if (text.trim() === '') continue;
    if (!header) header = parseHeader(value, path, line);
    else if (isEntry(value)) entries.push(value);
    else throw damaged(path, line);
  }
  if (!header) throw damaged(path, 1);
  return { header, entries, size };
}

function parseHeader(value: unknown, path: string, line: number): Header {
  const { type, version, id, dir, parentID } = asFields(value);
  if (type === 'session' && typeof version === 'number' && version > VERSION) {
    const problem = `${path} is in session format ${version}, and this truerun reads format ${VERSION}.`;
    throw new Failure('invalid_input', `${problem} Upgrade truerun, or start a new session.`);
  }
  if (type === 'session' && version === VERSION && isText(id) && isText(dir) && isOptionalText(parentID)) {
    return { id, dir, parentID };
  }
  throw damaged(path, line);
}

function damaged(path: string, line: number): Failure {
  const fix = line === 1 ? 'Restore the file' : 'Mend or remove that line';
  return new Failure('invalid_input', `${path} is damaged at line ${line}. ${fix}, or start a new session.`);
}

type Fields = Record<string, unknown>;
type Shapes = Map<unknown, (fields: Fields) => boolean>;

const asFields = (value: unknown): Fields => (value ?? {}) as Fields;
const isText = (value: unknown): value is string => typeof value === 'string';
const isOptionalText = (value: unknown): value is string | undefined => value === undefined || isText(value);

// Checked by hand, since a schema library would take longer over a large session than all the rest of opening it.
const entryShapes: Shapes = new Map([
  [
    'message',
    ({ id, message, model, files = [] }) =>
      isText(id) && isMessage(asFields(message)) && isOptionalText(model) && areViews(files),
  ],
  ['summary', ({ id, text, keepFrom }) => isText(id) && isText(text) && (keepFrom === null || isText(keepFrom))],
  [
    'settings',
    ({ title, model, agent, project }) =>
      [title, model, agent].every(isOptionalText) && (project === undefined || isProject(asFields(project))),
  ],
]);

const partShapes: Shapes = new Map([
  ['text', ({ text }) => isText(text)],
  ['reasoning', ({ text }) => isText(text)],
  ['file', ({ mediaType, data }) => isText(mediaType) && isText(asFields(data).type)],
  ['tool-call', ({ toolCallId, toolName }) => isText(toolCallId) && isText(toolName)],
  ['tool-result', ({ toolCallId, output }) => isText(toolCallId) && isOutput(asFields(output))],
]);

function isEntry(value: unknown): value is SessionEntry {
  const entry = asFields(value);
  return entryShapes.get(entry.type)?.(entry) ?? false;
}

function isMessage({ role, content }: Fields): boolean {
  return (role === 'user' || role === 'assistant' || role === 'tool') && areParts(content);
}

function areViews(value: unknown): boolean {
  const isView = ({ path, hash, range = [] }: Fields): boolean => isText(path) && isText(hash) && Array.isArray(range);
  return Array.isArray(value) && value.map(asFields).every(isView);
}

function isProject({ dir, repository }: Fields): boolean {
  const { gitDir, instance, remote, commit } = asFields(repository);
  return isText(dir) && (repository === null || (isText(gitDir) && [instance, remote, commit].every(isOptionalText)));
}

function isOutput({ type, value }: Fields): boolean {
  return type === 'content' ? areParts(value) : isText(type);
}

/** Parts of other types are a provider's own, and go back to it unread. */
function areParts(value: unknown): boolean {
  return (
    Array.isArray(value) && value.map(asFields).every((part) => partShapes.get(part.type)?.(part) ?? isText(part.type))
  );
}
