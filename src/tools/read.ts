import { closeSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import type { Secrets } from '../core/secrets.ts';
import { accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { type FileView, hashContent } from '../session/file-view.ts';
import { MIB } from '../util/bytes.ts';
import { detectMedia } from '../util/media.ts';
import { shownPath } from '../util/paths.ts';
import { inRealFolder, openRealFile } from '../util/real-files.ts';
import { maskExcerpt } from './diff.ts';
import { bomLength, isNotebook, MAX_CHANGED_FILE_BYTES, statFileOrFolder } from './files.ts';
import { countBreaks, head, MAX_BYTES, MAX_LINES, numberLines, splitLines, withNote } from './output.ts';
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

interface Page extends LineRange {
  /** The number of lines in the whole, if they were counted. */
  total: number | undefined;
}

export const read: Tool = defineTool({
  name: 'read',
  description:
    'Read a text file (up to 2000 lines or 50 KB at a time), a notebook, an image or a PDF, or list a folder. The number and tab before each line are not in the file.',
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
  const withView = (output: string, shown: FileView['range']): ToolResult =>
    hash ? { output, views: [{ path: shownPath(context.dir, path), hash, range: shown }] } : { output };
  if (hash && isNotebook(path)) {
    const text = (await import('./notebook.ts')).renderNotebook(readFileSync(fd).subarray(bom));
    if (text !== undefined) return withView(formatLines(splitLines(context.secrets.mask(text)), range), [0, 0]);
  }
  // A file that is too large to hash is not counted either, so lines that are read from its end keep negative numbers.
  const total = hash ? countLines(readWindows(fd, bom, size)) : undefined;
  const page = { ...range, offset: total === undefined ? range.offset : countFromStart(range.offset, total), total };
  const start = Math.max(bom, range.offset === 1 ? 0 : await findLineStart(fd, size, range.offset, context.signal));
  const text = decode(readWindow(fd, start));
  const kept = fitNumberedLines(text, page);
  const end = start + Buffer.byteLength(kept);
  const before = start > bom ? readWindow(fd, Math.max(0, start - window.length), start).toString() : '';
  const after = kept === text ? '' : readWindow(fd, end).toString();
  const numbered = numberLines(maskLines(context.secrets, before, kept, after), page.offset);
  const isWhole = start === bom && kept === text;
  return withView(withPageNote(numbered, kept, kept !== text, page), isWhole ? undefined : [start - bom, end - bom]);
}

function countFromStart(offset: number, total: number): number {
  return offset > 0 ? offset : Math.max(1, total + 1 + offset);
}

function countLines(chunks: Iterable<Buffer>): number {
  let [breaks, isOpen] = [0, false];
  for (const chunk of chunks) {
    breaks += countBreaks(chunk.toString('latin1'));
    isOpen = chunk.at(-1) !== NEWLINE;
  }
  return breaks + Number(isOpen);
}

/** The start of the text that is within the limits once its lines are numbered. */
function fitNumberedLines(text: string, { offset, limit }: LineRange): string {
  let [bytes, end] = [0, 0];
  for (const [at, line] of splitLines(head(text, limit)).entries()) {
    bytes += `${offset + at}\t`.length + Buffer.byteLength(line);
    if (bytes > MAX_BYTES && at > 0) break;
    end += line.length;
  }
  return text.slice(0, end);
}

/** A key of several lines is masked in each of them, so that the lines after it keep their numbers. */
function maskLines(secrets: Secrets, before: string, text: string, after: string): string[] {
  const masked = maskExcerpt(secrets, before, text, after);
  if (countBreaks(masked) === countBreaks(text)) return splitLines(masked);
  let start = 0;
  return splitLines(text).map((line) => {
    const content = line.replace(/\n$/, '');
    const [left, right] = [before + text.slice(0, start), text.slice(start + content.length) + after];
    start += line.length;
    return maskExcerpt(secrets, left, content, right) + line.slice(content.length);
  });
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
  return formatLines(lines, range);
}

/** One page of lines that are no file's own, and so have no numbers. */
function formatLines(lines: string[], range: LineRange): string {
  const page = { ...range, offset: countFromStart(range.offset, lines.length), total: lines.length };
  const text = lines.slice(page.offset - 1).join('');
  const kept = head(text, page.limit);
  return withPageNote(kept, kept, kept !== text, page);
}

/** Says which part of the whole `kept` is, and how to get the rest. `shown` is that part as the model sees it. */
function withPageNote(shown: string, kept: string, hasMore: boolean, { offset, total }: Page): string {
  if (kept === '')
    return offset > 1 ? `[It has ${total ? `only ${total}` : `fewer than ${offset}`} lines.]` : '[It is empty.]';
  if (offset === 1 && !hasMore) return shown;
  const next = offset + splitLines(kept).length;
  const place =
    total === undefined ? 'The file is too large to count its lines.' : `Lines ${offset}-${next - 1} of ${total}.`;
  if (!hasMore) return withNote(shown, place);
  if (kept.endsWith('\n')) return withNote(shown, `${place} There is more: use offset ${next}.`);
  const later = next === 0 || next > (total ?? Infinity) ? '' : ` For later lines, use offset ${next}.`;
  return withNote(shown, `This line is cut at ${MAX_BYTES} bytes; the shell can show the rest. ${place}${later}`);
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
