// Turns what a command prints into text for the model: masked, as a terminal would leave it, and of a bounded size.
import { isUtf8 } from 'node:buffer';
import type { Readable } from 'node:stream';
import { MASK } from '../core/secrets.ts';
import { MIB } from '../util/bytes.ts';
import { asInTerminal } from '../util/command-text.ts';
import { reportsFailure } from '../util/failure-lines.ts';
import { clip } from '../util/text.ts';
import {
  countBreaks,
  fromWholeCharacter,
  head,
  NOT_UTF8_NOTE,
  numberLines,
  splitLines,
  tail,
  withNote,
} from './output.ts';
import type { ToolContext } from './tool.ts';

/** This much of each end is kept, however much a command prints. */
const KEPT_BYTES = 8 * MIB;
/** Output over the limit for one result is cut to these, since the model can search the rest. */
const SHOWN_START = { lines: 100, bytes: 8 * 1024 };
const SHOWN_END = { lines: 400, bytes: 24 * 1024 };
const FAILURES = { lines: 100, bytes: 8 * 1024, columns: 500, before: 2, after: 20 };
const MAX_SEARCHED_LINES = 500_000;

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
    const add = (chunk: Buffer): void => this.#add(chunk);
    // A process is remembered for longer than its output is needed.
    stream.on('data', add).once('close', () => stream.off('data', add));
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
    const findLineNumber = (index: number): number => 1 + countBreaks(text.slice(0, index));
    const range = `${findLineNumber(start.length)}-${findLineNumber(text.length - end.length - 1)} of ${findLineNumber(text.length - 1)}`;
    const rest = await this.#context.environment.savedOutputs.save(text).then(
      (path) => `The read and grep tools can open all of it: ${path}`,
      () => 'To see them, send the output to a file and read that.',
    );
    const failures = excerptFailures(text.slice(start.length, text.length - end.length), findLineNumber(start.length));
    const middle = failures && `[Among them:]\n${failures}[The output ends:]\n`;
    return `${withNote(start, `Lines ${range} are left out. ${rest}`)}\n${middle}${end}`;
  }
}

/** Numbered lines around the first reports of a failure, which would otherwise cost the model a turn to look for. */
function excerptFailures(text: string, firstNumber: number): string {
  const lines = text.split('\n', MAX_SEARCHED_LINES);
  const shown: string[] = [];
  let next = 0;
  for (const [at, line] of lines.entries()) {
    if (shown.length >= FAILURES.lines) break;
    if (at < next || !reportsFailure(clip(line, FAILURES.columns))) continue;
    const from = Math.max(next, at - FAILURES.before);
    next = at + FAILURES.after + 1;
    const clipped = lines.slice(from, next).map((each) => `${clip(each, FAILURES.columns)}\n`);
    shown.push(...splitLines(numberLines(clipped, firstNumber + from)));
  }
  return head(shown.join(''), FAILURES.lines, FAILURES.bytes);
}
