// Tells an earlier result, which `--output-result` may replace, from any other file.
import { mkdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { hashContent } from '../session/file-view.ts';
import { refuseUnknownArguments } from '../tools/unknown-arguments.ts';
import { MIB } from '../util/bytes.ts';
import { orUndefined } from '../util/errors.ts';
import { readText } from '../util/files.ts';
import { isObject, tryParseJSON } from '../util/json.ts';
import { isStreamOrEmpty } from './output-paths.ts';

const MAX_RESULT_BYTES = 64 * MIB;
/** A file in the data folder with the hashes of the latest results, so that one is known after its schema changes. */
const HASHES_FILE = 'result-hashes';
const MAX_HASHES = 1000;
/** A schema that lists no properties would accept these. */
const MANIFESTS =
  /^(package(-lock)?|npm-shrinkwrap|[jt]sconfig(\..+)?|composer|deno|biome|turbo|nx|lerna|angular|renovate|\.\w+rc)\.json$/;

/** The run's schema as it was written, and its validator. */
interface ResultSchema {
  schema: unknown;
  listErrors: (value: unknown) => string[];
}

/** Why the file at this path cannot be an earlier result, as a clause. Undefined if it may be replaced. */
export function explainNotResult(
  path: string,
  { schema, listErrors }: ResultSchema,
  dataFolder?: string,
): string | undefined {
  if (isStreamOrEmpty(path)) return undefined;
  const text = orUndefined(() => readText(path, MAX_RESULT_BYTES));
  if (text === undefined) return 'it cannot be read as text';
  if (dataFolder && readHashes(dataFolder).includes(hashText(text))) return undefined;
  if (MANIFESTS.test(basename(path))) return "it has the name of a project's own settings";
  // A script may put a word such as `pending` there before the run.
  if (path.endsWith('.json') && /^\s*\w.{0,200}\s*$/.test(text)) return undefined;
  const value = tryParseJSON(text);
  if (!isObject(value)) return 'it is not a JSON object';
  if (Object.keys(value).length === 0) return undefined;
  if (listErrors(value).length > 0) return 'it does not fit the schema';
  try {
    refuseUnknownArguments('', schema, value);
    return undefined;
  } catch {
    return 'it has properties that the schema does not list';
  }
}

/** If the hash cannot be stored, the next run judges the file by the schema alone. */
export function rememberResult(text: string, dataFolder: string): void {
  const hashes = [...new Set([hashText(text), ...readHashes(dataFolder)])].slice(0, MAX_HASHES);
  orUndefined(() => {
    mkdirSync(dataFolder, { recursive: true, mode: 0o700 });
    writeFileSync(join(dataFolder, HASHES_FILE), hashes.join('\n'), { mode: 0o600 });
  });
}

function readHashes(dataFolder: string): string[] {
  return orUndefined(() => readText(join(dataFolder, HASHES_FILE), MIB).split('\n')) ?? [];
}

function hashText(text: string): string {
  return hashContent([Buffer.from(text)]);
}
