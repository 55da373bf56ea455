// One run on disk. SERIAL.ID.json holds its head and its order, a line each. ID.ndjson is its stream, and is there
// from the moment it starts.
import fs from 'node:fs';
import { join } from 'node:path';
import type { RunEvent } from '../../protocol/events.ts';
import { tryParseJSON } from '../../util/json.ts';
import type { Batch, Head, Order, Page, Run, Ticket } from './backend.ts';
import { lastLine, linesAt } from './lines.ts';

const PRIVATE = { mode: 0o600 };
const TICKET = /^(\d+)\.(\w+)\.json$/;
const LAST_LINE = '{"type":"invocation_complete"';

/** Only these few numbers stay in memory. */
export class RunFile {
  readonly serial: number;
  readonly id: string;
  state: Run['state'] = 'queued';
  endedAt = Infinity;
  readonly #folder: string;
  /** How much of the stream is stored for certain. A failed write may have left more. */
  #size = 0;

  /** Oldest first. */
  static allIn(folder: string): RunFile[] {
    const names = fs.readdirSync(folder).map((name) => TICKET.exec(name));
    const runs = names.flatMap((name) => (name ? new RunFile(folder, Number(name[1]), name[2]!) : []));
    for (const run of runs) run.#recover();
    return runs.toSorted((a, b) => a.serial - b.serial);
  }

  constructor(folder: string, serial: number, id: string) {
    this.#folder = folder;
    this.serial = serial;
    this.id = id;
  }

  /** By rename, so that a ticket exists whole or not at all. */
  create({ head, order }: Ticket): void {
    const draft = join(this.#folder, 'draft');
    fs.writeFileSync(draft, `${JSON.stringify(head)}\n${JSON.stringify(order)}\n`, PRIVATE);
    fs.renameSync(draft, this.#ticketPath);
  }

  /** Waits until the ticket would outlast a power cut. */
  sync(): Promise<void> {
    return fs.promises.appendFile(this.#ticketPath, '', { flush: true });
  }

  head(): Head {
    return JSON.parse(linesAt(this.#ticketPath, 0, fs.statSync(this.#ticketPath).size)[0][0]!) as Head;
  }

  ticket(): Ticket {
    const [head, order] = fs.readFileSync(this.#ticketPath, 'utf8').split('\n');
    return { head: JSON.parse(head!) as Head, order: JSON.parse(order!) as Order };
  }

  view(): Run {
    const result = this.state === 'done' ? JSON.parse(lastLine(this.#streamPath, this.#size)) : undefined;
    return { head: this.head(), state: this.state, result: result as Run['result'] };
  }

  async append({ from, lines, ends }: Batch): Promise<void> {
    const bytes = Buffer.from(lines.join(''));
    // The first lines are what keeps a run from starting twice, so they must outlast a power cut too.
    if (from === 0) await fs.promises.writeFile(this.#streamPath, bytes, { ...PRIVATE, flush: true });
    else fs.appendFileSync(this.#streamPath, bytes);
    this.#size += bytes.length;
    if (ends) [this.state, this.endedAt] = ['done', Date.now()];
  }

  reader(from: number): () => Page {
    let [offset, seq] = [0, 0];
    return () => {
      const [lines, next] = linesAt(this.#streamPath, offset, this.#size);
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

  /** The ticket goes first: without its stream it would be run again. */
  remove(): void {
    for (const path of [this.#ticketPath, this.#streamPath]) fs.rmSync(path, { force: true });
  }

  #recover(): void {
    const stream = fs.statSync(this.#streamPath, { throwIfNoEntry: false });
    if (!stream) return;
    const last = lastLine(this.#streamPath, (this.#size = stream.size));
    if (last.startsWith(LAST_LINE) && last.endsWith('\n')) [this.state, this.endedAt] = ['done', stream.mtimeMs];
    else this.state = 'running';
  }

  get #ticketPath(): string {
    return join(this.#folder, `${this.serial}.${this.id}.json`);
  }

  get #streamPath(): string {
    return join(this.#folder, `${this.id}.ndjson`);
  }
}
