import { basename } from 'node:path';
import type { z } from 'zod';
import { check } from '../config/check.ts';
import { agentSchema, commandSchema } from '../config/schema.ts';
import { parseFrontMatter, splitFrontMatter } from './front-matter.ts';
import { checkName } from './names.ts';
import type { Reader } from './reader.ts';

/** How a Markdown file stands for an entry under this key of the config. */
const KINDS = {
  agent: { schema: agentSchema, body: 'prompt' },
  command: { schema: commandSchema, body: 'template' },
};

export type Kind = keyof typeof KINDS;
export type Definition<K extends Kind> = z.output<(typeof KINDS)[K]['schema']>;

const NUMBERS = new Set(['temperature', 'steps']);
/** Other agents show these to people, so passing over them changes nothing. */
const FOR_DISPLAY = new Set(['name', 'color', 'argument-hint']);
/** A model id becomes a part of a URL, so a stranger's may not climb out of its place there. */
const PLAIN_MODEL = /^(?!script\/)(?!.*\.\.)[\w.-]+\/[\w.:@/-]+$/i;

/** Reads one agent or command, and hands it to `use`, which may throw to refuse it. */
export function readDefinition<K extends Kind>(
  reader: Reader,
  { kind, file, trusted }: { kind: K; file: string; trusted: boolean },
  use: (name: string, definition: Definition<K>) => void,
): Promise<void> {
  const name = basename(file, '.md');
  return reader.read(file, `${kind} ${name}`, async (text) => {
    const { schema, body: bodyKey } = KINDS[kind];
    const { yaml, body } = splitFrontMatter(text);
    const fields: Record<string, unknown> = {};
    for (const [key, value] of Object.entries(await parseFrontMatter(yaml))) {
      if (key === 'model' && !trusted && !(typeof value === 'string' && PLAIN_MODEL.test(value))) {
        reader.warn(file, 'names a model that a workspace may not choose, so it is ignored. Use a real PROVIDER/MODEL');
      } else if (Object.hasOwn(schema.shape, key)) {
        fields[key] = NUMBERS.has(key) ? Number(value) : value;
      } else if (!FOR_DISPLAY.has(key)) {
        reader.warn(
          file,
          `has the unknown key "${key}", which is ignored. Use: ${Object.keys(schema.shape).join(', ')}`,
        );
      }
    }
    if (body || kind === 'command') fields[bodyKey] = body;
    use(checkName(name), check<unknown>(schema, fields) as Definition<K>);
  });
}
