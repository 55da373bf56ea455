// MCP allows any JSON Schema, and a provider that dislikes one tool's refuses the whole request. What we change only
// ever loosens a schema, and the server still checks the arguments.
import type { JSONSchema7 } from '@ai-sdk/provider';
import { isObject } from '../util/json.ts';
import { asList, listedProperties, resolveReference, type SchemaObject } from './json-schema.ts';

/** Deeper levels accept anything. */
const MAX_DEPTH = 64;
const NOT_AT_THE_ROOT = new Set([
  'anyOf',
  'oneOf',
  'allOf',
  'not',
  'enum',
  'const',
  'if',
  'then',
  'else',
  '$ref',
  '$schema',
]);
const HOLD_SCHEMAS = new Set(['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf']);
const HOLD_NAMED_SCHEMAS = new Set(['properties', 'patternProperties', '$defs', 'definitions']);

/** A plain object at the root, `properties` on every object, and `items` on every array. */
export function toPortableSchema(root: SchemaObject): JSONSchema7 {
  const { properties, required } = flatten(root, root, new Set(), 0);
  const kept = Object.entries(root).filter(([key]) => !NOT_AT_THE_ROOT.has(key));
  const schema = {
    ...Object.fromEntries(kept),
    type: 'object',
    properties: Object.fromEntries(
      [...properties].map(([name, forms]) => [name, forms.size > 1 ? { anyOf: [...forms] } : [...forms][0]]),
    ),
    required: required.length > 0 ? [...new Set(required)].filter((name) => properties.has(name)) : undefined,
  };
  return repair(schema, 0) as JSONSchema7;
}

interface FlatSchema {
  /** The forms that each may take. */
  properties: Map<string, Set<unknown>>;
  required: string[];
}

/** The properties of all the branches. One is required when every alternative requires it. */
function flatten(schema: unknown, root: SchemaObject, seen: Set<unknown>, depth: number): FlatSchema {
  const flat: FlatSchema = { properties: new Map(), required: [] };
  if (!isObject(schema) || seen.has(schema) || depth > MAX_DEPTH) return flat;
  seen.add(schema);
  const own = listedProperties(schema);
  for (const [name, form] of Object.entries(own)) flat.properties.set(name, new Set([form]));
  const merge = (branch: unknown): string[] => {
    const { properties, required } = flatten(branch, root, seen, depth + 1);
    for (const [name, forms] of properties) {
      if (Object.hasOwn(own, name)) continue;
      if (!flat.properties.has(name)) flat.properties.set(name, new Set());
      for (const form of forms) flat.properties.get(name)!.add(form);
    }
    return required;
  };
  const always = [...asList(schema.allOf), resolveReference(schema.$ref, root)].flatMap(merge);
  const [first = [], ...others] = [...asList(schema.anyOf), ...asList(schema.oneOf)].map(merge);
  const shared = first.filter((name) => others.every((names) => names.includes(name)));
  for (const branch of [schema.then, schema.else]) merge(branch);
  flat.required = [...asList(schema.required).filter((name) => typeof name === 'string'), ...always, ...shared];
  return flat;
}

function repair(schema: unknown, depth: number): unknown {
  if (typeof schema === 'boolean') return schema;
  if (!isObject(schema) || depth > MAX_DEPTH) return {};
  const inner = (value: unknown): unknown => repair(value, depth + 1);
  const result = mapValues(schema, (value, key) => {
    if (HOLD_NAMED_SCHEMAS.has(key)) return mapValues(isObject(value) ? value : {}, inner);
    if (HOLD_SCHEMAS.has(key)) return Array.isArray(value) ? value.map(inner) : inner(value);
    return value;
  });
  const types = [result.type].flat();
  if (types.includes('object')) result.properties ??= {};
  if (types.includes('array')) result.items ??= {};
  // Older drafts wrote a tuple, a required property and an open bound in ways that 2020-12 forbids.
  if (Array.isArray(result.items)) Object.assign(result, { prefixItems: result.items, items: {} });
  if (!Array.isArray(result.required)) delete result.required;
  for (const bound of ['exclusiveMinimum', 'exclusiveMaximum'])
    if (typeof result[bound] === 'boolean') delete result[bound];
  return result;
}

function mapValues(object: SchemaObject, change: (value: unknown, key: string) => unknown): SchemaObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value, key)]));
}
