/* oxlint-disable no-control-regex */
const COLOURS = /\x1b\[[\d;]{0,40}m/g;
/** Controls but newline and tab, line separators, and the marks that reorder what is shown. */
const UNSAFE = /[\0-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]/g;
/** CI runners obey log lines such as `::add-mask::`, `##[error]` and `##vso[task.complete]`, but not `std::error::Error`. */
const CI_COMMAND =
  /(?<!\w):(?=:(?:(?:add|remove|save|set|stop)-[a-z]+|debug|echo|(?:end)?group|error|notice|warning)(?: |::))|##(?:vso|teamcity)?(?=\[)/gi;

function spellOut(character: string): string {
  const hex = character.charCodeAt(0).toString(16);
  return hex.length > 2 ? `\\u${hex}` : `\\x${hex.padStart(2, '0')}`;
}

/** Text that a terminal or a CI log shows and never obeys. Colours are dropped, and other controls spelled out. */
export function printable(text: string): string {
  return text.replace(COLOURS, '').replaceAll('\r\n', '\n').replace(UNSAFE, spellOut).replace(CI_COMMAND, '$&\\');
}

/** At most `max` characters, the last of them an ellipsis if any were cut. */
export function clip(text: string, max: number): string {
  if (text.length <= max) return text;
  return max < 1 ? '' : `${text.slice(0, max - 1).replace(/[\ud800-\udbff]$/, '')}…`;
}

/** Printable, on one line, and at most `max` characters long. */
export function oneLine(text: string, max: number): string {
  // Only the start can be shown, so a huge text is not worked through.
  const start = clip(text.trimStart(), max * 8 + 1000);
  return clip(printable(start.replace(/\s+/g, ' ')).trim(), max);
}

/** One word of a shell command, in quotes only if it needs them. */
export function quoteForShell(word: string): string {
  return /^[\w:./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`;
}

/** Text that Markdown shows as it is, whatever fences it holds. */
export function fenced(text: string, language = ''): string {
  const longest = (text.match(/`{3,}/g) ?? []).reduce((most, { length }) => Math.max(most, length), 2);
  const fence = '`'.repeat(longest + 1);
  return `${fence}${language}\n${text.replace(/\n$/, '')}\n${fence}`;
}

/** Lays rows out as lines of padded cells. A very long cell shifts the rest of its own line, and does not widen the others. */
export function alignColumns(rows: string[][], isRightAligned: (column: number) => boolean = () => false): string[] {
  const widths: number[] = [];
  for (const cells of rows) {
    for (const [at, { length }] of cells.entries()) widths[at] = Math.max(widths[at] ?? 0, length > 80 ? 0 : length);
  }
  const pad = (cell: string, at: number): string =>
    isRightAligned(at) ? cell.padStart(widths[at]!) : cell.padEnd(widths[at]!);
  return rows.map((cells) =>
    cells
      .map(pad)
      .join('  ')
      .replaceAll(/[\n\t]/g, ' ')
      .trimEnd(),
  );
}

/** `1,204`. `toLocaleString` would load locale data, which costs every run milliseconds. */
export function formatCount(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** `1 span`, `1,204 spans`. */
export function plural(count: number, noun: string): string {
  return `${formatCount(count)} ${noun}${count === 1 ? '' : 's'}`;
}
