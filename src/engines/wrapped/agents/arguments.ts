// Reads another program's command line, as far as is needed to add an option or to replace the prompt.

/** An option that is in neither list takes the next word as its value, unless that word is an option too. */
export interface Syntax {
  /** Options that take no value. */
  switches: readonly string[];
  /** Options that take every word up to the next option. */
  lists?: readonly string[];
}

/** An option with its values, or one positional word. */
export interface Argument {
  option?: string;
  value?: string;
  words: string[];
}

const isOption = (word: string): boolean => /^--?[a-z][\w-]*(=|$)/i.test(word);

export function parseArguments(args: readonly string[], { switches, lists = [] }: Syntax): Argument[] {
  const parsed: Argument[] = [];
  for (let at = 0; at < args.length;) {
    const word = args[at++]!;
    if (word === '--') return [...parsed, { words: args.slice(at - 1) }];
    if (!isOption(word)) {
      parsed.push({ words: [word] });
      continue;
    }
    const [, option = word, attached] = /^(.*?)=(.*)/s.exec(word) ?? [];
    const words = [word];
    const most = attached !== undefined || switches.includes(option) ? 0 : lists.includes(option) ? Infinity : 1;
    while (words.length <= most && at < args.length && args[at] !== '--' && !isOption(args[at]!)) {
      words.push(args[at++]!);
    }
    parsed.push({ option, value: attached ?? words[1], words });
  }
  return parsed;
}

/** The last use of an option that has one of these names. */
export function findOption(parsed: Argument[], ...names: string[]): Argument | undefined {
  return parsed.findLast(({ option }) => option !== undefined && names.includes(option));
}

/** The command line without these options. */
export function omitOptions(parsed: Argument[], ...names: string[]): string[] {
  return parsed.filter(({ option = '' }) => !names.includes(option)).flatMap(({ words }) => words);
}

/** The options alone, less these. The prompt and any subcommand are left out. */
export function listOptions(parsed: Argument[], ...except: string[]): string[] {
  return omitOptions(
    parsed.filter(({ option }) => option !== undefined),
    ...except,
  );
}
