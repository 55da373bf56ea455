// Follows check commands through package scripts, Makefiles and shell scripts as they were at the start, to learn which
// programs and which of the project's files they run.
import { posix } from 'node:path';
import { forEachChild, parse, type SyntaxNode } from 'unbash';
import { Failure } from '../protocol/failure.ts';
import { isObject, tryParseJSON } from '../util/json.ts';
import { oneLine } from '../util/text.ts';
import { isGenerated, parentFolder } from './protected-layouts.ts';
import { Makefile } from './protected-makefile.ts';

/** How far one script is followed into the next. */
const MAX_DEPTH = 32;
/** In one script. They are counted before parsing, whose time grows with the square of their depth. */
const MAX_SUBSTITUTIONS = 10_000;
/** No folder with a longer path can be entered. */
const MAX_PATH_LENGTH = 4096;

/** Programs that run the command in their arguments, each with the subcommand that does so, if it needs one. */
const WRAPPER =
  /^(env|exec|command|nice|nohup|stdbuf|sudo|time|timeout|xargs|xvfb-run|cross-env|dotenv|npx|bunx|pnpx|uvx|c8|nyc|(uv|poetry|pipenv|pdm|hatch|rye|pipx) run|(npm|pnpm|yarn) (exec|dlx))$/;
const SHELL = /^((ba|da|z|k)?sh|source|\.)$/;
const INTERPRETER = /^(node|tsx|ts-node|bun|deno|python[\d.]*|pypy3?|coverage|ruby|perl|php|java|bats)$/;
const PACKAGE_MANAGER = /^(npm|pnpm|yarn|bun)$/;
const SCRIPT_RUNNER = /^(npm-run-all2?|run-s|run-p|turbo|lerna|nx)$/;
const RUNNER = /^(node|tsx|ts-node|bun|jest|vitest|mocha|ava|tap|jasmine|playwright|pytest|eslint|ruff|mypy|tsc)$/;
/** The options by which a runner is given its config, or code to load. */
const LOADS = /^(-[cr]|--(config|config-file|require|import|loader|experimental-loader|preload|env-file|project))$/;
/** Options whose value is the next word, and so is neither a script nor a command. */
const TAKES_VALUE =
  /^(-[CWXfo]|-cp|--(prefix|cwd|dir|directory|filter|workspace|with|group|extra|python|package|reporter|test-reporter|source|signal|file|class-path))$/;
/** A name that marks a script as part of the checking, and not as the program under test. */
const TOOLING = /(^|\/)(scripts?|tools|hack|\.?ci|\.github)\/|(^|[/._-])(tests?|checks?|lint|verify|ci)[/._-]/;
const BUILD_OUTPUT = /(^|\/)(dist|build|out|target|venv)\//;

interface Place {
  /** The folder that the command runs in, or undefined if that is unknown or outside the workspace. */
  cwd: string | undefined;
  /** Whether what runs here may be the program under test, as in a test script or in `$(node sum.js 1 2)`. */
  underTest: boolean;
  depth: number;
}

interface Project {
  dir: string;
  existing: ReadonlySet<string>;
  packages: ReadonlySet<string>;
  readText(path: string): string | undefined;
}

export class CheckCommands {
  /** The names of the programs and Python modules that are run. */
  readonly programs = new Set<string>();
  /** The project's files that are run, or are loaded as config. */
  readonly scripts = new Set<string>();
  /** The folders that commands run in, and those above them. */
  readonly folders = new Set<string>(['']);
  /** The names of the package scripts that are asked for. They may hold `*`. */
  readonly packageScripts = new Set<string>();
  /** The modules given to `python -m`. */
  readonly modules = new Set<string>();
  /** Every argument, read as a path. */
  readonly namedPaths = new Set<string>();
  /** The tests that are asked for by name, as in `cargo test --test api` or `mvn -Dtest=ApiTest`. */
  readonly namedTests = new Set<string>();
  readonly #built = new Set<string>();
  readonly #seen = new Set<string>();
  readonly #project: Project;

  constructor(checks: readonly string[], project: Project) {
    this.#project = project;
    for (const check of checks) {
      try {
        this.#line(check, { cwd: '', underTest: false, depth: 0 });
      } catch (error) {
        if (!(error instanceof RangeError)) throw error;
        const problem = `The check \`${oneLine(check, 200)}\`, or a script that it runs, is too large or too deeply nested to be read.`;
        throw new Failure('invalid_input', `${problem} Simplify it.`);
      }
    }
    for (const path of this.#built) this.scripts.delete(path);
  }

  #line(text: string, from: Place): void {
    const key = `${from.cwd}\0${from.underTest}\0${text}`;
    if (from.depth > MAX_DEPTH || this.#seen.has(key)) return;
    this.#seen.add(key);
    if (text.split(/[$<>]\(/).length > MAX_SUBSTITUTIONS) throw new RangeError('There are too many substitutions.');
    this.#visit(parse(text), { ...from, depth: from.depth + 1 });
  }

  #visit(node: SyntaxNode, place: Place): void {
    if (node.type === 'Command' && node.name) {
      const words = [node.name, ...node.args].map((word) => (word.type === 'Assignment' ? word.text : word.value));
      if (words[0] === 'cd') place.cwd = this.#enter(words[1], place).cwd;
      else this.#command(words, place);
    }
    if (node.type === 'Pipeline' && node.commands.length > 1) {
      const last = node.commands.at(-1);
      const logged = last?.type === 'Command' && /^(tee|tail|head|cat)$/.test(last.name?.value ?? '');
      place = { ...place, underTest: place.underTest || !logged };
    }
    if (node.type === 'Subshell') place = { ...place };
    if (node.type === 'CommandExpansion' || node.type === 'ProcessSubstitution') place = { ...place, underTest: true };
    forEachChild(node, (child) => this.#visit(child, place));
  }

  #command([first, ...args]: string[], place: Place, wrappers = 0): void {
    if (first === undefined || wrappers > MAX_DEPTH) return;
    const program = posix.basename(first).replace(/(?<=.)@.*/, '');
    this.programs.add(program);
    this.#noteArguments(program, args, place);
    if (first.includes('/')) this.#script(first, place);

    if (WRAPPER.test(program)) this.#command(skipOptions(args), place, wrappers + 1);
    else if (WRAPPER.test(`${program} ${args[0]}`)) this.#command(skipOptions(args.slice(1)), place, wrappers + 1);
    else if (SHELL.test(program)) this.#shell(args, place);
    else if (/^g?make$/.test(program)) this.#make(args, place);
    else if (SCRIPT_RUNNER.test(program)) this.#packageScripts(listOperands(args), place, !/run/.test(program));
    else if (program === 'cargo') this.programs.add(listOperands(args)[0]?.replace(/^fmt$/, 'rustfmt') ?? program);
    else if (program === 'go' && args[0] === 'run') this.#script(listOperands(args)[1], place);
    else {
      if (PACKAGE_MANAGER.test(program)) this.#packageManager(program, args, place);
      if (INTERPRETER.test(program)) this.#interpreter(args, place);
    }
  }

  #noteArguments(program: string, args: string[], place: Place): void {
    for (const [at, word] of args.entries()) {
      const [option = '', value = args[at + 1] ?? ''] = word.split(/=(.*)/s);
      const path = this.#resolve(word.replace(/::.*/s, ''), place);
      if (path) this.namedPaths.add(path);
      if (/^(--tests?|-Dtest)$/.test(option)) for (const name of value.split(/[.,#]/)) this.namedTests.add(name);
      if (RUNNER.test(program) && LOADS.test(option) && !(program === 'node' && option === '-c')) {
        this.#existingScript(value, place);
      }
      const output = option === '-o' && this.#resolve(value, place);
      if (output) this.#built.add(output);
    }
  }

  #shell(args: string[], place: Place): void {
    const options = args.slice(0, args.length - skipOptions(args).length);
    const [operand] = skipOptions(args);
    // With -n, the shell only checks the file's syntax.
    if (options.includes('-n') || operand === undefined) return;
    if (options.some((option) => /^-[a-z]*c[a-z]*$/.test(option))) this.#line(operand, place);
    else this.#script(operand, place, true);
  }

  #interpreter(args: string[], place: Place): void {
    const rest = skipOptions(
      /^(run|test)$/.test(args[0] ?? '') ? args.slice(1) : args,
      /^(-r|--(require|import|loader))$/,
    );
    const options = args.slice(0, args.length - rest.length);
    // These run the text that follows, or only check a file's syntax.
    if (rest[0] === undefined || options.some((option) => /^(-[cepl]|--(check|eval|print))$/.test(option))) return;
    if (options.includes('--run')) this.#packageScripts([rest[0]], place, false);
    else if (options.includes('-m')) this.#module(rest, place);
    else if (/\.\w+$/.test(rest[0])) this.#script(rest[0], place);
    else this.#existingScript(rest[0], place);
  }

  #module([name, ...args]: string[], place: Place): void {
    const path = name!.replaceAll('.', '/');
    if (!place.underTest || TOOLING.test(`${path}.py`)) this.modules.add(name!.split('.')[0]!);
    for (const file of [`${path}.py`, `${path}/__main__.py`]) this.#existingScript(file, place);
    const tests = name === 'unittest' ? listOperands(args) : [];
    for (const test of tests) for (const part of test.split('.')) this.namedTests.add(part);
    this.#command([name!, ...args], place);
  }

  #packageManager(program: string, args: string[], from: Place): void {
    const folder = findOption(args, /^(-C|--(prefix|cwd|dir))$/);
    const place = folder === undefined ? from : this.#enter(folder, from);
    const everywhere = args.some((word) =>
      /^(-r|-w|-ws|-F|workspaces?|--(recursive|workspaces?|filter)(=.*)?)$/.test(word),
    );
    const operands = listOperands(args, /^(-w|-F)$/);
    const run = operands.findIndex((word) => /^run(-script)?$/.test(word));
    const name = run >= 0 ? operands[run + 1] : operands[operands[0] === 'workspace' ? 2 : 0];
    if (name === undefined) return;
    this.#packageScripts([name.replace(/^(t|tst|it|cit)$/, 'test')], place, everywhere);
    // The others run an installed program if no script has that name.
    if (program !== 'npm') this.programs.add(name);
  }

  #packageScripts(names: string[], place: Place, everywhere: boolean): void {
    for (const name of names) this.packageScripts.add(name);
    let nearest = place.cwd;
    while (nearest && !this.#project.existing.has(`${nearest}package.json`)) nearest = parentFolder(nearest);
    for (const cwd of everywhere ? this.#project.packages : nearest === undefined ? [] : [nearest]) {
      const manifest = tryParseJSON(this.#project.readText(`${cwd}package.json`) ?? '');
      if (!isObject(manifest) || !isObject(manifest.scripts)) continue;
      for (const [script, line] of Object.entries(manifest.scripts)) {
        if (typeof line !== 'string' || !names.some((name) => runsScript(name, script))) continue;
        this.folders.add(cwd);
        this.#line(line, { ...place, cwd });
      }
    }
  }

  #make(args: string[], from: Place): void {
    const folder = findOption(args, /^(-C|--directory)$/);
    const place = folder === undefined ? from : this.#enter(folder, from);
    // A loop over subfolders could reach any Makefile.
    if (place.cwd === undefined) {
      for (const path of this.#project.existing) if (/\/[Mm]akefile$/.test(path)) this.scripts.add(path);
      return;
    }
    const read = new Set<string>();
    const include = (word: string): string => {
      const path = this.#resolve(word, place);
      if (path === undefined || read.has(path)) return '';
      read.add(path);
      // The compiler writes the .d files that a Makefile includes.
      if (!path.endsWith('.d')) this.scripts.add(path);
      return this.#project.readText(path) ?? '';
    };
    const file =
      findOption(args, /^(-f|--file)$/) ??
      ['GNUmakefile', 'makefile'].find((name) => this.#project.existing.has(place.cwd + name));
    const makefile = new Makefile(include(file ?? 'Makefile'), include);
    for (const target of makefile.targets) {
      const path = this.#resolve(target, place);
      if (path && !this.#project.existing.has(path)) this.#built.add(path);
    }
    const goals = listOperands(args).filter((word) => !/=|^\d+$/.test(word));
    for (const line of makefile.findCommands(goals)) this.#line(line, place);
  }

  /** For a word that could also be the name of an installed package. Node adds the extension itself. */
  #existingScript(word: string, place: Place): void {
    const file = [word, `${word}.js`].find((each) => this.#project.existing.has(this.#resolve(each, place) ?? ''));
    this.#script(file, place);
  }

  #script(word: string | undefined, place: Place, isShell = false): void {
    const path = word && this.#resolve(word, place);
    if (!path || isGenerated(path) || (place.underTest && !TOOLING.test(path))) return;
    // Some projects keep their build scripts in such a folder.
    if (BUILD_OUTPUT.test(path) && !(this.#project.existing.has(path) && path.includes('build/'))) return;
    this.scripts.add(path);
    const text = this.#project.readText(path) ?? '';
    const hasShellCode = isShell || path.endsWith('.sh') || /^#!.*\b(ba|da|z|k)?sh\b/.test(text);
    // Wrappers such as gradlew are long, and run nothing of the project's.
    if (!hasShellCode || /(^|\/)(gradlew|mvnw)$/.test(path)) return;
    const ownFolder = posix.join(this.#project.dir, parentFolder(path));
    this.#line(
      text.replace(/\$\(dirname "?\$(0|\{BASH_SOURCE(\[0\])?\})"?\)/g, () => ownFolder),
      { ...place, underTest: true },
    );
  }

  #enter(word: string | undefined, place: Place): Place {
    const path = word === undefined ? undefined : this.#resolve(word, place);
    const cwd = path && (path.length < MAX_PATH_LENGTH ? `${path}/` : undefined);
    for (let folder = cwd; folder && !this.folders.has(folder); folder = parentFolder(folder)) this.folders.add(folder);
    return { ...place, cwd };
  }

  /** The path in the workspace that a word names, if it is known before the command runs. */
  #resolve(word: string, { cwd }: Place): string | undefined {
    const { dir } = this.#project;
    if (/[$`*]|^[-~]/.test(word) || (cwd === undefined && !word.startsWith('/'))) return undefined;
    const path = posix.relative(dir, posix.resolve(dir, cwd ?? '', word));
    return /^\.\.(\/|$)/.test(path) ? undefined : path;
  }
}

/** Whether asking for a name runs that package script. `test` runs `pretest` too, and `test:*` runs `test:unit`. */
export function runsScript(name: string, script: string): boolean {
  const [start = '', rest] = name.split('*');
  return [script, script.replace(/^(pre|post)/, '')].some((each) =>
    rest === undefined ? each === name : each.startsWith(start),
  );
}

/** The words from the first that is no option, option's value, duration or variable assignment. */
function skipOptions(words: string[], takesValue?: RegExp): string[] {
  const first = words.findIndex(
    (word, at) => isOperand(word, words[at - 1], takesValue) && !/^(\w+=|[\d.]+[smh]?$)/.test(word),
  );
  return first < 0 ? [] : words.slice(first);
}

function listOperands(words: string[], takesValue?: RegExp): string[] {
  return words.filter((word, at) => isOperand(word, words[at - 1], takesValue));
}

function isOperand(word: string, previous = '', takesValue?: RegExp): boolean {
  return (
    !/^[-+]/.test(word) && !TAKES_VALUE.test(previous) && !takesValue?.test(previous) && !/^-[eux]+o$/.test(previous)
  );
}

function findOption(words: string[], name: RegExp): string | undefined {
  const at = words.findIndex((word) => name.test(word.split('=')[0]!));
  return at < 0 ? undefined : (words[at]!.split('=')[1] ?? words[at + 1]);
}
