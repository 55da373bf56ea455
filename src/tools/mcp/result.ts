import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import { Failure } from '../../protocol/failure.ts';
import { tryParseJSON } from '../../util/json.ts';
import { detectMedia } from '../../util/media.ts';
import type { ToolResult } from '../tool.ts';

/** Providers limit the images in a request, and these stay in every later one. */
const MAX_ATTACHMENTS = 10;

/** Throws when the server marks the result as an error. */
export function resultOf({ content, structuredContent, isError }: CallToolResult): ToolResult {
  const media: NonNullable<ToolResult['media']> = [];
  const attach = (what: string, data: string, mediaType = 'unknown type'): string => {
    const bytes = Buffer.from(data, 'base64');
    const kind = detectMedia(bytes);
    const shown = kind && bytes.length <= kind.limit && media.length < MAX_ATTACHMENTS && !isError;
    if (shown) media.push({ mediaType: kind.mediaType, data: bytes.toString('base64') });
    return `[${what}, ${mediaType}, ${bytes.length} bytes: ${shown ? 'attached' : 'cannot be shown'}]`;
  };
  const textOf = (block: ContentBlock): string => {
    if (block.type === 'text') return block.text;
    if (block.type === 'resource_link') return `[link to ${block.uri}: ${block.description ?? block.name}]`;
    if (block.type !== 'resource') return attach(block.type, block.data, block.mimeType);
    const { resource } = block;
    return 'text' in resource
      ? `[${resource.uri}]\n${resource.text}`
      : attach(resource.uri, resource.blob, resource.mimeType);
  };
  const texts = content.map(textOf);
  // A server should repeat its structured content as text, and not all do.
  if (structuredContent !== undefined && !texts.some((text) => spells(text, structuredContent))) {
    texts.push(JSON.stringify(structuredContent));
  }
  const output = texts.join('\n');
  if (isError) throw new Failure('tool_error', output || 'The tool failed, and did not say why.');
  return { output: output || '(no output)', ...(media.length > 0 && { media }) };
}

function spells(text: string, value: unknown): boolean {
  // Python servers wrap a plain string as `{result}`.
  return isDeepStrictEqual({ result: text }, value) || isDeepStrictEqual(tryParseJSON(text), value);
}
