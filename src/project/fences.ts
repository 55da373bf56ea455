const FENCE = /^[ \t>]*(`{3,}(?=[^`]*$)|~{3,})(.*)/s;

/** Cuts Markdown into prose and fenced code. The pieces join to give the text again. */
export function splitFences(markdown: string): { text: string; fenced: boolean }[] {
  const pieces = [{ text: '', fenced: false }];
  let opening: string | undefined;
  for (const line of markdown.split(/(?<=\n)/)) {
    const [, marker, rest = ''] = FENCE.exec(line) ?? [];
    const closes = opening !== undefined && marker?.startsWith(opening) && !rest.trim();
    if (marker && opening === undefined) {
      opening = marker;
      pieces.push({ text: '', fenced: true });
    }
    pieces.at(-1)!.text += line;
    if (closes) {
      opening = undefined;
      pieces.push({ text: '', fenced: false });
    }
  }
  return pieces;
}
