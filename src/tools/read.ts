import { closeSync, openSync, readdirSync, readFileSync, readSync } from 'node:fs';
import { join } from 'node:path';
import { z } from 'zod';
import { Failure } from '../contract/failure.ts';
import { accessTo } from '../permissions/access.ts';
import { statOf, versionOf } from './files.ts';
import { startOfLine } from './lines.ts';
import { mediaOf } from './media.ts';
import { realPath } from '../permissions/paths.ts';
import { defineTool, type Tool, type ToolContext, type ToolResult } from './tool.ts';
import { head, MAX_BYTES, MAX_LINES, withNote } from './truncate.ts';

/** Longer than the limit by a BOM and a character, so that a cut shows. Shared: it is never held across an await. */
const window = Buffer.allocUnsafe(MAX_BYTES + 8);

interface Range {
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
  sideEffects: false,
  parallel: true,
  access: ({ filePath }, dir) => accessTo('read', dir, filePath),
  async run({ filePath, offset = 1, limit = 0 }, context) {
    const path = realPath(context.dir, filePath);
    const stats = statOf(path);
    const range = { offset: Math.trunc(offset) || 1, limit: limit >= 1 ? Math.min(limit, MAX_LINES) : MAX_LINES };
    if (stats.isDirectory()) return { output: list(path, range, context), metadata: { path } };
    const fd = openSync(path, 'r');
    try {
      context.workbench.versions.set(path, versionOf(stats));
      return { ...(await contents(fd, stats.size, range, context.signal)), metadata: { path } };
    } finally {
      closeSync(fd);
    }
  },
});

async function contents(fd: number, size: number, range: Range, signal: AbortSignal): Promise<ToolResult> {
  const bytesAt = (position: number): Buffer => window.subarray(0, readSync(fd, window, 0, window.length, position));
  let bytes = bytesAt(0);
  const media = mediaOf(bytes);
  if (media) {
    const { mediaType, limit } = media;
    if (size > limit) throw new Failure('tool_error', `This ${mediaType} is over ${limit} bytes. Read a smaller copy.`);
    return { output: `[${mediaType}, ${size} bytes]`, media: [{ mediaType, data: readFileSync(fd, 'base64') }] };
  }
  if (bytes.includes(0)) throw new Failure('tool_error', `This file of ${size} bytes is binary, or not in UTF-8.`);
  if (range.offset !== 1) bytes = bytesAt(await startOfLine(fd, size, range.offset, signal));
  return { output: page(new TextDecoder().decode(bytes), range) };
}

function list(folder: string, range: Range, context: ToolContext): string {
  const lines = readdirSync(folder, { withFileTypes: true })
    .filter(({ name }) => context.mayShow(join(folder, name), folder))
    .map((entry) => `${entry.name}${entry.isDirectory() ? '/' : ''}\n`)
    .toSorted();
  return page(lines.slice(range.offset > 0 ? range.offset - 1 : range.offset).join(''), range);
}

function page(text: string, { offset, limit }: Range): string {
  if (text === '') return offset > 1 ? `[It has fewer than ${offset} lines.]` : '[It is empty.]';
  const kept = head(text, Math.trunc(limit));
  if (kept.length === text.length) return text;
  if (kept.endsWith('\n')) return withNote(kept, `There is more: use offset ${offset + kept.split('\n').length - 1}.`);
  const next = offset === -1 ? '' : ` For later lines, use offset ${offset + 1}.`;
  return withNote(kept, `This line is cut at ${MAX_BYTES} bytes; the shell can show the rest.${next}`);
}
