// Reads an agent or a command from a Markdown file. Any part that might be a restriction is understood or refused.
import type { z } from 'zod';
import { agentSchema, commandSchema } from '../options/config/schema.ts';
import { MAY_RESTRICT } from '../options/config/unused.ts';
import { validate, ConfigError } from '../options/config/validate.ts';
import { parseGrant } from '../permissions/claude-rules.ts';
import { parseToolLimits, splitToolList } from '../permissions/tool-limits.ts';
import { isObject } from '../util/json.ts';
import { parseBoolean, parseFrontMatter, splitFrontMatter } from './front-matter.ts';
import { isModelAlias, resolveModelAlias } from './model-alias.ts';
import { countArgumentsFromOne } from './template.ts';
import type { Command, ProjectOptions } from './types.ts';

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
/** Other agents act on these, but none of them is a restriction. */
const UNSUPPORTED: Record<DefinitionKind, RegExp> = {
  agent: /^(top_p|skills|memory|effort|reasoningEffort|textVerbosity|background|capabilities)$/,
  command: /^(subtask|effort|context)$/,
};
/** A model id becomes a part of a URL, so a stranger's may not climb out of its place there. */
const PLAIN_MODEL = /^(?!script\/)(?!.*\.\.)[\w.-]+\/[\w.:@/-]+$/i;

/** Other spellings of our keys in an agent for Claude Code. Its writer meant a restriction, whether or not that obeys it. */
const OTHER_SPELLINGS: [RegExp, string][] = [
  [/^(allowed.?)?tools$/i, 'tools'],
  [/^disallowed.?tools$/i, 'disallowedTools'],
  [/^max.?turns$/i, 'maxTurns'],
  [/^permission.?mode$/i, 'permissionMode'],
];
const CLAUDE_AGENTS: Record<string, string> = { Explore: 'explore', Plan: 'plan', 'general-purpose': 'general' };

export interface FileContext<K extends DefinitionKind> {
  kind: K;
  trusted: boolean;
  /** It was written for Claude Code, which ignores keys that it does not know. */
  isClaudes: boolean;
  options: ProjectOptions;
  noteUnused: (what: string) => void;
}

export interface ParsedDefinition<K extends DefinitionKind> {
  given: Definition<K>;
  /** The name in its front matter. */
  name: unknown;
  /** What only a command's file can say. */
  extras: Pick<Command, 'hint' | 'grants' | 'limits'>;
}

/**
 * Parses an agent or a command. The error that it throws names the line and the fix. It gives undefined for other
 * Markdown among Claude Code's agents, such as a README.
 */
export async function parseDefinition<K extends DefinitionKind>(
  text: string,
  context: FileContext<K>,
): Promise<ParsedDefinition<K> | undefined> {
  const { kind, isClaudes, noteUnused } = context;
  const { schema, body: bodyKey } = KINDS[kind];
  const { yaml, body } = splitFrontMatter(text, { checksBody: !isClaudes || kind === 'agent' });
  if (isClaudes && kind === 'agent' && !yaml) return undefined;
  const written = await parseFrontMatter(yaml);
  const fields = new Map<string, unknown>();
  const extras: ParsedDefinition<K>['extras'] = {};
  try {
    for (const [spelt, value] of Object.entries(written)) {
      const key = (isClaudes && kind === 'agent' && OTHER_SPELLINGS.find(([sign]) => sign.test(spelt))?.[1]) || spelt;
      if (fields.has(key)) throw new ConfigError([spelt], `is another name for ${key}. Keep one of the two`);
      if ((kind === 'command' && readCommandKey(key, value, extras, context)) || DESCRIPTIVE.test(key)) continue;
      const isIgnorable = isClaudes && !(key in schema.shape) && !mayRestrict(key, value, kind);
      if (key === 'model') fields.set(key, chooseModel(value, context));
      else if (UNSUPPORTED[kind].test(key) || isIgnorable) noteUnused(key);
      else if (key === 'agent' && isClaudes) fields.set(key, CLAUDE_AGENTS[String(value)] ?? value);
      else fields.set(key, typedValue(key, value));
    }
    if (body || kind === 'command')
      fields.set(bodyKey, isClaudes && kind === 'command' ? countArgumentsFromOne(body) : body);
    const defined = Object.fromEntries([...fields].filter(([, value]) => value !== undefined));
    return { given: validate<unknown>(schema, defined) as Definition<K>, name: written.name, extras };
  } catch (error) {
    const line = error instanceof ConfigError ? findLine(yaml, error.path) : 0;
    throw line > 0 ? new Error(`at line ${line}, ${(error as ConfigError).message}`) : error;
  }
}

function mayRestrict(key: string, value: unknown, kind: DefinitionKind): boolean {
  if (key === 'hooks') return isObject(value) && 'PreToolUse' in value;
  // Claude Code reads no `tools` in a command, where people write it for `allowed-tools`.
  return MAY_RESTRICT.test(key) && !(kind === 'command' && /^(required.?)?tools$/i.test(key));
}

/** Takes a key that only a command's file has, and says whether it was one. */
function readCommandKey(
  key: string,
  value: unknown,
  extras: ParsedDefinition<'command'>['extras'],
  { noteUnused }: FileContext<DefinitionKind>,
): boolean {
  const listTools = (): string[] => {
    const list = [value].flat();
    if (list.every((entry) => typeof entry === 'string')) return splitToolList(list);
    throw new ConfigError([key], 'must be a list of tools');
  };
  if (key === 'argument-hint') extras.hint = [value].flat().join(' ');
  else if (/^disallowed.?tools$/i.test(key)) {
    extras.limits = parseToolLimits(
      { disallowedTools: listTools() },
      (problem) => noteUnused(`${key} (it ${problem})`),
      "the command's",
    );
  } else if (/^allowed.?tools$/i.test(key)) {
    extras.grants = listTools().flatMap((entry) => parseGrant(entry) ?? (noteUnused(`${entry} in ${key}`), []));
  }
  // The model never runs a command.
  return /^(argument-hint|(dis)?allowed.?tools|disable-model-invocation)$/i.test(key);
}

/** The model that a file names, or undefined for the run's own. */
function chooseModel(
  value: unknown,
  { trusted, isClaudes, options, noteUnused }: FileContext<DefinitionKind>,
): unknown {
  const name = typeof value === 'string' ? value : '';
  if (/^(inherit|default)$/i.test(name)) return undefined;
  if (isModelAlias(name)) {
    const model = resolveModelAlias(name, options);
    if (!model) noteUnused(`model: ${name} (the run's own model is used)`);
    return model;
  }
  if ((trusted && !isClaudes) || PLAIN_MODEL.test(name)) return value;
  noteUnused('model (write a real PROVIDER/MODEL)');
  return undefined;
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
