// Turns what a command prints into text for the model: masked, as a terminal would leave it, and of a bounded size.
import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import { stripVTControlCharacters } from 'node:util';
import { MASK } from '../core/secrets.ts';
import { MIB } from '../util/bytes.ts';
import { countBreaks, fromWholeCharacter, head, NOT_UTF8_NOTE, tail, withNote } from './output.ts';
import type { ToolContext } from './tool.ts';

/** This much of each end is kept, however much a command prints. */
const KEPT_BYTES = 8 * MIB;
/** Output over the limit for one result is cut to these, since the model can search the rest. */
const SHOWN_START = { lines: 100, bytes: 8 * 1024 };
const SHOWN_END = { lines: 400, bytes: 24 * 1024 };

export class CommandOutput {
  readonly #context: Pick<ToolContext, 'secrets' | 'environment'>;
  readonly #start: Buffer[] = [];
  readonly #end: Buffer[] = [];
  #total = 0;
  #endBytes = 0;
  #dropped = 0;
  /** The whole lines that the model has been given. */
  #seen = '';
  /** The last search that failed, which is not repeated until there is more output. */
  #missed = '';

  constructor(stream: Readable, context: Pick<ToolContext, 'secrets' | 'environment'>) {
    this.#context = context;
    stream.on('data', (chunk: Buffer) => this.#add(chunk));
  }

  /** What is new since the last read. Output that is not `finished` may stop in the middle of a key. */
  async read(finished: boolean): Promise<string> {
    return this.#show(this.#toText(finished));
  }

  /** As `read`, but only if the new output holds this text, in any letter case. */
  async readIfHolding(awaited = ''): Promise<string | undefined> {
    const search = `${this.#total} ${awaited}`;
    if (search === this.#missed) return undefined;
    const text = this.#toText(false);
    if (this.#unseen(text).toLowerCase().includes(awaited.toLowerCase())) return this.#show(text);
    this.#missed = search;
    return undefined;
  }

  #add(chunk: Buffer): void {
    if (this.#total < KEPT_BYTES) {
      this.#start.push(chunk);
    } else {
      this.#end.push(chunk);
      this.#endBytes += chunk.length;
      while (this.#endBytes > KEPT_BYTES) {
        const { length } = this.#end.shift()!;
        this.#endBytes -= length;
        this.#dropped += length;
      }
    }
    this.#total += chunk.length;
  }

  #toText(finished: boolean): string {
    const { secrets } = this.#context;
    // A key is masked both before and after the cleaning, since that may alter a key or join the parts of one.
    const clean = (bytes: Buffer): string => asInTerminal(secrets.mask(bytes.toString()));
    if (this.#dropped === 0) {
      const text = clean(Buffer.concat([...this.#start, ...this.#end]));
      return finished ? secrets.mask(text) : secrets.maskPart(text);
    }
    // The characters beside the gap go too, as they may be too few to recognise as part of a key.
    const start = secrets.maskPart(clean(Buffer.concat(this.#start))).slice(0, -MASK.length);
    const end = secrets.maskPart(clean(fromWholeCharacter(Buffer.concat(this.#end)))).slice(MASK.length);
    return `${withNote(start, `${this.#dropped} bytes were not kept here.`)}\n${end}`.toWellFormed();
  }

  #unseen(text: string): string {
    return text.startsWith(this.#seen) ? text.slice(this.#seen.length) : text;
  }

  async #show(text: string): Promise<string> {
    const unseen = this.#unseen(text);
    this.#seen = text.slice(0, text.lastIndexOf('\n') + 1);
    const shown = head(unseen).length === unseen.length ? unseen : await this.#shorten(unseen);
    return shown.includes('\ufffd') && !this.#isUtf8() ? withNote(shown, NOT_UTF8_NOTE) : shown;
  }

  #isUtf8(): boolean {
    // Output with a gap is cut through characters, so it cannot be judged.
    return this.#dropped > 0 || isUtf8(Buffer.concat([...this.#start, ...this.#end]));
  }

  async #shorten(text: string): Promise<string> {
    const start = head(text, SHOWN_START.lines, SHOWN_START.bytes);
    const end = tail(text, SHOWN_END.lines, SHOWN_END.bytes);
    const lineOf = (index: number): number => 1 + countBreaks(text.slice(0, index));
    const range = `${lineOf(start.length)}-${lineOf(text.length - end.length - 1)} of ${lineOf(text.length - 1)}`;
    const rest = await this.#context.environment.savedOutputs.save(text).then(
      (path) => `The read and grep tools can open all of it: ${path}`,
      () => 'To see them, send the output to a file and read that.',
    );
    return `${withNote(start, `Lines ${range} are left out. ${rest}`)}\n${end}`;
  }
}

/** Drops colours, and of a line that was redrawn after a carriage return, all but the last state. */
function asInTerminal(output: string): string {
  const text = stripVTControlCharacters(output);
  if (!text.includes('\r')) return text;
  return text.replace(/[^\n]+/g, (line: string, at: number) => {
    let end = line.length;
    while (line[end - 1] === '\r') end--;
    const ending = end < line.length && text[at + line.length] === '\n' ? '\r' : '';
    return line.slice(line.lastIndexOf('\r', end - 1) + 1, end) + ending;
  });
}
