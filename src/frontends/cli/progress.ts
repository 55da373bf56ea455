import { printable } from '../../util/text.ts';
import { stderr, stdout } from './outlet.ts';

const STYLES = { plain: '', dim: '2', red: '31', green: '32', yellow: '33' };
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const CLEAR_LINE = '\r\x1b[2K';
/** The terminal cuts the status at its edge, since only it knows how wide each character is. */
const WRAP = { off: '\x1b[?7l', on: '\x1b[?7h' };

export type Style = keyof typeof STYLES;

/** The screen that stdout and stderr share: whole lines, streamed text, and a status line that stays at the bottom. */
export class Progress {
  #status: (() => string) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #frame = 0;
  #statusShown = false;
  /** Where streamed text has left a line unfinished. */
  #unfinished: typeof stdout | undefined;

  line(text: string, style: Style = 'plain'): void {
    this.#makeRoom();
    stderr().write(`${styled(printable(text), style)}\n`);
  }

  stream(text: string, to: typeof stdout, style: Style = 'plain'): void {
    if (this.#unfinished !== to) this.#makeRoom();
    // A CRLF may be split between two pieces.
    const shown = printable(text.replace(/\r$/, ''));
    to().write(to === stderr ? styled(shown, style) : shown);
    this.#unfinished = text.endsWith('\n') ? undefined : to;
  }

  /** Only a terminal shows it. With nothing given, it goes away. */
  status(describe?: () => string): void {
    this.#status = describe;
    clearInterval(this.#timer);
    if (describe && stderr().isTTY) this.#timer = setInterval(() => this.#draw(), 100).unref();
    else this.#makeRoom();
  }

  /** Ends a streamed line, so that the status can show beneath it. */
  endLine(): void {
    if (this.#unfinished) this.#makeRoom();
  }

  #draw(): void {
    if (this.#unfinished) return;
    const text = `${SPINNER[this.#frame++ % SPINNER.length]} ${this.#status?.()}`;
    stderr().write(CLEAR_LINE + WRAP.off + styled(text, 'dim') + WRAP.on);
    this.#statusShown = true;
  }

  #makeRoom(): void {
    if (this.#statusShown) stderr().write(CLEAR_LINE);
    this.#unfinished?.().write('\n');
    this.#statusShown = false;
    this.#unfinished = undefined;
  }
}

function styled(text: string, style: Style): string {
  return style !== 'plain' && stderr().hasColors ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}
