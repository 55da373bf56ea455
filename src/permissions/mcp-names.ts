/** What every provider accepts. */
const MAX_LENGTH = 64;

/**
 * A distinct, legal name for each `[server, tool]`. It is SERVER_TOOL where that is free and short enough, and
 * otherwise ends in a hash of the pair, so that permission rules can rely on it from run to run.
 */
export function assignToolNames(pairs: [server: string, tool: string][], reserved: string[]): string[] {
  const taken = new Set(reserved);
  const claim = (name: string): string | undefined =>
    name.length > MAX_LENGTH || taken.has(name) ? undefined : (taken.add(name), name);
  // A name that needs no change has the first claim on itself.
  const unchanged = pairs.map((pair) =>
    legalToolName(pair) === pair.join('_') ? claim(legalToolName(pair)) : undefined,
  );
  return pairs.map((pair, index) => {
    let name = unchanged[index] ?? claim(legalToolName(pair));
    for (let salt = 0; !name; salt++) {
      const hash = process
        .getBuiltinModule('node:crypto')
        .createHash('sha256')
        .update(JSON.stringify([pair, salt]))
        .digest('hex')
        .slice(0, 8);
      name = claim(`${legalToolName(pair).slice(0, MAX_LENGTH - hash.length - 1)}_${hash}`);
    }
    return name;
  });
}

/** Joins a server and a tool into a name that has only the characters that providers accept. */
export function legalToolName(pair: string[]): string {
  return pair
    .join('_')
    .replaceAll(/[^\w-]/gu, '_')
    .replace(/^(?![A-Za-z])/, 'mcp_');
}
