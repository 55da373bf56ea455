// Reads what commands print.
import { stripVTControlCharacters } from 'node:util';

const FAILURE =
  /\b(FAIL(ED|URES?)?|ERRORS?|Traceback|panicked)\b|^\s*(not ok|panic:|[✗✖×●])|\berror(\[\w+\])?:|: error\b|\w(Error|Exception)\b|\d+ failing/;
/** A test that passes may have "error" in its name. */
const SUCCESS = /^\s*(ok\b|[✓✔]|--- PASS|=== RUN|# Subtest)|\bPASS(ED)?\b|\.\.\. ok$/;

/** Whether a line looks like a test runner's or a compiler's report of a failure. */
export function reportsFailure(line: string): boolean {
  return FAILURE.test(line) && !SUCCESS.test(line);
}

/** Drops colours, and of a line that was redrawn after a carriage return, all but the last state. */
export function asInTerminal(output: string): string {
  const text = stripVTControlCharacters(output);
  if (!text.includes('\r')) return text;
  return text.replace(/[^\n]+/g, (line: string, at: number) => {
    let end = line.length;
    while (line[end - 1] === '\r') end--;
    const ending = end < line.length && text[at + line.length] === '\n' ? '\r' : '';
    return line.slice(line.lastIndexOf('\r', end - 1) + 1, end) + ending;
  });
}
