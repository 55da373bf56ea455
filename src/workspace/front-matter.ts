const MAX_FRONT_MATTER_CHARACTERS = 16 * 1024;

/** Other agents take `description: Use when: ...` as text, though YAML does not, and people's files rely on it. */
const PROSE_LINE = /^(description|argument-hint): +(?![ "'|>])(.+)$(?!\n+[ \t]+\S)/gm;

/** Parts Markdown from the YAML between `---` lines at its top. */
export function splitFrontMatter(text: string): { yaml: string; body: string } {
  const opening = /^\s*---[ \t]*\n/.exec(text);
  if (!opening) return { yaml: '', body: text.trim() };
  const rest = text.slice(opening[0].length);
  const closing = /^---[ \t]*$/m.exec(rest);
  if (!closing) throw new Error('its front matter never ends; close it with a line of ---');
  // Blank lines stand in for the opening, so that the parser counts lines as an editor does.
  const yaml = opening[0].replace(/[^\n]/g, '') + rest.slice(0, closing.index);
  return { yaml, body: rest.slice(closing.index + closing[0].length).trim() };
}

/** Every scalar stays text, so that version 1.10 does not become 1.1. Fields with no value are left out. */
export async function parseFrontMatter(yaml: string): Promise<Record<string, unknown>> {
  if (!yaml.trim()) return {};
  if (yaml.length > MAX_FRONT_MATTER_CHARACTERS) {
    throw new Error(`its front matter is over ${MAX_FRONT_MATTER_CHARACTERS} characters; move text into the body`);
  }
  const { parseDocument } = await import('yaml');
  // Text copied from a web page may have no-break spaces, which YAML takes for letters.
  const quoted = yaml
    .replaceAll('\u00a0', ' ')
    .replace(PROSE_LINE, (_line, key: string, prose: string) => `${key}: ${JSON.stringify(prose.trim())}`);
  const document = parseDocument(quoted, { schema: 'failsafe', logLevel: 'error' });
  const [error] = document.errors;
  if (error) throw new Error(`its front matter is not valid YAML: ${error.message.split(':\n')[0]}`);
  const fields: unknown = document.toJS() ?? {};
  if (typeof fields !== 'object' || Array.isArray(fields)) throw new Error('its front matter must be KEY: VALUE lines');
  return Object.fromEntries(Object.entries(fields!).filter(([, value]) => value !== '' && value !== null));
}
