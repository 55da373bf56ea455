// Parses the patch format that OpenAI's models are trained on.
import { Failure } from '../../protocol/failure.ts';

const MAX_FILES = 200;
const FILE_HEADER = /^\*\*\* (Add|Update|Delete) File: *(\S.*)$/;

export interface Hunk {
  /** The lines after `@@`, which lead to the place one after another. */
  anchors: string[];
  lines: { sign: ' ' | '-' | '+'; text: string }[];
  isAtEnd: boolean;
}

export type FilePatch =
  | { action: 'add'; path: string; content: string }
  | { action: 'delete'; path: string }
  | { action: 'update'; path: string; moveTo: string | undefined; hunks: Hunk[] };

/** Throws `tool_invalid_input`, with the line at fault. */
export function parsePatch(patch: string): FilePatch[] {
  const lines = patch.split(/\r?\n/);
  const begin = lines.findIndex((line) => line.trim() === '*** Begin Patch');
  const end = lines.findLastIndex((line) => line.trim() === '*** End Patch');
  // Models also wrap a patch in a code fence or a here-document, but a change outside the markers would be lost.
  const outside = [...lines.slice(0, begin), ...lines.slice(end + 1)];
  if (begin < 0 || end < begin || outside.some((line) => FILE_HEADER.test(line))) {
    throw invalid('A patch starts with the line "*** Begin Patch" and ends with the line "*** End Patch".');
  }
  const files: FilePatch[] = [];
  for (let at = begin + 1; at < end; at++) {
    const line = lines[at]!;
    const [, action, path] = FILE_HEADER.exec(line.trimEnd()) ?? [];
    if (path) {
      startFile(files, action!, path);
      continue;
    }
    // Empty lines before a header only set it apart.
    let next = at;
    while (lines[next] === '') next++;
    const isSeparator = next > at && (next === end || /^(@@|\*\*\* (?!End of File))/.test(lines[next]!));
    for (const each of isSeparator ? [] : lines.slice(at, Math.max(next, at + 1))) {
      const expected = addLine(files.at(-1), each);
      if (expected) throw invalid(`Line ${at + 1} of the patch must ${expected}.`);
    }
    at = Math.max(at, next - 1);
  }
  if (files.length === 0) throw invalid('The patch names no file.');
  for (const file of files) {
    if (file.action !== 'update') continue;
    file.hunks = file.hunks.filter((hunk) => hunk.lines.length > 0);
    const changes = file.hunks.some((hunk) => hunk.lines.some(({ sign }) => sign !== ' '));
    if (!changes && !file.moveTo) throw invalid(`The patch has no change for ${file.path}. Mark lines with - or +.`);
  }
  return files;
}

function startFile(files: FilePatch[], action: string, path: string): void {
  if (files.length >= MAX_FILES) throw invalid(`A patch may name ${MAX_FILES} files. Split it.`);
  const last = files.at(-1);
  // Deleting a file and adding it again is how these models rewrite it.
  if (action === 'Add' && last?.action === 'delete' && last.path === path) files.pop();
  if (action === 'Add') files.push({ action: 'add', path, content: '' });
  else if (action === 'Delete') files.push({ action: 'delete', path });
  else files.push({ action: 'update', path, moveTo: undefined, hunks: [] });
}

/** Adds a line to the file's patch, or returns what was expected in its place. */
function addLine(file: FilePatch | undefined, line: string): string | undefined {
  if (!file || file.action === 'delete') return 'start with "*** Add File:", "*** Update File:" or "*** Delete File:"';
  if (file.action === 'add') {
    if (line !== '' && !line.startsWith('+')) return 'start with +, as each line of a new file does';
    file.content += `${line.slice(1)}\n`;
    return undefined;
  }
  const { hunks } = file;
  const moveTo = /^\*\*\* Move to: *(\S.*)$/.exec(line.trimEnd())?.[1];
  if (moveTo && hunks.length === 0 && !file.moveTo) {
    file.moveTo = moveTo;
    return undefined;
  }
  if (hunks.length === 0 || (line.startsWith('@@') && hunks.at(-1)!.lines.length > 0)) {
    hunks.push({ anchors: [], lines: [], isAtEnd: false });
  }
  const hunk = hunks.at(-1)!;
  const sign = line[0] ?? ' ';
  if (line.startsWith('@@')) {
    // The line numbers of a unified diff's header are ignored.
    const anchor = line
      .replace(/^@@( -[\d,]+ \+[\d,]+ @@)?/, '')
      .replace(/@@\s*$/, '')
      .trim();
    if (anchor) hunk.anchors.push(anchor);
  } else if (line.trimEnd() === '*** End of File') hunk.isAtEnd = true;
  else if (sign === ' ' || sign === '-' || sign === '+') hunk.lines.push({ sign, text: line.slice(1) });
  else return 'start with a space, - or +, or be a header';
  return undefined;
}

function invalid(message: string): Failure {
  return new Failure('tool_invalid_input', message);
}
