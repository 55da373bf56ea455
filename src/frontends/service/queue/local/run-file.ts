// One run on disk. SERIAL.ID.json holds its metadata and its request, one line each. ID.ndjson is its stream, and
// exists from the moment the run starts. ID.patch is its patch. ID.exported counts the events that have been exported,
// until all have.
import fs from 'node:fs';
import { join } from 'node:path';
import type { RunEvent, RunResult } from '../../../../protocol/events.ts';
import { tryParseJSON } from '../../../../util/json.ts';
import type { AcceptedRequest } from '../../requests/request.ts';
import type { LineBatch, QueuedRun, StoredRun, StreamPage } from '../backend.ts';
import type { RunMeta } from '../run-meta.ts';

/** The options for a file that only its owner may read. */
export const PRIVATE = { mode: 0o600 };
const REQUEST_FILE = /^(\d+)\.(\w+)\.json$/;
const LAST_LINE = '{"type":"invocation_complete"';

/** The files of one run. Only its state and a few numbers stay in memory. */
export class RunFile {
  readonly serial: number;
  readonly id: string;
  state: StoredRun['state'] = 'queued';
  endedAt = Infinity;
  /** What a filter finds it by, apart from its state. */
  terms: string[] = [];
  readonly #folder: string;
  /** How much of the stream is stored for certain. A failed write may have left more. */
  #size = 0;

  /** Oldest first. Each must be recovered before it is used. */
  static loadAll(folder: string): RunFile[] {
    const names = fs.readdirSync(folder).map((name) => REQUEST_FILE.exec(name));
    const runs = names.flatMap((name) => (name ? new RunFile(folder, Number(name[1]), name[2]!) : []));
    return runs.toSorted((a, b) => a.serial - b.serial);
  }

  constructor(folder: string, serial: number, id: string) {
    this.#folder = folder;
    this.serial = serial;
    this.id = id;
  }

  /** The id alone is not unique, since an Idempotency-Key gives it again once the first run is gone. */
  get name(): string {
    return `${this.serial}.${this.id}`;
  }

  /** Writes by rename, so that the request file exists whole or not at all. */
  create({ meta, request }: QueuedRun): void {
    const draft = join(this.#folder, 'draft');
    fs.writeFileSync(draft, `${JSON.stringify(meta)}\n${JSON.stringify(request)}\n`, PRIVATE);
    fs.renameSync(draft, this.#requestPath);
  }

  /** Waits until the request file would survive a power cut. */
  sync(): Promise<void> {
    return fs.promises.appendFile(this.#requestPath, '', { flush: true });
  }

  readMeta(): RunMeta {
    return JSON.parse(readLines(this.#requestPath, 0, fs.statSync(this.#requestPath).size)[0][0]!) as RunMeta;
  }

  readQueuedRun(): QueuedRun {
    const [meta, request] = fs.readFileSync(this.#requestPath, 'utf8').split('\n');
    return { meta: JSON.parse(meta!) as RunMeta, request: JSON.parse(request!) as AcceptedRequest };
  }

  readResult(): RunResult | undefined {
    return this.state === 'done' ? (JSON.parse(readLastLine(this.#streamPath, this.#size)) as RunResult) : undefined;
  }

  get hasPatch(): boolean {
    return fs.existsSync(this.#patchPath);
  }

  async readPatch(): Promise<Buffer | undefined> {
    return this.hasPatch ? fs.promises.readFile(this.#patchPath) : undefined;
  }

  async savePatch(patch: Buffer): Promise<void> {
    await fs.promises.writeFile(`${this.#patchPath}.draft`, patch, { ...PRIVATE, flush: true });
    fs.renameSync(`${this.#patchPath}.draft`, this.#patchPath);
  }

  /** Undefined for a run with nothing left to export. */
  readExportCount(): number | undefined {
    return fs.existsSync(this.#exportPath) ? Number(fs.readFileSync(this.#exportPath, 'utf8')) : undefined;
  }

  saveExportCount(count: number | 'all'): void {
    if (count === 'all') fs.rmSync(this.#exportPath, { force: true });
    else fs.writeFileSync(this.#exportPath, String(count), PRIVATE);
  }

  async append({ from, lines, reason }: LineBatch): Promise<void> {
    const bytes = Buffer.from(lines.join(''));
    // The first lines are what keeps a run from starting twice, so they must outlast a power cut too.
    if (from === 0) await fs.promises.writeFile(this.#streamPath, bytes, { ...PRIVATE, flush: true });
    else fs.appendFileSync(this.#streamPath, bytes);
    this.#size += bytes.length;
    if (reason) [this.state, this.endedAt] = ['done', Date.now()];
  }

  reader(from: number): () => StreamPage {
    let [offset, seq] = [0, 0];
    return () => {
      const [lines, next] = readLines(this.#streamPath, offset, this.#size);
      const wanted = lines.slice(Math.max(0, from - seq));
      [offset, seq] = [next, seq + lines.length];
      return { lines: wanted, next: offset < this.#size ? 'now' : this.state === 'done' ? 'never' : 'later' };
    };
  }

  /** Cuts off what a crash or a full disk left of a line, and gives the events before it. */
  salvage(): RunEvent[] {
    const events: RunEvent[] = [];
    const bytes = this.#size > 0 ? fs.readFileSync(this.#streamPath).subarray(0, this.#size) : Buffer.alloc(0);
    let size = 0;
    for (let end; (end = bytes.indexOf('\n', size) + 1); size = end) {
      const event = tryParseJSON(bytes.toString('utf8', size, end)) as RunEvent | undefined;
      if (!event) break;
      events.push(event);
    }
    if (size > 0) fs.truncateSync(this.#streamPath, size);
    this.#size = size;
    return events;
  }

  /** The request file is removed before the stream, since a request without a stream would be run again. */
  remove(): void {
    const paths = [this.#patchPath, `${this.#patchPath}.draft`, this.#exportPath, this.#requestPath, this.#streamPath];
    for (const path of paths) fs.rmSync(path, { force: true });
  }

  /** Finds the state that an earlier process left the run in, and gives its result if it has one. */
  recover(): RunResult | undefined {
    const stream = fs.statSync(this.#streamPath, { throwIfNoEntry: false });
    if (!stream) return undefined;
    const last = readLastLine(this.#streamPath, (this.#size = stream.size));
    if (last.startsWith(LAST_LINE) && last.endsWith('\n')) [this.state, this.endedAt] = ['done', stream.mtimeMs];
    else this.state = 'running';
    return this.state === 'done' ? (JSON.parse(last) as RunResult) : undefined;
  }

  get #requestPath(): string {
    return join(this.#folder, `${this.name}.json`);
  }

  get #streamPath(): string {
    return join(this.#folder, `${this.id}.ndjson`);
  }

  get #patchPath(): string {
    return join(this.#folder, `${this.id}.patch`);
  }

  get #exportPath(): string {
    return join(this.#folder, `${this.id}.exported`);
  }
}

const FIRST_WINDOW = 64 * 1024;
const NEWLINE = 10;

function readRange(path: string, start: number, end: number): Buffer {
  const file = fs.openSync(path, 'r');
  try {
    const bytes = Buffer.allocUnsafe(end - start);
    return bytes.subarray(0, fs.readSync(file, bytes, 0, bytes.length, start));
  } finally {
    fs.closeSync(file);
  }
}

/** Reads at least one whole line from `start`, if one ends by `size`. Also returns the offset that follows them. */
export function readLines(path: string, start: number, size: number): [lines: string[], next: number] {
  for (let window = FIRST_WINDOW; start < size; window *= 4) {
    const bytes = readRange(path, start, Math.min(size, start + window));
    const length = bytes.lastIndexOf(NEWLINE) + 1;
    const lines = bytes.toString('utf8', 0, length).split('\n').slice(0, -1);
    if (length > 0) return [lines.map((line) => `${line}\n`), start + length];
    if (start + window >= size) break;
  }
  return [[], size];
}

/** The whole lines of a file, read a piece at a time. */
export function* readAllLines(path: string): Generator<string> {
  const { size } = fs.statSync(path);
  for (let lines: string[], offset = 0; offset < size; yield* lines) [lines, offset] = readLines(path, offset, size);
}

/** The line that ends at `size`, whole or torn. */
export function readLastLine(path: string, size: number): string {
  for (let window = FIRST_WINDOW / 16; ; window *= 4) {
    const bytes = readRange(path, Math.max(0, size - window), size);
    const start = bytes.subarray(0, -1).lastIndexOf(NEWLINE) + 1;
    if (start > 0 || window >= size) return bytes.toString('utf8', start);
  }
}
