import { diffWordsWithSpace } from 'diff';
import type { ComponentChild, VNode } from 'preact';
import { useState } from 'preact/hooks';
import { clip, printable } from '../../util/text.ts';
import type { DiffHunk } from './changed-files.ts';
import { ShowMore } from './show-more.tsx';

const FIRST_LINES = 200;
const MORE_LINES = 2000;
const MAX_LINE_LENGTH = 2000;
/** Lines that differ by more words than this are not compared word by word. */
const MAX_WORD_EDITS = 16;
const LINE_CLASSES: Record<string, string> = { '+': 'added', '-': 'removed', '\\': 'remark' };

const readLine = (line: string): string => printable(clip(line.slice(1).replace(/\r$/, ''), MAX_LINE_LENGTH));

/** For each line that replaces another, or is replaced by one, the index of that other line. */
function pairLines(lines: string[]): Map<number, number> {
  const pairs = new Map<number, number>();
  const signs = lines.map((line) => line[0] ?? ' ').join('');
  for (const { index, 1: removed, 2: added } of signs.matchAll(/(-+)(\+*)/g)) {
    if (removed!.length !== added!.length) continue;
    for (let at = index; at < index + removed!.length; at++)
      pairs.set(at, at + added!.length).set(at + added!.length, at);
  }
  return pairs;
}

function markWords(line: string, other: string | undefined): ComponentChild {
  const text = readLine(line);
  const words = other && diffWordsWithSpace(readLine(other), text, { maxEditLength: MAX_WORD_EDITS });
  if (!words) return text;
  return words.filter(({ removed }) => !removed).map(({ added, value }) => (added ? <mark>{value}</mark> : value));
}

function HunkLines({ start, lines }: DiffHunk): VNode {
  const pairs = pairLines(lines);
  let [before, after] = start ?? [0, 0];
  return (
    <div class={start ? 'hunk numbered' : 'hunk'}>
      {lines.map((line, at) => {
        const sign = line[0] ?? ' ';
        const numbers = [' -'.includes(sign) && before++, ' +'.includes(sign) && after++];
        return (
          <div class={LINE_CLASSES[sign]}>
            {start && numbers.map((number) => <span class="number">{number}</span>)}
            <span class="sign">{sign}</span>
            <span>{markWords(line, lines[pairs.get(at) ?? -1])}</span>
          </div>
        );
      })}
    </div>
  );
}

export function Diff({ hunks }: { hunks: DiffHunk[] }): VNode {
  const [limit, setLimit] = useState(FIRST_LINES);
  let total = 0;
  const shown = hunks.map(({ start, lines }) => {
    const room = limit - total;
    total += lines.length;
    return room > 0 && <HunkLines start={start} lines={lines.slice(0, room)} />;
  });
  return (
    <div class="diff">
      {shown}
      <ShowMore left={total - limit} noun="line" onClick={() => setLimit(limit + MORE_LINES)} />
    </div>
  );
}
