// A model's Markdown as elements. The parser's tokens are never turned into HTML, so text cannot become markup.
import MarkdownIt, { type Token } from 'markdown-it';
import { type ComponentChild, h, type VNode } from 'preact';
import { useMemo } from 'preact/hooks';

const parser = new MarkdownIt({ html: false, breaks: true });
/** Any other link is left as the text that the model wrote. */
parser.validateLink = (url): boolean => /^(https?:\/\/|mailto:)/i.test(url);

/** The parser does not limit how deep emphasis nests, and rendering is recursive. */
const MAX_DEPTH = 40;

function Link({ href, children }: { href: string; children: ComponentChild }): VNode {
  return (
    <a href={href} title={href} target="_blank" rel="noopener noreferrer">
      {children}
    </a>
  );
}

function renderContainer(token: Token, children: ComponentChild[]): ComponentChild {
  if (token.hidden) return children;
  switch (token.type) {
    case 'link_open':
      return <Link href={String(token.attrGet('href'))}>{children}</Link>;
    case 'heading_open':
      // A model's headings stay out of the page's outline, where one could pass for the verdict.
      return <p class={`heading ${token.tag}`}>{children}</p>;
    case 'ordered_list_open':
      return <ol start={Number(token.attrGet('start') ?? 1)}>{children}</ol>;
    case 'th_open':
    case 'td_open':
      return h(token.tag, { class: String(token.attrGet('style') ?? '').replace('text-align:', 'align-') }, children);
    default:
      return h(token.tag, null, children);
  }
}

function renderLeaf(token: Token): ComponentChild {
  switch (token.type) {
    case 'inline':
      return renderTokens(token.children ?? []);
    case 'code_inline':
      return <code>{token.content}</code>;
    case 'fence':
    case 'code_block':
      return <pre>{token.content}</pre>;
    case 'image':
      // Loading it would tell its host who reads the page.
      return <Link href={String(token.attrGet('src'))}>[image: {token.content}]</Link>;
    case 'softbreak':
    case 'hardbreak':
    case 'hr':
      return h(token.tag, null);
    default:
      return token.content;
  }
}

/** The tokens are a flat list, in which an element is an opening and a closing token. */
function renderTokens(tokens: Token[]): ComponentChild[] {
  const open: { token: Token; siblings: ComponentChild[] }[] = [];
  let children: ComponentChild[] = [];
  let depth = 0;
  for (const token of tokens) {
    if (token.nesting === 0) children.push(renderLeaf(token));
    else if (token.nesting === 1 && ++depth <= MAX_DEPTH) {
      open.push({ token, siblings: children });
      children = [];
    } else if (token.nesting === -1 && depth-- <= MAX_DEPTH) {
      const { token: opening, siblings } = open.pop()!;
      siblings.push(renderContainer(opening, children));
      children = siblings;
    }
  }
  return children;
}

export function Markdown({ text }: { text: string }): VNode {
  return useMemo(() => <div class="markdown">{renderTokens(parser.parse(text, {}))}</div>, [text]);
}
