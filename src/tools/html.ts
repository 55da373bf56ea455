import { runInNewContext } from 'node:vm';
import Turndown from 'turndown';
import { Failure } from '../protocol/failure.ts';
import { withNote } from './output.ts';

/** Conversion slows faster than a page grows, and this many elements fill a tool's output several times over. */
const MAX_ELEMENTS = 20_000;
const MAX_CONVERSION_MS = 3000;

type Element = { getAttribute(name: string): string | null };

/** Converts a page to Markdown or to plain text. */
export function convertHtml(html: string, base: URL, format: 'markdown' | 'text'): string {
  const converter = new Turndown({ headingStyle: 'atx', codeBlockStyle: 'fenced', bulletListMarker: '-' })
    .remove((node) => /^(script|style|noscript|template|svg)$/i.test(node.nodeName))
    .addRule('cell', { filter: ['th', 'td'], replacement: (content) => `| ${content.trim().replaceAll('\n', ' ')} ` })
    .addRule('row', { filter: 'tr', replacement: (content) => `\n${content}|\n` })
    .addRule('link', { filter: 'a', replacement: (content, node) => formatLink(content.trim(), node, 'href', base) })
    .addRule('image', {
      filter: 'img',
      replacement: (_, node) => formatLink(node.getAttribute('alt'), node, 'src', base, '!'),
    });
  // Backslashes would only mislead a model, which reads the text and never renders it.
  converter.escape = (text) => text;
  if (format === 'text') {
    converter.addRule('inline', {
      filter: ['a', 'b', 'strong', 'i', 'em', 'code', 'img'],
      replacement: (text) => text,
    });
    converter.addRule('block', {
      filter: ['h1', 'h2', 'h3', 'h4', 'h5', 'h6', 'pre'],
      replacement: (text) => `\n\n${text}\n\n`,
    });
  }
  const tags = html.matchAll(/<[a-z]/gi);
  for (let count = 0; count < MAX_ELEMENTS; count++) tags.next();
  const end = tags.next().value?.index;
  try {
    // Only for its timeout, which can stop synchronous code: a page must not hold up every run in this process.
    const convert = (): string => converter.turndown(html.slice(0, end));
    const text = runInNewContext('convert()', { convert }, { timeout: MAX_CONVERSION_MS }) as string;
    return end === undefined ? text : withNote(text, `Cut after ${MAX_ELEMENTS} HTML elements.`);
  } catch {
    throw new Failure('tool_error', `${base.href} is nested too deeply to convert. Fetch it with format "html".`);
  }
}

/** A Markdown link with an absolute URL, so that the model can fetch it. */
function formatLink(label: string | null, node: Element, attribute: string, base: URL, mark = ''): string {
  const target = URL.parse(node.getAttribute(attribute) ?? 'about:', base.href);
  return label && target && /^(https?|mailto):$/.test(target.protocol)
    ? `${mark}[${label}](${target.href})`
    : (label ?? '');
}
