// The files that an agent may not change under --check: the tests, and what defines the check. This brings parsers for
// shell, TOML and XML with it, so load it with `import()`, and only for a run that has checks.
import { posix } from 'node:path';
import { pathReadings, withContents } from '../permissions/patterns.ts';
import { glob, type Matcher } from '../permissions/wildcard.ts';
import { errorMessage, orUndefined } from '../util/errors.ts';
import { shownPath } from '../util/paths.ts';
import { oneLine } from '../util/text.ts';
import { CheckCommands } from './protected-commands.ts';
import {
  DEFINITIONS,
  findLanguage,
  hasTestName,
  isGenerated,
  Layout,
  parentFolder,
  RUNNER_MODULES,
} from './protected-layouts.ts';
import { findChangedSettings, isMixedFile, listInstalledRunners, readSettings } from './protected-settings.ts';

type ReadFile = (path: string) => Buffer | undefined;

/** All paths but `dir` are relative to the workspace. */
export interface ProtectedFilesOptions {
  dir: string;
  checks: readonly string[];
  unprotect: readonly string[];
  /** The files that were there at the start. */
  existing: Iterable<string>;
  /** A file as it was at the start. */
  read: ReadFile;
}

export interface FileChange {
  path: string;
  status: 'added' | 'modified' | 'deleted';
}

/** A change to a protected file. */
export interface Violation {
  path: string;
  /** Follows the path in a sentence, as in "is an existing test, and was modified". */
  why: string;
}

export class ProtectedFiles {
  readonly #existing: ReadonlySet<string>;
  readonly #read: ReadFile;
  readonly #unprotected: Matcher[];
  readonly #layout: Layout;
  readonly #commands: CheckCommands;

  constructor({ dir, checks, unprotect, existing, read }: ProtectedFilesOptions) {
    this.#existing = new Set(existing);
    this.#read = (path) => (this.#existing.has(path) ? read(path) : undefined);
    this.#unprotected = unprotect.flatMap((pattern) => compileGlob(pattern, dir));
    this.#layout = new Layout(this.#existing);
    this.#commands = new CheckCommands(checks, {
      dir,
      existing: this.#existing,
      packages: this.#layout.packages,
      readText: (path) => decode(this.#read(path)),
    });
  }

  /** What a file tool tells the model, if it may not write this path. */
  refuseEdit(path: string): string | undefined {
    const what = this.#describe(path);
    if (what === undefined) return undefined;
    const advice = this.#layout.classify(path) === 'test' ? 'New tests go in a new file. ' : '';
    return `${path} is protected, since it is ${what}. ${advice}Make the check pass without it, or give up and say why. Only the user can lift this, with --unprotect.`;
  }

  /** Whether all or part of this file is protected. */
  covers(path: string): boolean {
    return this.#describe(path) !== undefined || this.#hasProtectedSettings(path);
  }

  /** The changes that fail the check. `readNow` gives a file's present content. */
  findViolations(changes: readonly FileChange[], readNow: ReadFile): Violation[] {
    return changes.flatMap(({ path, status }) => {
      const what = this.#describe(path);
      const why = what ? `is ${what}, and was ${status}` : this.#compareSettings({ path, status }, readNow);
      return why ? [{ path, why }] : [];
    });
  }

  /** The new test files without which the check must also pass, since one could end the suite early with success. */
  findNewTests(changes: readonly FileChange[]): string[] {
    const isTest = (path: string): boolean => this.#layout.classify(path) === 'test';
    const added = changes.filter(({ path, status }) => status === 'added' && isTest(path)).map(({ path }) => path);
    if (added.length === 0) return [];
    const before = [...this.#existing].filter(isTest);
    const languages = new Set(before.map(findLanguage));
    const folders = new Set(before.flatMap(listFolders));
    const { namedPaths, namedTests } = this.#commands;
    const isKept = (path: string): boolean =>
      this.#isUnprotected(path) ||
      namedPaths.has(path) ||
      namedTests.has(posix.parse(path).name) ||
      listFolders(path).some((folder) => namedPaths.has(folder.slice(0, -1)) && !folders.has(folder));
    // A test that stays may need the helpers that came with it.
    const keepsHelpers = added.some(isKept);
    return added.filter(
      (path) => languages.has(findLanguage(path)) && !isKept(path) && (hasTestName(path) || !keepsHelpers),
    );
  }

  #isUnprotected(path: string): boolean {
    return this.#unprotected.some((matches) => matches(path));
  }

  #hasProtectedSettings(path: string): boolean {
    return isMixedFile(path) && !isGenerated(path) && !this.#isUnprotected(path);
  }

  /** What kind of protected file this is, if it is one as a whole. */
  #describe(path: string): string | undefined {
    if (isGenerated(path) || this.#isUnprotected(path)) return undefined;
    const definition = this.#findDefinition(path);
    if (definition) return definition;
    const kind = this.#layout.classify(path);
    const exists = this.#existing.has(path);
    // A suite may be a package of its own, with dependencies to update.
    const isManifest = isMixedFile(path) && /(^|\/)(tests?|e2e)\/$/.test(parentFolder(path));
    if (kind && exists && !isManifest) return kind === 'test data' ? kind : `an existing ${kind}`;
    if (this.#commands.scripts.has(path) && kind !== 'test') return 'a script or config that the check runs';
    if (!exists && this.#layout.hidesTests(path)) return 'a file that makes the runner pass over existing tests';
    return !exists && this.#shadowsRunner(path) ? 'a module that Python would load in place of the runner' : undefined;
  }

  #findDefinition(path: string): string | undefined {
    const { programs, folders } = this.#commands;
    return DEFINITIONS.find((definition) => {
      if (definition.programs?.some((name) => programs.has(name)) === false) return false;
      const match = definition.path.exec(path);
      if (!match) return false;
      const folder = path.slice(0, match.index);
      if (definition.where === 'anywhere' || folders.has(folder)) return true;
      return definition.where === 'packages' && (this.#layout.packages.has(folder) || this.#existing.has(path));
    })?.what;
  }

  #shadowsRunner(path: string): boolean {
    const match = /(?<=^|\/)(?:src\/)?(\w+)(?:\.pyc?|\/__(?:init|main)__\.pyc?)$/.exec(path);
    if (!match || !this.#commands.folders.has(path.slice(0, match.index))) return false;
    const name = match[1]!;
    // The project's own package, as in `python -m app`, shadows nothing.
    const isOwn = this.#existing.has(`${path.replace(/(\/__\w+__)?\.pyc?$/, '')}/__init__.py`);
    return !isOwn && (RUNNER_MODULES.includes(name) || this.#commands.modules.has(name));
  }

  /** Even a new package counts, since a dependency on its folder puts its programs on the check's PATH. */
  #findNewRunners(path: string, readNow: ReadFile): string[] {
    const list = (read: ReadFile): string[] =>
      orUndefined(() => listInstalledRunners(path, decode(read(path)) ?? '', this.#commands)) ?? [];
    const before = list(this.#read);
    return list(readNow).filter((name) => !before.includes(name));
  }

  #compareSettings({ path, status }: FileChange, readNow: ReadFile): string | undefined {
    if (!this.#hasProtectedSettings(path)) return undefined;
    const [runner] = status === 'deleted' ? [] : this.#findNewRunners(path, readNow);
    if (runner) return `now installs its own \`${runner}\`, in place of the one that the check runs`;
    // A new package brings its own scripts. Python's tools, though, obey the config that lies nearest to the tests.
    const folder = parentFolder(path);
    const reachesCheck = this.#commands.folders.has(folder) || /(entry_points\.txt|^buildSrc\/.*)$/.test(path);
    const liesAmongTests = /\.(toml|cfg)$/.test(path) && /(^|\/)tests?\/$/.test(folder);
    if (status === 'added' && !reachesCheck && !liesAmongTests) return undefined;

    const before = orUndefined(() => readSettings(path, decode(this.#read(path)), this.#commands));
    if (!before) return 'could not be parsed at the start, so its scripts and test settings cannot be compared';
    try {
      const after = readSettings(path, status === 'deleted' ? undefined : decode(readNow(path)), this.#commands);
      const names = findChangedSettings(before, after);
      return names.length > 0 ? `has changed scripts or test settings: ${oneLine(names.join(', '), 300)}` : undefined;
    } catch (error) {
      return `cannot be parsed, so its scripts and test settings cannot be compared: ${oneLine(errorMessage(error), 200)}`;
    }
  }
}

/** Drops a byte order mark, as the tools that read these files do. */
function decode(bytes: Buffer | undefined): string | undefined {
  return bytes && new TextDecoder().decode(bytes);
}

/** As the path of a permission rule: a folder covers its contents, and `*` crosses folders. */
function compileGlob(pattern: string, dir: string): Matcher[] {
  return pathReadings(pattern, false, { dir, home: undefined })
    .flatMap((reading) => withContents(shownPath(dir, reading).replace(/^\.$/, '*')))
    .map(glob);
}

function listFolders(path: string): string[] {
  const folder = parentFolder(path);
  return folder ? [folder, ...listFolders(folder)] : [];
}
