// Most validators drop a key that they do not know, so the call would do something other than what the model asked for.
// This checks only names. Values are left to the tool's own validator.
import { Failure } from '../protocol/failure.ts';
import { isObject } from '../util/json.ts';
import { asList, listedProperties, resolveReference, type SchemaObject } from './json-schema.ts';

const MAX_REPORTED = 10;
/** Schemas that are combined more deeply than this accept any name. */
const MAX_DEPTH = 64;
const OPEN: SchemaObject = { additionalProperties: true };

/**
 * Throws `tool_invalid_input` if the arguments hold a name, at any depth, that the tool's JSON Schema does not know.
 * An object takes other names only if its schema says so, or lists no properties.
 */
export function refuseUnknownArguments(tool: string, root: unknown, input: unknown): void {
  const problems: string[] = [];
  const visit = (declared: unknown[], value: unknown, path: string): void => {
    if (typeof value !== 'object' || value === null || problems.length >= MAX_REPORTED) return;
    const seen = new Set<unknown>();
    const schemas = declared.flatMap((schema) => applicableSchemas(schema, value, root, seen, 0));
    if (schemas.length === 0) return;
    if (Array.isArray(value)) {
      for (const [at, item] of value.entries()) visit(itemSchemas(schemas, at), item, `${path}[${at}]`);
      return;
    }
    const known = new Set(
      schemas.flatMap((each) => [...Object.keys(listedProperties(each)), ...asList(each.required)]),
    );
    const unknown = Object.keys(value).filter((name) => !known.has(name));
    if (unknown.length > 0 && isClosed(schemas, path === '')) {
      const names = unknown.slice(0, MAX_REPORTED).map((name) => JSON.stringify(name));
      const takes = [...known].join(', ') || 'no arguments';
      problems.push(`${path || tool} has no argument ${names.join(' or ')}. It takes ${takes}.`);
    }
    for (const [name, item] of Object.entries(value)) {
      visit(propertySchemas(schemas, name), item, path ? `${path}.${name}` : name);
    }
  };
  visit([root], input, '');
  if (problems.length > 0) throw new Failure('tool_invalid_input', `The call was not run: ${problems.join('\n')}`);
}

/** The schema itself, and those that it refers to or combines, without the alternatives that the value rules out. */
function applicableSchemas(
  schema: unknown,
  value: object,
  root: unknown,
  seen: Set<unknown>,
  depth: number,
): SchemaObject[] {
  if (!isObject(schema) || depth > MAX_DEPTH) return schema === false ? [] : [OPEN];
  if (seen.has(schema)) return [];
  seen.add(schema);
  const expand = (inner: unknown): SchemaObject[] => applicableSchemas(inner, value, root, seen, depth + 1);
  const parts = [...asList(schema.allOf), schema.then, schema.else, ...Object.values(Object(schema.dependentSchemas))];
  const common = [schema, ...parts.filter(isObject).flatMap(expand)];
  if (schema.$ref !== undefined) common.push(...expand(resolveReference(schema.$ref, root)));
  const alternatives = [...asList(schema.anyOf), ...asList(schema.oneOf)]
    .filter((branch) => mayMatch(resolveReference((Object(branch) as SchemaObject).$ref, root) ?? branch, value))
    .map(expand);
  const takesAnything = (branch: SchemaObject[]): boolean =>
    branch.length > 0 && !isClosed([...common, ...branch], true);
  return [...common, ...alternatives.flat(), ...(isObject(value) && alternatives.some(takesAnything) ? [OPEN] : [])];
}

/** False when the value has another type, or a tag such as `kind` that belongs to another alternative. */
function mayMatch(schema: unknown, value: object): boolean {
  if (!isObject(schema)) return true;
  if (schema.type !== undefined && ![schema.type].flat().includes(isObject(value) ? 'object' : 'array')) return false;
  return Object.entries(listedProperties(schema)).every(([name, property]) => {
    const given = (value as SchemaObject)[name];
    if (!isObject(property) || given === undefined || typeof given === 'object') return true;
    const tags = 'const' in property ? [property.const] : property.enum;
    return !Array.isArray(tags) || tags.includes(given);
  });
}

/** An empty `properties` is how servers declare a tool with no arguments, but further in it often means any object. */
function isClosed(schemas: SchemaObject[], emptyCounts: boolean): boolean {
  if (schemas.some((each) => each.additionalProperties || each.unevaluatedProperties || each.patternProperties)) {
    return false;
  }
  return schemas.some(
    ({ properties, additionalProperties }) =>
      additionalProperties === false || (isObject(properties) && (emptyCounts || Object.keys(properties).length > 0)),
  );
}

function propertySchemas(schemas: SchemaObject[], name: string): unknown[] {
  const listed = schemas.map(listedProperties).flatMap((each) => (Object.hasOwn(each, name) ? [each[name]] : []));
  return listed.length > 0 ? listed : schemas.flatMap((each) => each.additionalProperties ?? []);
}

function itemSchemas(schemas: SchemaObject[], at: number): unknown[] {
  return schemas.flatMap(
    ({ prefixItems, items }) => asList(prefixItems)[at] ?? (Array.isArray(items) ? items[at] : items) ?? [],
  );
}
