import { tryParseJSON } from '../util/json.ts';

/** The object that a server's text holds, if it is one. */
export function objectIn<T extends object>(json: string): T | undefined {
  const value = tryParseJSON(json);
  return typeof value === 'object' && value ? (value as T) : undefined;
}

/** Takes `{…}{…}` apart. Any other text stays in one piece. */
export function splitObjects(json: string): string[] {
  if (!/\}\s*\{/.test(json)) return [json];
  const pieces: string[] = [];
  let [start, depth, quoted] = [0, 0, false];
  for (const { 0: mark, index } of json.matchAll(/\\.|["{}]/g)) {
    if (mark === '"') quoted = !quoted;
    else if (!quoted && mark === '{') depth++;
    else if (!quoted && mark === '}' && --depth === 0) pieces.push(json.slice(start, (start = index + 1)));
  }
  return json.slice(start).trim() === '' && pieces.every(objectIn) ? pieces : [json];
}
