// Long text with most of it folded. The folds are `<details>`, so they open without scripts too.
import type { ComponentChild, VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import { reportsFailure } from '../../util/failure-lines.ts';
import { plural } from '../../util/text.ts';

/** A line, or a piece of one that is too long to count as a single line. */
const LINE = /[^\n]{0,300}\n|[^\n]{1,300}/gu;
const SHOWN_LINES = 14;
/** Around the first report of a failure. */
const [LINES_BEFORE, LINES_AFTER] = [1, 12];
/** Fewer lines than this are not worth a fold. */
const MIN_FOLD = 5;

type Range = [from: number, to: number];

/** The end of a command's output, and its first failure if the end has none, as with a runner that ends on its counts. */
function chooseEnd(lines: string[], hasFailed: boolean): Range[] {
  const tail = Math.max(0, lines.length - SHOWN_LINES);
  const end: Range = [tail, lines.length];
  if (!hasFailed || lines.slice(tail).some(reportsFailure)) return [end];
  const first = lines.findIndex(reportsFailure);
  return first === -1 ? [end] : [[Math.max(0, first - LINES_BEFORE), Math.min(tail, first + LINES_AFTER)], end];
}

function markFailure(line: string): ComponentChild {
  return reportsFailure(line) ? <span class="failure-line">{line}</span> : line;
}

export interface OutputProps {
  text: string;
  /** Shows the end in place of the start. */
  fromEnd?: boolean;
  /** Points out the lines that report a failure. */
  hasFailed?: boolean;
}

export function Output({ text, fromEnd = false, hasFailed = false }: OutputProps): VNode {
  return useMemo(() => {
    const lines = text.trimEnd().match(LINE) ?? [];
    const parts: VNode[] = [];
    let done = 0;
    const show = (to: number): void => {
      const shown = lines.slice(done, to);
      if (shown.length > 0) parts.push(<pre>{hasFailed ? shown.map(markFailure) : shown.join('')}</pre>);
      done = to;
    };
    const fold = (to: number): void => {
      if (to - done < MIN_FOLD) return;
      parts.push(
        <details>
          <summary>{plural(to - done, done === 0 ? 'earlier line' : 'more line')}</summary>
          <pre>{lines.slice(done, to).join('')}</pre>
        </details>,
      );
      done = to;
    };
    for (const [from, to] of fromEnd ? chooseEnd(lines, hasFailed) : [[0, SHOWN_LINES] as Range]) {
      fold(from);
      show(to);
    }
    fold(lines.length);
    show(lines.length);
    return <div class="output">{parts}</div>;
  }, [text, fromEnd, hasFailed]);
}
