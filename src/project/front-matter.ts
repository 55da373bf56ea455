import type * as Yaml from 'yaml';
import { errorMessage } from '../util/errors.ts';
import { splitFences } from './fences.ts';

const MAX_FRONT_MATTER_CHARACTERS = 16 * 1024;

/** Other agents take `description: Use when: ...` as text, though YAML does not, and people's files rely on it. */
const PROSE_LINE = /^(description|argument-hint): +(?![ "'|>])(.+)$(?!\n+[ \t]+\S)/gm;

/** A line that sets a restriction, or selects an agent that may have one. */
const RESTRICTION =
  /^[ \t]*["']?(?:(?:permissions?|permissionMode|tools|disallowedTools|disable-model-invocation)["']? *[:=]|(?:agent|disable|steps|maxSteps|maxTurns)["']? *[:=] *\S+ *$)/m;
/** How a block of settings begins: with a rule, a fence or a key. */
const SETTINGS_START = /^(?:[-+`~–—]{3}|[a-z][\w-]*:)/;

/** These lines end a description: one that may be a setting wherever it stands, and another key outside an example. */
const SETTING =
  /^\s*["']?([\w-]*tools|permission\w*|disable[\w-]*|hooks|isolation|(max.?)?(steps|turns))["']? *[:=]|^(name|model|mode|agent|color): *\S+ *$|^(disallowed)?tools\b/i;
const OTHER_KEY = /^(?!(user|assistant|commentary|context|examples?):)[a-z][\w-]*:( |$)/;

/** Splits Markdown from the YAML between `---` lines at its top. It throws if settings stand anywhere else. */
export function splitFrontMatter(
  text: string,
  { checksBody = true }: { checksBody?: boolean } = {},
): { yaml: string; body: string } {
  const check = checksBody ? checkBody : (_text: string, rest: string): string => rest.trim();
  const opening = /^\s*---[ \t]*\n/.exec(text);
  if (!opening) return { yaml: '', body: check(text, text, true) };
  const rest = text.slice(opening[0].length);
  const closing = /^---[ \t]*$/m.exec(rest);
  // Blank lines stand in for the opening, so that the parser counts lines as an editor does.
  const blank = opening[0].replace(/[^\n]/g, '');
  if (!closing) throw new Error(`its front matter from line ${blank.length} never ends; close it with a line of ---`);
  const body = check(text, rest.slice(closing.index + closing[0].length), false);
  return { yaml: blank + rest.slice(0, closing.index), body };
}

/** Settings outside the front matter would be taken for prose, and restrict nothing. */
function checkBody(text: string, rest: string, lacksFrontMatter: boolean): string {
  const body = rest.trim();
  const firstParagraph = SETTINGS_START.test(body) ? body.split('\n\n', 1) : [];
  const prose = lacksFrontMatter ? splitFences(body).flatMap((piece) => (piece.fenced ? [] : piece.text)) : [];
  for (const piece of [...firstParagraph, ...prose]) {
    const found = RESTRICTION.exec(piece);
    if (!found) continue;
    const line = text.slice(0, text.lastIndexOf(piece) + found.index).split('\n').length;
    const fix = 'move it between two lines of --- at the very top, or reword it if it is prose';
    throw new Error(`at line ${line}, "${found[0].trim()}" is outside the front matter; ${fix}`);
  }
  return body;
}

/** YAML's words for true and false. Anything else gives undefined. */
export function parseBoolean(value: unknown): boolean | undefined {
  if (typeof value !== 'string') return undefined;
  if (/^(true|yes|on)$/i.test(value)) return true;
  return /^(false|no|off)$/i.test(value) ? false : undefined;
}

/** Every scalar stays text, so that version 1.10 does not become 1.1. Fields with no value are left out. */
export async function parseFrontMatter(yaml: string): Promise<Record<string, unknown>> {
  if (!yaml.trim()) return {};
  if (yaml.length > MAX_FRONT_MATTER_CHARACTERS) {
    throw new Error(`its front matter is over ${MAX_FRONT_MATTER_CHARACTERS} characters; move text into the body`);
  }
  const { parseDocument } = await import('yaml');
  let fields: unknown;
  try {
    fields = parseLooseYaml(yaml, parseDocument) ?? {};
  } catch (error) {
    const fix = 'indent with spaces, and quote a value that holds : or starts with *';
    const problem = errorMessage(error).split(':\n')[0];
    throw new Error(`its front matter is not valid YAML: ${problem}; ${fix}`, { cause: error });
  }
  if (typeof fields !== 'object' || Array.isArray(fields)) throw new Error('its front matter must be KEY: VALUE lines');
  return Object.fromEntries(Object.entries(fields!).filter(([, value]) => value !== '' && value !== null));
}

/** Reads YAML with the slips that other agents accept. */
function parseLooseYaml(yaml: string, parseDocument: typeof Yaml.parseDocument): unknown {
  // Text copied from a web page may have no-break spaces, which YAML takes for letters.
  const plain = yaml.replaceAll('\u00a0', ' ').replace(/^([\w-]*tools: +)\* *$/gim, '$1"*"');
  const parse = (text: string): ReturnType<typeof parseDocument> =>
    parseDocument(
      text.replace(PROSE_LINE, (_line, key: string, prose: string) => `${key}: ${JSON.stringify(prose.trim())}`),
      { schema: 'failsafe', logLevel: 'error' },
    );
  const asWritten = parse(plain);
  const document = asWritten.errors.length > 0 ? parse(quoteDescription(plain)) : asWritten;
  const [error] = document.errors;
  if (error) throw error;
  return document.toJS();
}

/** Quotes a description that runs on over lines that are not indented, as those with `<example>` blocks do. */
function quoteDescription(yaml: string): string {
  const lines = yaml.split('\n');
  const start = lines.findIndex((line) => line.startsWith('description:'));
  if (start < 0) return yaml;
  let end = start + 1;
  for (; end < lines.length; end++) {
    const before = lines.slice(start, end).join('\n');
    const isInExample = before.lastIndexOf('<example') > before.lastIndexOf('</example');
    if (SETTING.test(lines[end]!) || (!isInExample && OTHER_KEY.test(lines[end]!))) break;
  }
  const text = lines
    .slice(start, end)
    .join('\n')
    .replace(/^description: *([|>][+-]?\s)?/, '')
    .trim();
  const unquoted = /^".*"$/s.test(text) ? text.slice(1, -1).replaceAll('\\"', '"') : text;
  // Blank lines stand in for the rest, so that an error further down has the right line.
  const quoted = `description: ${JSON.stringify(unquoted)}${'\n'.repeat(end - start - 1)}`;
  return lines.toSpliced(start, end - start, quoted).join('\n');
}
