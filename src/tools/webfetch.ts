import { isUtf8 } from 'node:buffer';
import { z } from 'zod';
import { request, type HttpResponse } from '../net/http.ts';
import type { Access } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { withTimeout } from '../util/abort.ts';
import { MIB, readAll } from '../util/bytes.ts';
import { createQueue } from '../util/concurrency.ts';
import { errorCode, errorMessage } from '../util/errors.ts';
import { detectMedia } from '../util/media.ts';
import { version } from '../util/version.ts';
import { NOT_UTF8_NOTE, withOutputLimit } from './output.ts';
import { defineTool, type Tool, type ToolContext, type ToolResult } from './tool.ts';

const MAX_BYTES = 5 * MIB;
const MAX_REDIRECTS = 10;
const DEFAULT_SECONDS = 30;
const MAX_SECONDS = 120;
const MAX_DOWNLOADS = 64;

const queue = createQueue(1, MAX_DOWNLOADS);

type Format = 'markdown' | 'text' | 'html';

export const webfetch: Tool = defineTool({
  name: 'webfetch',
  description: 'Fetch an http(s) URL. HTML comes back as Markdown by default.',
  input: z.object({
    url: z.string(),
    format: z.enum(['markdown', 'text', 'html']).optional(),
    timeout: z.number().positive().optional().describe('Seconds'),
  }),
  permission: 'webfetch',
  kind: 'fetch',
  subject: 'url',
  sideEffects: false,
  parallel: true,
  access: ({ url }) => accessToUrl(parseWebAddress(url)),
  run: withOutputLimit(({ url, format = 'markdown', timeout = DEFAULT_SECONDS }, context) => {
    const seconds = Math.min(timeout, MAX_SECONDS);
    const late = new Failure(
      'tool_timeout',
      `${url} did not arrive in ${seconds} s. The longest timeout is ${MAX_SECONDS}.`,
    );
    return fetchPage(
      parseWebAddress(url),
      format,
      (work) => withTimeout(seconds * 1000, late, context.signal, work),
      context,
    );
  }),
});

const accessToUrl = (url: URL): Access[] => [{ permission: 'webfetch', patterns: [url.href] }];

/** Rules see the URL as it will be sent. With a user name in it, `https://a.example@b.example` would pass for a. */
function parseWebAddress(text: string, base?: URL): URL {
  const url = URL.parse(text, base?.href);
  if (url && /^https?:$/.test(url.protocol) && !url.username && !url.password) return Object.assign(url, { hash: '' });
  const problem = `${JSON.stringify(text)} is not a whole http:// or https:// URL without a user name.`;
  throw base
    ? new Failure('tool_error', `${base.href} redirects, but ${problem}`)
    : new Failure('tool_invalid_input', problem);
}

type Timed = <T>(work: (signal: AbortSignal) => Promise<T>) => Promise<T>;

/** Each request is timed by itself, so that a person's time over a permission question does not count. */
async function fetchPage(url: URL, format: Format, timed: Timed, context: ToolContext): Promise<ToolResult> {
  for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
    const reply = await queue(context.signal, () => timed((signal) => download(url, format, signal)));
    if (typeof reply !== 'string') return convertPage(reply, format);
    url = parseWebAddress(reply, url);
    await context.authorize(accessToUrl(url));
  }
  throw new Failure('tool_error', `Gave up at ${url.href} after ${MAX_REDIRECTS} redirects.`);
}

type Page = HttpResponse & { bytes: Buffer };

/** The page, or where it redirects to. */
async function download(url: URL, format: Format, signal: AbortSignal): Promise<Page | string> {
  const accept = format === 'html' ? 'text/html, */*;q=0.8' : 'text/markdown, text/html;q=0.9, */*;q=0.8';
  const headers = { accept, 'user-agent': `truerun/${version}` };
  try {
    const reply = await request(url, { headers, signal, redirect: 'manual' });
    if (reply.status >= 300 && reply.status < 400 && reply.headers.location) {
      reply.body.destroy();
      return reply.headers.location;
    }
    return { ...reply, bytes: await readAll(reply.body, MAX_BYTES, 'look for a smaller page') };
  } catch (error) {
    throw new Failure('tool_error', `Could not fetch ${url.href}: ${errorMessage(error) || errorCode(error)}.`);
  }
}

async function convertPage({ url, status, headers, bytes }: Page, format: Format): Promise<ToolResult> {
  const contentType = headers['content-type'] ?? '';
  const metadata = { url: url.href, status, contentType };
  const media = status < 300 ? detectMedia(bytes) : undefined;
  if (media && bytes.length <= media.limit) {
    const { mediaType } = media;
    return { output: `Attached: ${mediaType}.`, media: [{ mediaType, data: bytes.toString('base64') }], metadata };
  }
  const isHTML = /^[^;]*html/i.test(contentType);
  const decoder = chooseDecoder(isHTML ? `${contentType} ${bytes.toString('latin1', 0, 1024)}` : contentType);
  let text = decoder.decode(bytes);
  const binary = media !== undefined || text.includes('\0');
  if (binary) text = `Its ${bytes.length} bytes are neither text nor an image that is small enough to show.`;
  else if (isHTML && format !== 'html') text = (await import('./html.ts')).convertHtml(text, url, format);
  // The note goes first, where a cut does not remove it.
  if (text.includes('\ufffd') && decoder.encoding === 'utf-8' && !isUtf8(bytes)) text = `[${NOT_UTF8_NOTE}]\n${text}`;
  if (binary || status >= 300) {
    throw new Failure('tool_error', `${url.href} answered with HTTP ${status}.\n${text}`, String(status));
  }
  return { output: text || '(an empty page)', metadata };
}

/** By the first charset that is declared. One that nobody knows is taken for UTF-8. */
function chooseDecoder(declarations: string): InstanceType<typeof TextDecoder> {
  try {
    return new TextDecoder(/charset=["']?([\w-]+)/i.exec(declarations)?.[1]);
  } catch {
    return new TextDecoder();
  }
}
