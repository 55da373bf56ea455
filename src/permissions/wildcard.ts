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

export function anyOf(patterns: string[]): Matcher {
  const matchers = [...new Set(patterns)].map(wildcard);
  return (text) => matchers.some((matches) => matches(text));
}
