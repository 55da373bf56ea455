// Models often send a number, a boolean or a list as a string, and null for an argument that they mean to leave out.
import { isObject, tryParseJSON } from '../util/json.ts';
import { asList, listedProperties } from './json-schema.ts';

/** Gives each value the type that its schema asks for, where it has one clear meaning. The rest is left for the validator. */
export function coerceArguments(schema: unknown, value: unknown): unknown {
  if (!isObject(schema)) return value;
  if (typeof value === 'string') return parseAs(schema.type, value.trim()) ?? value;
  if (Array.isArray(value)) return value.map((item) => coerceArguments(schema.items, item));
  if (!isObject(value)) return value;
  const properties = listedProperties(schema);
  const isUnset = (name: string): boolean => {
    const { type, nullable } = Object(properties[name]) as { type?: unknown; nullable?: unknown };
    const takesNull = typeof type !== 'string' || type === 'null' || nullable === true;
    return value[name] === null && !takesNull && !asList(schema.required).includes(name);
  };
  const names = Object.keys(value).filter((name) => !isUnset(name));
  return Object.fromEntries(names.map((name) => [name, coerceArguments(properties[name], value[name])]));
}

function parseAs(type: unknown, text: string): unknown {
  if (type === 'boolean') return /^(true|false)$/i.test(text) ? text.toLowerCase() === 'true' : undefined;
  // A number with more digits could be rounded.
  if (type === 'number' || type === 'integer')
    return /^-?(0|[1-9]\d{0,14})(\.\d+)?$/.test(text) ? Number(text) : undefined;
  if (type !== 'array') return undefined;
  const list = tryParseJSON(text);
  // Only a flat list is taken, since the limit on nesting has been checked already.
  return Array.isArray(list) && list.every((item) => typeof item !== 'object') ? list : undefined;
}
