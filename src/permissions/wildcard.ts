export type Matcher = (text: string) => boolean;

/** `*` stands for any text. Each piece between stars is looked for once, so no pattern can make it backtrack. */
export function wildcard(pattern: string): Matcher {
  const [first = '', ...pieces] = pattern.split('*');
  const last = pieces.pop();
  if (last === undefined) return (text) => text === pattern;
  return (text) => {
    if (!text.startsWith(first) || !text.endsWith(last)) return false;
    let at = first.length;
    for (const piece of pieces) {
      at = text.indexOf(piece, at);
      if (at < 0) return false;
      at += piece.length;
    }
    return at <= text.length - last.length;
  };
}

/** A `?`, a set such as `[a-z]` or `[!a]`, or any other single character. */
const TOKEN = /\[([!^]?)([^[\]/]+)\]|./gsu;

/**
 * As `wildcard`, with `?` for one character and `[a-z]` for one of a set. A set also matches its own text, as the folder
 * `[id]` does. No piece between stars has two ways to match, so this cannot backtrack either.
 */
export function glob(pattern: string): Matcher {
  if (!/[?[]/.test(pattern)) return wildcard(pattern);
  const sources = pattern.split('*').map((piece) => piece.replace(TOKEN, tokenSource));
  const last = sources.length - 1;
  const pieces = sources.map(
    (source, at) => new RegExp(`${at === 0 ? '^' : ''}${source}${at === last ? '$' : ''}`, 'gsu'),
  );
  return (text) => {
    let at = 0;
    return pieces.every((piece) => {
      piece.lastIndex = at;
      const found = piece.test(text);
      at = piece.lastIndex;
      return found;
    });
  };
}

function tokenSource(token: string, negated?: string, set?: string): string {
  if (set === undefined) return token === '?' ? '.' : escaped(token);
  const members = set.replace(/(.)-(.)|./gsu, (text, from?: string, to?: string) =>
    from && to && from.codePointAt(0)! <= to.codePointAt(0)! ? `${escaped(from)}-${escaped(to)}` : escaped(text),
  );
  return `(?:${escaped(token)}|(?!\\[)[${negated ? '^' : ''}${members}])`;
}

function escaped(text: string): string {
  return text.replace(/./gsu, (character) => `\\u{${character.codePointAt(0)!.toString(16)}}`);
}
