// Checks where a run's output files go, so that a mistyped name or a link never overwrites another file.
import { type BigIntStats, closeSync, fstatSync, openSync, readSync, statSync } from 'node:fs';
import { basename, dirname, isAbsolute, join, resolve } from 'node:path';
import type { RunInput } from '../options/spec.ts';
import { findUnsafeLink } from '../project/links.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import { orUndefined } from '../util/errors.ts';
import { realPath } from '../util/paths.ts';

/** The options that name files which a run uses. */
export interface NamedFiles extends Pick<
  RunInput,
  'dir' | 'file' | 'config' | 'outputSchema' | 'outputResult' | 'sarif' | 'events' | 'patch'
> {
  /** Open files that the process has other uses for. */
  descriptors?: number[];
}

/** A file that is in use, by its absolute path or its descriptor, and what it is to the run. */
export type UsedFile = [file: string | number, role: string];

const STREAM_START = '{"type":"invocation_start"';
const START_BYTES = 4096;

/** A file's status by path or descriptor, or undefined if it cannot be had. */
export function tryStat(file: string | number): BigIntStats | undefined {
  return orUndefined(() =>
    typeof file === 'number' ? fstatSync(file, { bigint: true }) : statSync(file, { bigint: true }),
  );
}

/** Whether two names or descriptors are one file. A terminal or /dev/null can be shared, so it never counts. */
export function isSameFile(...files: [string | number, string | number]): boolean {
  const [a, b] = files.map(tryStat);
  return a !== undefined && !a.isCharacterDevice() && a.ino === b?.ino && a.dev === b.dev;
}

/** The files that the options name. The library's options are not checked yet, so any of them may have a wrong type. */
export function listNamedFiles(inputs: NamedFiles, env: Env): UsedFile[] {
  const { dir = '.', file, outputSchema, outputResult, sarif, events, patch, config, descriptors = [] } = inputs;
  const named = (role: string, base: string, names: unknown): UsedFile[] =>
    [names].flat().flatMap((name) => (name && typeof name === 'string' ? [[resolve(base, name), role]] : []));
  return [
    ...named('an attachment', dir, file),
    ...named('the schema', dir, outputSchema),
    ...named('the result', dir, outputResult),
    ...named('the SARIF file', dir, sarif),
    ...named('the events file', '.', events),
    ...named('the patch', '.', patch),
    ...named('the config', '.', config || env.TRUERUN_CONFIG),
    ...descriptors.map((descriptor): UsedFile => [descriptor, ['stdin', 'stdout', 'stderr'][descriptor]!]),
  ];
}

/** What the file at this path is to the run, under any name or link, and also if it does not exist yet. */
export function findRole(path: string, used: UsedFile[]): string | undefined {
  const real = realPath(process.cwd(), path);
  const exists = tryStat(path) !== undefined;
  return used.find(([file]) =>
    exists ? isSameFile(path, file) : typeof file === 'string' && realPath('/', file) === real,
  )?.[1];
}

/** Throws for a name that would make a file where the user meant stdout or a folder. */
export function requireFileName(flag: string, name: string): void {
  if (name === '-') throw new Failure('invalid_input', `${flag} cannot go to stdout. Name a file in place of -.`);
  if (name.endsWith('/')) throw new Failure('invalid_input', `${flag} names a folder, ${name}. Name a file in it.`);
}

/** The first bytes of an ordinary file, without white space around them. Empty if there is nothing to lose. */
export function readStart(path: string): string {
  if (!tryStat(path)?.isFile()) return '';
  const start = Buffer.alloc(START_BYTES);
  const file = openSync(path, 'r');
  try {
    const length = readSync(file, start);
    const text = start.toString('utf8', 0, length);
    return length < START_BYTES ? text.trim() : text.trim() || text;
  } finally {
    closeSync(file);
  }
}

/** Whether a file is empty or is an event stream. A killed run may have left only a part of the first line. */
export function isStreamOrEmpty(path: string): boolean {
  return STREAM_START.startsWith(readStart(path).slice(0, STREAM_START.length));
}

/** Why the events must not go to this path, as a clause to follow its name. */
export function findEventsConflict(path: string, inputs: NamedFiles, env: Env): string | undefined {
  const role = findRole(path, listNamedFiles({ ...inputs, events: undefined }, env));
  if (role) return `which is ${role}`;
  // The path starts from the current folder, which is often the checkout's root when --dir is a part of it.
  const link = findUnsafeLink(inputs.dir ?? '.', path) ?? (isAbsolute(path) ? undefined : findUnsafeLink('.', path));
  if (link) return `where ${link}`;
  // Instructions, sessions and whatever the model will read are inputs too, and no flag names them.
  return isStreamOrEmpty(path) ? undefined : 'which is not an event stream';
}

/**
 * Notes where an output's path leads before the model runs, and returns a function that gives the real place to write
 * it afterwards. Only links that were there at the start are followed. A new link in place of a folder throws. For a
 * new link in place of the file, the link's own path is given, and the caller removes it.
 */
export function pinOutputPath(path: string): () => string {
  // `resolve` would drop `link/..` before the link is followed.
  const steps: { name: string; real: string }[] = [];
  for (let rest = isAbsolute(path) ? path : `${process.cwd()}/${path}`; dirname(rest) !== rest; rest = dirname(rest)) {
    steps.unshift({ name: basename(rest), real: realPath('/', rest) });
  }
  return () =>
    steps.reduce((folder, { name, real }, at) => {
      const plain = join(folder, name);
      const now = realPath('/', plain);
      if (now === real || now === plain) return now;
      if (at === steps.length - 1) return plain;
      throw new Error(`${plain} was changed during the run, and now leads through a link to ${now}`);
    }, '/');
}
