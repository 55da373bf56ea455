// Converts between ACP's content blocks and the parts of a message.
import { fileURLToPath } from 'node:url';
import type { ContentBlock } from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { fileToPart, taggedPart } from '../../project/attach.ts';
import type { MessagePart } from '../../project/types.ts';
import { Failure } from '../../protocol/failure.ts';
import { textParts } from '../../runner/request.ts';
import { errorMessage } from '../../util/errors.ts';
import { detectMedia } from '../../util/media.ts';
import { textBlock } from './client.ts';

/** The blocks that we offer to take. The SDK has checked their shapes. */
type Block =
  | { type: 'text'; text: string }
  | { type: 'image'; data: string }
  | { type: 'resource_link'; uri: string }
  | { type: 'resource'; resource: { uri: string; mimeType?: string | null } & ({ text: string } | { blob: string }) };

export function parseContentBlocks(blocks: ContentBlock[]): MessagePart[] {
  return blocks.flatMap((block) => {
    try {
      return parseBlock(block as Block);
    } catch (error) {
      throw new Failure('invalid_input', `The prompt's ${block.type} block cannot be used: ${errorMessage(error)}.`);
    }
  });
}

function parseBlock(block: Block): MessagePart[] {
  switch (block.type) {
    case 'text':
      return textParts(block.text);
    case 'image':
      return [decodeFile('image', Buffer.from(block.data, 'base64'), true)];
    // The model opens it with its own tools, and so under the permission rules.
    case 'resource_link':
      return textParts(`@${uriToPath(block.uri)}`);
    case 'resource': {
      const { resource } = block;
      const path = uriToPath(resource.uri);
      if ('text' in resource) return [taggedPart('file', path, resource.text.toWellFormed())];
      return [decodeResource(path, Buffer.from(resource.blob, 'base64'), resource.mimeType)];
    }
    default:
      throw new Error('send text, images and resources only');
  }
}

/** An editor embeds whatever file was mentioned. The model is told of one that it cannot read, and may open it with a tool. */
function decodeResource(path: string, bytes: Buffer, mimeType?: string | null): MessagePart {
  try {
    return decodeFile(path, bytes);
  } catch (error) {
    const kind = `${mimeType ?? 'binary'}, ${bytes.length} bytes`;
    return taggedPart('file', path, `The content (${kind}) is not shown: ${errorMessage(error)}.`);
  }
}

/** A file that a provider refuses would stay in the history, and fail every later prompt too. */
function decodeFile(name: string, bytes: Buffer, isImage = false): MessagePart {
  const media = detectMedia(bytes);
  if (isImage && !media) throw new Error('it is not a PNG, JPEG, GIF or WebP image');
  if (media && bytes.length > media.limit) throw new Error(`it is over ${media.limit / 1e6} MB; send a smaller one`);
  return fileToPart(name, bytes);
}

function uriToPath(uri: string): string {
  const url = URL.parse(uri);
  return url?.protocol === 'file:' && !url.host ? fileURLToPath(url) + url.hash : uri;
}

/** A stored part of a user's message, for a replay. */
export function toContentBlock(part: MessagePart): ContentBlock {
  if (part.type === 'text') return textBlock(part.text);
  const { data } = part.data as { data: string };
  const { mediaType: mimeType, filename = 'attachment' } = part;
  if (mimeType.startsWith('image/')) return { type: 'image', mimeType, data };
  return { type: 'resource', resource: { uri: `attachment:${encodeURIComponent(filename)}`, mimeType, blob: data } };
}
