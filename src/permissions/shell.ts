import { homedir } from 'node:os';
import { basename, isAbsolute, resolve } from 'node:path';
import {
  type Command,
  type CommandArgument,
  forEachChild,
  parse,
  type Redirect,
  type SyntaxNode,
  type WordPart,
} from 'unbash';
import { Failure } from '../protocol/failure.ts';
import { linkNames, realPath } from '../util/paths.ts';
import type { Access } from './access.ts';
import { UNKNOWN } from './layer.ts';
import { singleSpaced } from './patterns.ts';

const MAX_NESTING = 200;
/** Commands and redirections together. */
const MAX_PARTS = 1000;
/** Counted before parsing, whose time grows with the square of their depth. */
const MAX_SUBSTITUTIONS = 2000;
/** How deep `bash -c` and `eval` are followed. */
const MAX_INNER_SHELLS = 4;
const SPLIT_EXPANSION = /\$\\\n/;
const NOT_FILES = /^\/dev\/(null|zero|u?random)$/;
const STREAMS = /^\/dev\/(stdin|stdout|stderr|fd\/\d+)$/;

/** A shell word with its quotes removed. */
interface ShellWord {
  /** Expansions stay as they were written. */
  text: string;
  /** The same, or what comes before the first expansion and then `UNKNOWN`. */
  known: string;
}

/** Commands that run their arguments. */
const WRAPPERS = /^(builtin|command|doas|env|exec|nice|nohup|setsid|stdbuf|sudo|time|timeout|xargs)$/;
const SHELLS = /^(ba|da|z)?sh$/;
/** How many commands are looked for behind wrappers, before any is taken to be possible. */
const MAX_WRAPPED = 8;

/** The permissions that a shell line needs: each command in it, and each file that it redirects to or from. */
export function findShellAccess(line: string, cwd: string): Access[] {
  const access = new ShellLine(line, cwd, 0).access;
  return access.some(({ permission }) => permission === 'bash')
    ? access
    : [{ permission: 'bash', patterns: [singleSpaced(line)] }, ...access];
}

class ShellLine {
  readonly access: Access[] = [];
  /** Where the shell is, if every `cd` so far has worked. */
  #cwd: string;
  readonly #start: string;
  #moves = false;
  readonly #relative: string[] = [];
  readonly #streams: string[] = [];
  readonly #shells: number;

  constructor(line: string, cwd: string, shells: number) {
    this.#cwd = this.#start = cwd;
    this.#shells = shells;
    if (line.split(/[$<>]\(/).length - 1 > MAX_SUBSTITUTIONS) refuse('it has too many substitutions');
    this.#visit(parse(line), line, 0);
    // In a loop or a function, even a later `cd` decides where a relative path leads.
    if (this.#moves) for (const redirect of this.#relative) this.#needShell(redirect);
    // `1< file > /dev/stdout` opens that file again, for writing.
    const opensFiles = this.access.some(({ permission }) => permission !== 'bash');
    if (opensFiles) for (const redirect of this.#streams) this.#needShell(redirect);
  }

  #visit(node: SyntaxNode, source: string, depth: number): void {
    if (depth > MAX_NESTING) refuse('it is nested too deeply');
    if (this.access.length > MAX_PARTS) refuse('it has too many commands');
    if (node.type === 'Script' && node.errors?.length) refuse(node.errors[0]!.message);
    if ('script' in node && !node.script) refuse('a substitution could not be read');
    const text = (node.type === 'Script' && node.source) || source;
    const cwd = this.#cwd;
    if (hasHiddenEffect(node)) this.#needShell(text.slice(node.pos, 'wordlist' in node ? node.name.end : node.end));
    if (mayHideExpansion(node)) this.#needShell(text.slice(node.pos, node.end), [UNKNOWN]);
    if (node.type === 'Command') this.#command(node);
    if (node.type === 'Redirect') this.#redirect(node);
    forEachChild(node, (child) => this.#visit(child, text, depth + 1));
    if (node.type === 'Command') this.#follow(node);
    if (node.type === 'Subshell' || node.type === 'Script') this.#cwd = cwd;
  }

  #command({ prefix, name, args }: Command): void {
    const assignments = prefix.filter((part) => part.type === 'Assignment').map(parseWord);
    const words = name ? [name, ...args].map(parseWord) : [];
    if (assignments.length + words.length === 0) return;
    const commands = findCommands(words);
    this.#moves ||= commands.some(([first]) => /^(cd|pushd|popd)$/.test(first!.text));
    const aliases = [...commands.flatMap(spellings), ...this.#inner(commands.map(findInnerScript).find(Boolean))];
    // Unquoted, a program named "npm test" would pass for npm.
    const texts = words.map(({ text }, at) => (at === 0 && /^$|\s/.test(text) ? `"${text}"` : text));
    this.#needShell([...assignments.map(({ text }) => text), ...texts].join(' '), aliases);
  }

  /** The commands in the text that `bash -c` or `eval` is given. */
  #inner(script: string | undefined): string[] {
    if (script === undefined) return [];
    if (this.#shells === MAX_INNER_SHELLS) refuse('it has too many shells inside each other');
    const { access } = new ShellLine(script, this.#cwd, this.#shells + 1);
    return access.flatMap(({ permission, aliases = [] }) => (permission === 'bash' ? aliases : []));
  }

  #follow({ name, args: [folder] }: Command): void {
    if (name?.value !== 'cd' || !folder) return;
    // The shell starts in the real folder, however that was named, so its first `cd ..` starts there too.
    const from = this.#cwd === this.#start ? realPath(this.#start, '.') : this.#cwd;
    this.#cwd = resolve(from, withHome(parseWord(folder)));
  }

  #redirect({ operator, target }: Redirect): void {
    if (!target) return refuse('a redirection has no target');
    if (target.parts?.length === 1 && target.parts[0]!.type === 'ProcessSubstitution') return;
    const file = parseWord(target);
    if (operator.endsWith('&') && /^(\d+-?|-)$/.test(file.text)) return;
    if (NOT_FILES.test(file.text)) return;
    const redirect = `${operator} ${file.text}`;
    if (STREAMS.test(file.text)) return void this.#streams.push(redirect);
    // A path that is only known later needs a shell that may do anything. It is judged as written besides.
    if (file.known.endsWith(UNKNOWN) || target.text.startsWith('~')) this.#needShell(redirect);
    else if (!isAbsolute(file.text)) this.#relative.push(redirect);
    const path = withHome(file);
    const named = { patterns: [realPath(this.#cwd, path)], aliases: linkNames(this.#cwd, path) };
    if (operator.startsWith('<')) this.access.push({ permission: 'read', ...named });
    if (operator.includes('>')) this.access.push({ permission: 'edit', ...named });
  }

  #needShell(pattern: string, aliases?: string[]): void {
    this.access.push({ permission: 'bash', patterns: [singleSpaced(pattern)], aliases: aliases?.map(singleSpaced) });
  }
}

/** Syntax that sets a variable such as PATH, or evaluates a variable's text as code. It is judged as a command. */
function hasHiddenEffect(node: SyntaxNode): boolean {
  switch (node.type) {
    case 'ArithmeticExpansion':
      return /[^\d\s()+*/%-]/.test(node.text.slice(1));
    case 'ParameterExpansion':
      return (
        node.prefix === '!' ||
        // The parser does not find every substitution in here.
        /[`(]/.test(node.text) ||
        (node.index !== undefined && !/^(\d+|[@*])$/.test(node.index.text)) ||
        /^(:?=|:|@)$/.test(node.operation?.operator ?? '') ||
        node.operation?.type === 'Unknown'
      );
    case 'For':
    case 'Select':
      return /[A-Z_]/.test(node.name.value);
    default:
      return /^(ArithmeticCommand|ArithmeticFor|TestCommand|Coproc|FileDescriptorVariable)$/.test(node.type);
  }
}

/** Text in which bash may find an expansion that the parser does not. It could run any command. */
function mayHideExpansion(node: SyntaxNode): boolean {
  switch (node.type) {
    // Within double quotes or a here-document, the single quotes of `${x:-'$[y]'}` quote nothing.
    case 'ParameterExpansion':
      return node.text.includes("'") && /`|\$[([{]/.test(node.text.slice(1));
    // Bash joins continued lines first, so a `$` at the end of one starts an expansion on the next.
    case 'HereDoc':
      return !node.delimiter?.quoted && SPLIT_EXPANSION.test(node.body.text);
    case 'Word':
    case 'Assignment':
      return SPLIT_EXPANSION.test(node.text);
    default:
      return false;
  }
}

function withHome({ text }: ShellWord): string {
  return text.replace(/^~(?=\/|$)/, () => homedir());
}

function refuse(cause: string): never {
  throw new Failure('tool_denied', `The command was not run, since it cannot be checked: ${cause}. Rewrite it.`);
}

function parseWord(word: CommandArgument): ShellWord {
  if (word.type === 'Assignment') return { text: word.text, known: word.text };
  const text = word.parts?.map(knownText).join('') ?? word.value;
  return { text: word.value, known: text.slice(0, text.indexOf(UNKNOWN) + 1) || text };
}

function knownText(part: WordPart): string {
  if (part.type === 'Literal' || part.type === 'SingleQuoted' || part.type === 'AnsiCQuoted') return part.value;
  if (part.type === 'DoubleQuoted' || part.type === 'LocaleString') return part.parts.map(knownText).join('');
  return UNKNOWN;
}

/** The command itself, and those that it may run: `sudo -u me rm x` gives `me rm x` and `rm x` too. */
function findCommands(words: ShellWord[]): ShellWord[][] {
  const commands = [];
  for (const [at, { text }] of words.entries()) {
    if (at > 0 && /^(-|\d|\w+=)/.test(text)) continue;
    if (commands.length === MAX_WRAPPED) return [...commands, [{ text: '', known: UNKNOWN }]];
    // `command -v rm` only looks it up.
    if (words[at - 2]?.text === 'command' && /^-[vV]$/.test(words[at - 1]!.text)) break;
    commands.push(words.slice(at));
    const mayBeValue = /^-(\w|-[\w-]+)$/.test(words[at - 1]?.text ?? '');
    if (!WRAPPERS.test(basename(text)) && !mayBeValue) break;
  }
  return commands;
}

/** A command as written and as far as it is known, with and without its program's folder. */
function spellings([program, ...args]: ShellWord[]): string[] {
  const all = (['text', 'known'] as const).flatMap((form) =>
    [program![form], basename(program![form])].map((name) => {
      const line = [name, ...args.map((word) => word[form])].join(' ');
      return line.slice(0, line.indexOf(UNKNOWN) + 1) || line;
    }),
  );
  return [...new Set(all)];
}

/** The shell text that a command is given to run. */
function findInnerScript([program, ...args]: ShellWord[]): string | undefined {
  const words = args.map(({ text }) => text);
  if (program!.text === 'eval') return words.join(' ');
  const option = SHELLS.test(basename(program!.text)) ? words.findIndex((word) => /^-(?=.*c)[a-z]+$/.test(word)) : -1;
  return option < 0 ? undefined : words.slice(option + 1).find((word) => !word.startsWith('-'));
}
