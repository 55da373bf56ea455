// The events file is opened before anything else is read, so a slip in its name must not cost the user a file.
import { type BigIntStats, closeSync, fstatSync, openSync, readSync, realpathSync, statSync } from 'node:fs';
import { isAbsolute, join, resolve } from 'node:path';
import { dataFolder } from '../config/folders.ts';
import type { Env } from '../contract/env.ts';
import { orUndefined } from '../contract/quiet.ts';
import { objectionToLink } from '../workspace/links.ts';
import type { Options, Request } from './options.ts';

export interface Inputs extends Pick<Options, 'dir' | 'config' | 'outputSchema' | 'outputResult'> {
  file?: Request['file'];
  /** Open files that the process has other uses for. */
  descriptors?: number[];
}

const STREAM_START = '{"type":"invocation_start"';

export function statOf(file: string | number): BigIntStats | undefined {
  return orUndefined(() =>
    typeof file === 'number' ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true }),
  );
}

/** Whatever their names. A terminal or /dev/null can be shared, so it is never the same. */
export function isSameFile(...files: [string | number, string | number]): boolean {
  const [a, b] = files.map(statOf);
  return a !== undefined && !a.isCharacterDevice() && a.ino === b?.ino && a.dev === b.dev;
}

/** Why the events must not go to this path, as a clause to follow its name. */
export function objectionTo(path: string, inputs: Inputs, env: Env): string | undefined {
  const { dir = '.', file, outputSchema, outputResult, config, descriptors = [] } = inputs;
  const named = [file, outputSchema, outputResult, resolve(config || env.TRUERUN_CONFIG || '/')].flat();
  const paths = named.flatMap((name) => (typeof name === 'string' ? resolve(dir, name) : []));
  if (paths.includes(resolve(path)) || [...paths, ...descriptors].some((other) => isSameFile(path, other))) {
    return 'which this run has another use for';
  }
  // The path starts from the current folder, which is often the checkout's root when --dir is a part of it.
  const link = objectionToLink(dir, path) ?? (isAbsolute(path) ? undefined : objectionToLink('.', path));
  if (link) return `where ${link}`;
  const stats = statOf(path);
  if (!stats?.isFile() || stats.size === 0n) return undefined;
  // Instructions, skills and whatever the model will read are inputs too, and no flag names them.
  if (startOf(path) === STREAM_START) return undefined;
  const store = dataFolder(env);
  const isSession =
    store !== undefined && orUndefined(() => realpathSync(path).startsWith(join(realpathSync(store), '/')));
  return /\.(ndjson|jsonl)$/.test(realpathSync(path)) && !isSession ? undefined : 'which is not an event stream';
}

function startOf(path: string): string {
  const start = Buffer.alloc(STREAM_START.length);
  const file = openSync(path, 'r');
  try {
    readSync(file, start);
    return start.toString();
  } finally {
    closeSync(file);
  }
}
