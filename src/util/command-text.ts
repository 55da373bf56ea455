// Reads what commands print.
import { stripVTControlCharacters } from 'node:util';

/** No real sequence starts like this, and Node would take quadratic time over it. */
// oxlint-disable-next-line no-control-regex
const ENDLESS_ESCAPE = /[\x1b\x9b](?=[[\]()#;?]{16})/g;

/** Drops a terminal's escape sequences, such as colours. */
export function stripEscapes(text: string): string {
  return stripVTControlCharacters(text.replace(ENDLESS_ESCAPE, ''));
}

/** Drops colours, and of a line that was redrawn after a carriage return, all but the last state. */
export function asInTerminal(output: string): string {
  const text = stripEscapes(output);
  if (!text.includes('\r')) return text;
  return text.replace(/[^\n]+/g, (line: string, at: number) => {
    let end = line.length;
    while (line[end - 1] === '\r') end--;
    const ending = end < line.length && text[at + line.length] === '\n' ? '\r' : '';
    return line.slice(line.lastIndexOf('\r', end - 1) + 1, end) + ending;
  });
}
