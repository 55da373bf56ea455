import { closeSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { type FileView, hashContent } from '../session/file-view.ts';
import { MIB } from '../util/bytes.ts';
import { detectMedia } from '../util/media.ts';
import { shownPath } from '../util/paths.ts';
import { inRealFolder, openRealFile } from '../util/real-files.ts';
import { maskExcerpt } from './diff.ts';
import { bomLength, MAX_CHANGED_FILE_BYTES, statFileOrFolder } from './files.ts';
import { head, MAX_BYTES, MAX_LINES, withNote } from './output.ts';
import { findSkillHolding } from './skill.ts';
import { defineTool, type Tool, type ToolContext, type ToolResult } from './tool.ts';

const CHUNK_BYTES = MIB;
const NEWLINE = 10;
/** Two characters longer than the limit, so that a cut shows. Calls share it, so it is never held across an await. */
const window = Buffer.allocUnsafe(MAX_BYTES + 8);

interface LineRange {
  offset: number;
  limit: number;
}

export const read: Tool = defineTool({
  name: 'read',
  description: 'Read a text file (up to 2000 lines or 50 KB at a time), an image or a PDF, or list a folder.',
  input: z.object({
    filePath: z.string().describe('Absolute, or relative to the workspace'),
    offset: z.number().optional().describe('First line, from 1; negative counts from the end'),
    limit: z.number().optional().describe('Number of lines'),
  }),
  permission: 'read',
  kind: 'read',
  subject: 'filePath',
  sideEffects: false,
  parallel: true,
  access: ({ filePath }, dir) => accessTo('read', dir, filePath),
  async run({ filePath, offset = 1, limit = 0 }, context) {
    const path = context.resolvePath(filePath);
    const stats = statFileOrFolder(path);
    const range = {
      offset: Math.trunc(offset) || 1,
      limit: limit >= 1 ? Math.min(Math.trunc(limit), MAX_LINES) : MAX_LINES,
    };
    const result = stats.isDirectory()
      ? { output: listFolder(path, range, context) }
      : await readFile(path, stats.size, range, context);
    const skill = findSkillHolding(context.project.skills, path);
    if (skill) context.emit({ type: 'skill_resource_loaded', skillName: skill.name, filePath: path });
    return { ...result, metadata: { path } };
  },
});

async function readFile(path: string, size: number, range: LineRange, context: ToolContext): Promise<ToolResult> {
  const fd = openRealFile(path);
  try {
    return await readContents(fd, path, size, range, context);
  } finally {
    closeSync(fd);
  }
}

async function readContents(
  fd: number,
  path: string,
  size: number,
  range: LineRange,
  context: ToolContext,
): Promise<ToolResult> {
  const bytes = readWindow(fd, 0);
  const media = detectMedia(bytes);
  if (media) {
    const { mediaType, limit } = media;
    if (size > limit) throw new Failure('tool_error', `This ${mediaType} is over ${limit} bytes. Read a smaller copy.`);
    return { output: `[${mediaType}, ${size} bytes]`, media: [{ mediaType, data: readFileSync(fd, 'base64') }] };
  }
  if (bytes.includes(0)) throw new Failure('tool_error', `This file of ${size} bytes is binary, or not in UTF-8.`);
  const bom = bomLength(bytes);
  // The hash comes first, so that a change during this call counts as a change since the read.
  const hash = size > MAX_CHANGED_FILE_BYTES ? undefined : hashContent(readWindows(fd, bom, size));
  const start = Math.max(bom, range.offset === 1 ? 0 : await findLineStart(fd, size, range.offset, context.signal));
  const text = decode(readWindow(fd, start));
  const kept = head(text, range.limit);
  const end = start + Buffer.byteLength(kept);
  const before = start > bom ? readWindow(fd, Math.max(0, start - window.length), start).toString() : '';
  const after = kept === text ? '' : readWindow(fd, end).toString();
  const output = formatPage(text, range, maskExcerpt(context.secrets, before, kept, after));
  if (hash === undefined) return { output };
  const shown: FileView['range'] = start === bom && kept === text ? undefined : [start - bom, end - bom];
  return { output, view: { path: shownPath(context.dir, path), hash, range: shown } };
}

function readWindow(fd: number, start: number, end = Infinity): Buffer {
  return window.subarray(0, readSync(fd, window, 0, Math.min(window.length, end - start), start));
}

function* readWindows(fd: number, start: number, end: number): Generator<Buffer> {
  for (let at = start; at < end; at += window.length) yield readWindow(fd, at);
}

function decode(bytes: Buffer): string {
  try {
    // A full window may end in the middle of a character.
    const stream = bytes.length === window.length;
    return new TextDecoder('utf-8', { fatal: true, ignoreBOM: true }).decode(bytes, { stream });
  } catch {
    throw new Failure(
      'tool_error',
      'This file is not UTF-8 text. Convert a copy with the shell (iconv), and read that.',
    );
  }
}

function listFolder(folder: string, range: LineRange, context: ToolContext): string {
  const lines = inRealFolder(folder, (pinned) => readdirSync(pinned, { withFileTypes: true }))
    .filter(({ name }) => context.mayShow(join(folder, name), folder))
    .map((entry) => `${entry.name}${entry.isDirectory() ? '/' : ''}\n`)
    .toSorted();
  return formatPage(lines.slice(range.offset > 0 ? range.offset - 1 : range.offset).join(''), range);
}

/** The start of `text`, with a note on how to get the rest. `masked` is shown in place of that start. */
function formatPage(text: string, { offset, limit }: LineRange, masked?: string): string {
  if (text === '') return offset > 1 ? `[It has fewer than ${offset} lines.]` : '[It is empty.]';
  const kept = head(text, limit);
  const shown = masked ?? kept;
  if (kept.length === text.length) return shown;
  if (kept.endsWith('\n')) return withNote(shown, `There is more: use offset ${offset + kept.split('\n').length - 1}.`);
  const next = offset === -1 ? '' : ` For later lines, use offset ${offset + 1}.`;
  return withNote(shown, `This line is cut at ${MAX_BYTES} bytes; the shell can show the rest.${next}`);
}

/** The byte at which a line starts, counting from 1, or back from -1. Past the last line it is the file's size. */
async function findLineStart(fd: number, size: number, line: number, signal: AbortSignal): Promise<number> {
  const chunk = Buffer.allocUnsafe(Math.min(CHUNK_BYTES, size));
  const forwards = line > 0;
  // A line break at the very end starts no line.
  const searched = size - 1;
  let breaks = forwards ? line - 1 : -line;
  for (let done = 0; done < searched; done += CHUNK_BYTES) {
    const length = Math.min(CHUNK_BYTES, searched - done);
    const position = forwards ? done : searched - done - length;
    const bytes = chunk.subarray(0, readSync(fd, chunk, 0, length, position));
    if (!forwards) bytes.reverse();
    for (let at = bytes.indexOf(NEWLINE); at >= 0; at = bytes.indexOf(NEWLINE, at + 1)) {
      if (--breaks === 0) return position + (forwards ? at + 1 : bytes.length - at);
    }
    await new Promise(setImmediate);
    signal.throwIfAborted();
  }
  return forwards ? size : 0;
}
