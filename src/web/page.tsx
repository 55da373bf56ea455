// Wraps a page in its content security policy. This runs in Node, and is loaded only where a page is made.
import { createHash } from 'node:crypto';
import type { ComponentChildren } from 'preact';
import { renderToString } from 'preact-render-to-string';
import baseStyles from './base.css?bundle';

export interface PageParts {
  title: string;
  /** What the page shows until its script runs, or with scripts off. It may have no `style` attribute. */
  body: ComponentChildren;
  /** Stylesheets that follow `base.css`. */
  styles?: string[];
  /** The only script that may run. It starts once the page has been read. */
  script?: string;
  /** Values for the script, which gets each by its name from `readPageData`. */
  data?: Iterable<[name: string, value: unknown]>;
  /** Lets the script send requests to the page's own origin. Nothing else can ever be loaded. */
  connect?: boolean;
}

export interface Page {
  /** The HTML in pieces, since a large page can be longer than a string. It can be read once. */
  pieces: Iterable<string>;
  /** The page holds its own policy. This is the same for a response header, where it can forbid framing too. */
  policy: string;
}

const hashSource = (text: string): string => `'sha256-${createHash('sha256').update(text).digest('base64')}'`;

/** Both sequences would change where the script element ends. In code they occur only in strings and patterns. */
const escapeScript = (code: string): string => code.replace(/<\/(?=script)/gi, '<\\/').replaceAll('<!--', '<!\\x2d-');

/** One page that holds all it needs. Its policy allows its own style and script, and no way to turn text into markup. */
export function renderPage({ title, body, styles = [], script, data = [], connect }: PageParts): Page {
  const style = [baseStyles, ...styles].join('\n');
  const code = script && escapeScript(script);
  const policy = [
    "default-src 'none'",
    `style-src ${hashSource(style)}`,
    ...(code ? [`script-src ${hashSource(code)}`] : []),
    ...(connect ? ["connect-src 'self'"] : []),
    "img-src data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'",
  ].join('; ');

  function* pieces(): Iterable<string> {
    yield `<!doctype html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="${policy}">
<meta name="generator" content="truerun"><meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1"><link rel="icon" href="data:,">
${renderToString(<title>{title}</title>)}
<style>${style}</style></head>
<body><div id="root">${renderToString(<>{body}</>)}</div>\n`;
    for (const [name, value] of data) {
      const json = JSON.stringify(value).replaceAll('<', '\\u003c');
      yield `<script type="application/json" id="data-${name}">${json}</script>\n`;
    }
    yield `${code ? `<script type="module">${code}</script>` : ''}</body></html>\n`;
  }

  return { pieces: pieces(), policy: `${policy}; frame-ancestors 'none'` };
}
