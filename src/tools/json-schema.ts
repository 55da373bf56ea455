import { isObject } from '../util/json.ts';

/** A JSON Schema from outside, whose keywords may hold anything. */
export type SchemaObject = Record<string, unknown>;

/** The items of a keyword that should hold a list, or none if it holds something else. */
export const asList = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Looks up a `$ref` that points into the same schema. */
export function resolveReference(reference: unknown, root: unknown): unknown {
  if (typeof reference !== 'string' || !/^#(\/|$)/.test(reference)) return undefined;
  const keys = reference.split('/').slice(1);
  return keys.reduce<unknown>((at, key) => (Object(at) as SchemaObject)[key], root);
}

export const listedProperties = (schema: SchemaObject): SchemaObject =>
  isObject(schema.properties) ? schema.properties : {};
