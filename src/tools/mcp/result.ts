// Turns what a server's tool returned into what the model reads.
import { Failure } from '../../protocol/failure.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';
import { detectMedia } from '../../util/media.ts';
import type { ToolResult } from '../tool.ts';

/** Providers limit the images in a request, and these stay in every later one. */
const MAX_ATTACHMENTS = 10;
/** A shorter string costs no more than a reference to it, and is too short to be a file. */
const MIN_REFERENCE_LENGTH = 40;
/** An empty list or object counts as a word, since it says that nothing was found. */
const WORDS = /[\p{L}\p{N}]+|\[\]|\{\}/gu;

/** A result as it was sent. Many servers bend the specification, and what they say is of use all the same. */
export type ServerResult = Record<string, unknown>;

/** It throws when the server marks the result as an error. */
export function convertResult({ content, structuredContent, isError, _meta, ...rest }: ServerResult): ToolResult {
  const hasFailed = isError === true || isError === 'true';
  const attachments = new Attachments(hasFailed ? 0 : MAX_ATTACHMENTS);
  const blocks = [content].flat().filter((block) => block !== undefined && block !== null);
  const texts = blocks.map((block) => describeBlock(block, attachments));
  const unknownFields = content === undefined && Object.keys(rest).length > 0 ? rest : undefined;
  const structured = structuredContent ?? unknownFields;
  if (structured !== undefined && !repeatsContent(structured, blocks, texts)) {
    texts.push(describeStructured(structured, blocks, attachments));
  }
  const output = texts.join('\n');
  if (hasFailed) throw new Failure('tool_error', output || 'The tool failed, and did not say why.');
  const { media } = attachments;
  return { output: output || '(no output)', ...(media.length > 0 && { media }) };
}

/** The images and PDFs of one result. */
class Attachments {
  readonly media: NonNullable<ToolResult['media']> = [];
  readonly #max: number;

  constructor(max: number) {
    this.#max = max;
  }

  /** Attaches the file if a model can be shown it, and returns the text that stands in its place. */
  add(what: string, base64: string, claimedType: unknown): string {
    const bytes = Buffer.from(base64, 'base64');
    const kind = detectMedia(bytes);
    const isShown = kind && bytes.length <= kind.limit && this.media.length < this.#max;
    if (isShown) this.media.push({ mediaType: kind.mediaType, data: bytes.toString('base64') });
    const type = toText(claimedType ?? 'unknown type');
    return `[${what}, ${type}, ${bytes.length} bytes: ${isShown ? 'attached' : 'cannot be shown'}]`;
  }
}

const toText = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value));

function describeBlock(block: unknown, attachments: Attachments): string {
  if (!isObject(block)) return toText(block);
  const { type = 'text', text, data, mimeType, resource, uri } = block;
  if (type === 'text' && text !== undefined) return toText(text ?? '');
  if ((type === 'image' || type === 'audio') && typeof data === 'string') return attachments.add(type, data, mimeType);
  if (type === 'resource_link' && typeof uri === 'string') {
    const label = block.description ?? block.name;
    return `[link to ${uri}${label ? `: ${toText(label)}` : ''}]`;
  }
  if (isObject(resource)) {
    const name = toText(resource.uri ?? 'resource');
    if (typeof resource.text === 'string') return `[${name}]\n${resource.text}`;
    if (typeof resource.blob === 'string') return attachments.add(name, resource.blob, resource.mimeType);
  }
  return describeStructured(block, [], attachments);
}

/** Whether the content already has every value of the structured content. Servers repeat it in many shapes. */
function repeatsContent(structured: unknown, blocks: unknown[], texts: string[]): boolean {
  if (blocks.length === 0) return false;
  const unmatched = new Map<string, number>();
  // Text that is JSON is compared by its values, since escapes and numbers can be spelt in several ways.
  const said = blocks.map((block, index) => [block, tryParseJSON(texts[index]!)]);
  for (const word of listWords(said)) unmatched.set(word, (unmatched.get(word) ?? 0) + 1);
  for (const word of listWords(structured)) {
    const count = unmatched.get(word);
    if (!count) return false;
    unmatched.set(word, count - 1);
  }
  return true;
}

/** The value as JSON, without the strings that the blocks have already given and without any image's base64. */
function describeStructured(value: unknown, blocks: unknown[], attachments: Attachments): string {
  const given = new Set(listValues(blocks));
  return JSON.stringify(value, (_name, item: unknown) => {
    if (typeof item !== 'string' || item.length < MIN_REFERENCE_LENGTH) return item;
    const base64 = item.replace(/^data:[\w/+.-]+;base64,/, '');
    if (given.has(item) || given.has(base64)) return '[as above]';
    const kind = detectMedia(Buffer.from(base64.slice(0, MIN_REFERENCE_LENGTH), 'base64'));
    return kind ? attachments.add('file', base64, kind.mediaType) : item;
  });
}

/** Every string, number and other simple value inside a JSON value, as text. */
function* listValues(value: unknown): Generator<string> {
  if (value === undefined) return;
  const children = typeof value === 'object' && value !== null ? Object.values(value) : [];
  if (children.length === 0) yield toText(value);
  for (const child of children) yield* listValues(child);
}

function* listWords(value: unknown): Generator<string> {
  for (const text of listValues(value)) for (const [word] of text.matchAll(WORDS)) yield word;
}
