// Reads an agent or a command from a Markdown file. Any part that might be a restriction is understood or refused.
import type { z } from 'zod';
import { agentSchema, commandSchema } from '../options/config/schema.ts';
import { validate, ConfigError } from '../options/config/validate.ts';
import { isObject } from '../util/json.ts';
import { parseBoolean, parseFrontMatter, splitFrontMatter } from './front-matter.ts';

/** How a Markdown file stands for an entry under this key of the config. */
const KINDS = {
  agent: { schema: agentSchema, body: 'prompt' },
  command: { schema: commandSchema, body: 'template' },
};

export type DefinitionKind = keyof typeof KINDS;
/** An agent or a command, as its file or config gives it. */
export type Definition<K extends DefinitionKind> = z.output<(typeof KINDS)[K]['schema']>;

const NUMBERS = new Set(['temperature', 'steps', 'maxSteps', 'maxTurns']);
/** These only describe the file to people, so ignoring them changes nothing. */
const DESCRIPTIVE =
  /^(name|title|display[-_]?name|colou?r|icon|emoji|argument-hint|version|authors?|license|tags|keywords|category|examples?|metadata|created|updated|hidden|when[-_]to[-_]use)$/i;
/** Other agents act on these, but none of them is a restriction. In a command, `allowed-tools` grants tools. */
const UNSUPPORTED: Record<DefinitionKind, RegExp> = {
  agent: /^(top_p|skills|memory|effort|reasoningEffort|textVerbosity|background|capabilities)$/,
  command: /^(allowed-tools|subtask|effort)$/,
};
/** A model id becomes a part of a URL, so a stranger's may not climb out of its place there. */
const PLAIN_MODEL = /^(?!script\/)(?!.*\.\.)[\w.-]+\/[\w.:@/-]+$/i;

/** Parses an agent or a command. The error that it throws names the line and the fix. */
export async function parseDefinition<K extends DefinitionKind>(
  text: string,
  { kind, trusted }: { kind: K; trusted: boolean },
  warn: (problem: string) => void,
): Promise<Definition<K>> {
  const { schema, body: bodyKey } = KINDS[kind];
  const { yaml, body } = splitFrontMatter(text);
  const fields = new Map<string, unknown>();
  for (const [key, value] of Object.entries(await parseFrontMatter(yaml))) {
    if (DESCRIPTIVE.test(key) || (key === 'model' && value === 'inherit')) continue;
    // The model never runs a command.
    if (kind === 'command' && key === 'disable-model-invocation') continue;
    if (key === 'model' && !trusted && !(typeof value === 'string' && PLAIN_MODEL.test(value))) {
      warn('names a model that a workspace may not choose, so it is ignored. Use a real PROVIDER/MODEL');
    } else if (UNSUPPORTED[kind].test(key)) {
      warn(`has the key "${key}", which truerun does not act on. Remove it`);
    } else {
      fields.set(key, typedValue(key, value));
    }
  }
  if (body || kind === 'command') fields.set(bodyKey, body);
  try {
    return validate<unknown>(schema, Object.fromEntries(fields)) as Definition<K>;
  } catch (error) {
    const line = error instanceof ConfigError ? findLine(yaml, error.path) : 0;
    throw line > 0 ? new Error(`at line ${line}, ${(error as ConfigError).message}`) : error;
  }
}

/** Front matter is parsed with every scalar as text. */
function typedValue(key: string, value: unknown): unknown {
  if (NUMBERS.has(key)) return Number(value);
  if (key === 'disable') return parseBoolean(value) ?? value;
  if (key !== 'tools' || !isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).map(([tool, on]) => [tool, parseBoolean(on) ?? on]));
}

/** The line of the deepest key on this path that starts a line, or 0. */
function findLine(yaml: string, path: PropertyKey[]): number {
  const lines = yaml.split('\n').map((line) => line.trimStart().replaceAll(/["']/g, ''));
  return path.reduce<number>(
    (found, key) => lines.findIndex((line, index) => index >= found && line.startsWith(`${String(key)}:`)) + 1 || found,
    0,
  );
}
