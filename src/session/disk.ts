// Each session is NAME.jsonl, or NAME.child.jsonl for a child. Beside it are NAME.lock while it is held, NAME.totals
// once a run has ended, and NAME.title, a copy that spares a listing from reading whole transcripts. No file stays open
// between calls.
import fs from 'node:fs';
import { join } from 'node:path';
import type { Secrets } from '../core/secrets.ts';
import { Failure } from '../protocol/failure.ts';
import { errorMessage, ignoring, orUndefined } from '../util/errors.ts';
import { lock } from '../util/lock.ts';
import { inUse, type SessionBackend, sessionKind, type SessionSummary, type WriteLease } from './backend.ts';
import { headerLine, parseTranscript } from './format.ts';
import { type Header, readSettings, type SessionEntry, type Transcript, type Writer } from './session.ts';
import type { StoredTotals } from './totals.ts';

const SUFFIXES = { root: '.jsonl', child: '.child.jsonl' };
const PRIVATE = { mode: 0o600 };
/** Ids that every file system takes as they are, also one that ignores letter case. */
const PLAIN_ID = /^[a-z0-9_-]{1,128}$/;

export class DiskBackend implements SessionBackend {
  readonly #folder: string;
  readonly #secrets: Secrets;

  constructor(folder: string, secrets: Secrets) {
    this.#folder = folder;
    this.#secrets = secrets;
  }

  has(id: string): boolean {
    return this.#find(id) !== undefined;
  }

  acquire(id: string): WriteLease {
    const stem = this.#stem(id);
    const { held, release } = lock(`${stem}.lock`, (pid) => inUse(id, pid));
    const toLine = (entry: SessionEntry): string => `${this.#secrets.serialize(entry).json}\n`;
    const copyTitle = (entries: SessionEntry[]): void => {
      const { title } = readSettings(entries);
      if (title !== undefined) fs.writeFileSync(`${stem}.title`, this.#secrets.mask(title), PRIVATE);
    };
    const writerAt = (path: string, size: number): Writer['write'] => {
      return (entry) => {
        const line = Buffer.from(toLine(entry));
        if (!held()) throw takenOver(path);
        try {
          copyTitle([entry]);
          appendAt(path, size, line);
          size += line.length;
        } catch (error) {
          throw notStored(path, error);
        }
      };
    };
    return {
      create({ header, entries }) {
        const path = stem + SUFFIXES[sessionKind(header)];
        const text = headerLine(header) + entries.map(toLine).join('');
        try {
          // Written by rename, so that a session exists whole or not at all.
          fs.writeFileSync(`${stem}.new`, text, PRIVATE);
          copyTitle(entries);
          fs.renameSync(`${stem}.new`, path);
        } catch (error) {
          fs.rmSync(`${stem}.new`, { force: true });
          throw error;
        }
        return writerAt(path, Buffer.byteLength(text));
      },
      open: () => {
        const path = this.#find(id)!;
        const bytes = fs.readFileSync(path);
        const transcript = parseTranscript(bytes, path);
        const unended = bytes[transcript.size - 1] !== 10;
        if (unended) fs.appendFileSync(path, '\n');
        return { transcript, write: writerAt(path, transcript.size + Number(unended)) };
      },
      remove() {
        for (const suffix of ['.title', '.totals', ...Object.values(SUFFIXES)])
          fs.rmSync(stem + suffix, { force: true });
      },
      release,
    };
  }

  read(id: string): Transcript {
    const path = this.#find(id)!;
    return parseTranscript(fs.readFileSync(path), path);
  }

  header(id: string): Header {
    return readHeader(this.#find(id)!);
  }

  list(kind: 'root' | 'child'): SessionSummary[] {
    return (ignoring(['ENOENT'], () => fs.readdirSync(this.#folder)) ?? []).flatMap((name) => {
      const dot = name.indexOf('.');
      if (name.slice(dot) !== SUFFIXES[kind]) return [];
      const stem = `${this.#folder}/${name.slice(0, dot)}`;
      const path = stem + SUFFIXES[kind];
      return {
        updated: fs.statSync(path, { throwIfNoEntry: false })?.mtimeMs ?? 0,
        header: () => orUndefined(() => readHeader(path)),
        title: () =>
          fs.existsSync(`${stem}.title`) ? orUndefined(() => fs.readFileSync(`${stem}.title`, 'utf8')) : undefined,
      };
    });
  }

  readTotals(id: string): StoredTotals | undefined {
    const totals = orUndefined(() => JSON.parse(fs.readFileSync(`${this.#stem(id)}.totals`, 'utf8')) as StoredTotals);
    return totals?.usage && totals;
  }

  writeTotals(id: string, totals: Omit<StoredTotals, 'updated'>): void {
    const path = this.#find(id);
    if (!path) return;
    const { json } = this.#secrets.serialize({ updated: Math.floor(fs.statSync(path).mtimeMs), ...totals });
    fs.writeFileSync(`${this.#stem(id)}.totals`, json, PRIVATE);
  }

  #find(id: string): string | undefined {
    const stem = this.#stem(id);
    return [stem + SUFFIXES.root, stem + SUFFIXES.child].find((path) => fs.existsSync(path));
  }

  #stem(id: string): string {
    if (PLAIN_ID.test(id)) return join(this.#folder, id);
    const hash = process.getBuiltinModule('node:crypto').createHash('sha256').update(id, 'utf16le');
    return join(this.#folder, `=${hash.digest('hex')}`);
  }
}

/** Appends a line after the first `size` bytes. That drops what a crash or a failed write left of an earlier line. */
function appendAt(path: string, size: number, line: Buffer): void {
  const file = fs.openSync(path, fs.constants.O_WRONLY | fs.constants.O_APPEND);
  try {
    if (fs.fstatSync(file).size !== size) fs.ftruncateSync(file, size);
    fs.appendFileSync(file, line);
  } finally {
    fs.closeSync(file);
  }
}

function readHeader(path: string): Header {
  const start = Buffer.allocUnsafe(1024);
  const file = fs.openSync(path, 'r');
  try {
    const end = start.subarray(0, fs.readSync(file, start)).indexOf('}\n');
    return parseTranscript(end === -1 ? fs.readFileSync(path) : start.subarray(0, end + 2), path).header;
  } finally {
    fs.closeSync(file);
  }
}

function notStored(path: string, error: unknown): Failure {
  const fix = 'Free some space or make it writable, point XDG_DATA_HOME elsewhere, or pass --no-save.';
  return new Failure('output_failed', `The session could not be stored in ${path}: ${errorMessage(error)}. ${fix}`);
}

function takenOver(path: string): Failure {
  const problem = `This run no longer holds ${path}: a run on another machine took it over, or its folder was removed.`;
  return new Failure('output_failed', `${problem} Use a session in one run at a time, or pass --no-save.`);
}
