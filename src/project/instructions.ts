import { basename, dirname, join, relative, sep } from 'node:path';
import { configFolder, resolveFrom } from '../util/env.ts';
import { isPresent } from '../util/files.ts';
import { isInside, realPath } from '../util/paths.ts';
import { findReadRules, findUserClaudeFolder, listFoldersFromRoot, readsClaudeFiles } from './folders.ts';
import { NOT_READABLE } from './links.ts';
import { type DocumentReader, isMarkdown, type ReadOptions } from './reader.ts';
import type { BaseFiles, Instruction, ProjectOptions } from './types.ts';

/** A folder's instructions are in the first of these groups of which it has a file. */
const NAMES = [['AGENTS.override.md'], ['AGENTS.md'], ['CLAUDE.md', '.claude/CLAUDE.md']];
const MAX_IMPORT_DEPTH = 5;
const MAX_IMPORTS = 500;

interface FileOptions extends ReadOptions {
  /** Its path in the prompt, if that is not the one from the workspace. */
  shown?: string;
  /** It is the user's own, so it may import any file. */
  isOwn?: boolean;
  /** How many imports led to it. Without this, its own imports are not followed. */
  depth?: number | undefined;
  /** It is a file of `.claude/rules`, whose `paths` start in this folder. */
  ruleBase?: string;
}

/** Reads the instruction files: those for the system prompt at the start, and those for single files as they are needed. */
export class InstructionReader {
  readonly #options: ProjectOptions;
  readonly #reader: DocumentReader;
  readonly #folders: string[];
  readonly #scoped: { covers: (path: string) => boolean; instructions: Instruction[] }[] = [];
  readonly #bySubfolder = new Map<string, Promise<Instruction[]>>();

  constructor(options: ProjectOptions, reader: DocumentReader) {
    this.#options = options;
    this.#reader = reader;
    this.#folders = listFoldersFromRoot(options.dir);
  }

  /** From the most general to the most particular. */
  async readForPrompt(): Promise<Instruction[]> {
    const { config, isolated } = this.#options;
    const found = await this.#readUsers();
    for (const folder of isolated ? [] : this.#folders) found.push(...(await this.#readFolder(folder)));
    for (const entry of config.instructions ?? []) found.push(...(await this.#readConfigured(entry)));
    return found;
  }

  async readForFile(path: string): Promise<Instruction[]> {
    const { dir, isolated, base } = this.#options;
    const found: Instruction[] = [];
    const isProjectFile = !isolated && !base && isInside(dir, path) && path !== dir;
    for (const folder of isProjectFile ? listFoldersFromRoot(dirname(path), dir).slice(1) : []) {
      if (basename(folder) === 'node_modules' || basename(folder) === '.claude') break;
      if (!this.#bySubfolder.has(folder)) this.#bySubfolder.set(folder, this.#readFolder(folder));
      found.push(...(await this.#bySubfolder.get(folder)!));
    }
    return [...found, ...this.#scoped.flatMap(({ covers, instructions }) => (covers(path) ? instructions : []))];
  }

  async #readUsers(): Promise<Instruction[]> {
    const { dir, env } = this.#options;
    const [ours, claude] = [configFolder(env), findUserClaudeFolder(env, dir)];
    const own = ours && isPresent(join(ours, 'AGENTS.md')) ? join(ours, 'AGENTS.md') : undefined;
    const found = own ? await this.#readFile(own, { shown: '$XDG_CONFIG_HOME/truerun/AGENTS.md', required: true }) : [];
    if (!claude) return found;
    const main = join(claude, 'CLAUDE.md');
    for (const file of [...(isPresent(main) ? [main] : []), ...this.#reader.find(join(claude, 'rules'), isMarkdown)]) {
      const how = { shown: `~/.claude/${relative(claude, file)}`, isOwn: true, depth: 0 };
      found.push(...(await this.#readFile(file, { ...how, ...(file !== main && { ruleBase: dir }) })));
    }
    return found;
  }

  async #readFolder(folder: string): Promise<Instruction[]> {
    const { dir, env, base, mayRead } = this.#options;
    const usesClaude = readsClaudeFiles(env) && join(folder, '.claude') !== findUserClaudeFolder(env, dir);
    const listPresent = async (names: string[]): Promise<string[]> => {
      const files = names.filter((name) => usesClaude || !name.includes('CLAUDE')).map((name) => join(folder, name));
      const present = await Promise.all(files.map((file) => this.#exists(file)));
      // The model may be kept from a subfolder's file, though it may read the file that led here.
      return files.filter((file, at) => present[at] && (this.#folders.includes(folder) || mayRead(file)));
    };
    const [chosen = [], ...others] = (await Promise.all(NAMES.map(listPresent))).filter((files) => files.length > 0);
    const shared = findReadRules(folder, this.#options);
    // AGENTS.md is often a link to the CLAUDE.md beside it.
    const isClaudeFile = (path: string): boolean => folder !== dir && realPath(dir, path) === join(folder, 'CLAUDE.md');
    const rules = { dir: shared.dir, mayRead: (path: string) => isClaudeFile(path) || shared.mayRead(path) };

    const found: Instruction[] = [];
    for (const file of [...chosen, ...(await listPresent(['CLAUDE.local.md']))]) {
      found.push(...(await this.#readFile(file, { rules, base, depth: 0 })));
    }
    const ruleFolder = join(folder, '.claude/rules');
    const listRules = async (): Promise<string[]> =>
      base ? base.list(`${ruleFolder}/**/*.md`) : this.#reader.find(ruleFolder, isMarkdown, { rules });
    for (const file of usesClaude ? await listRules() : []) {
      found.push(...(await this.#readFile(file, { rules, base, depth: 0, ruleBase: folder })));
    }
    for (const file of others.flat()) {
      const name = basename(chosen[0]!);
      const note = (text: string): void => {
        const addsNothing = /^\s*(@(\.\/)?AGENTS\.md)?\s*$/.test(text) || text.trim() === found[0]?.text;
        if (!addsNothing) this.#reader.noteUnused(file, `all of it (${name} is read in its place)`);
      };
      await this.#reader.read(file, 'instructions', note, { rules, base });
    }
    return found;
  }

  async #readConfigured(entry: string): Promise<Instruction[]> {
    const { dir, env } = this.#options;
    const written = resolveFrom(dir, entry, env);
    const pattern = [written, realPath(dir, written)].find((path) => this.#findBase(path)) ?? written;
    const base = this.#findBase(pattern);
    const listOnDisk = async (): Promise<string[]> =>
      isPresent(pattern) ? [pattern] : expandGlob(entry.startsWith('~/') ? pattern : entry, dir);
    const files = await (base ? base.list(pattern) : listOnDisk());
    const where = base ? ` in ${base.name}` : '';
    if (files.length === 0)
      this.#reader.warn(entry, `is in "instructions" but names no file${where}. Correct or remove it`);
    const found: Instruction[] = [];
    for (const file of files)
      found.push(...(await this.#readFile(file, { base, ...(file === written && { shown: entry }) })));
    return found;
  }

  /** The file and all that it imports. A rule with `paths` is kept for later, and gives nothing now. */
  async #readFile(file: string, how: FileOptions): Promise<Instruction[]> {
    const { shown = relative(this.#options.dir, file), depth, ruleBase } = how;
    const found: Instruction[] = [];
    const use = async (whole: string, real: string): Promise<void> => {
      const rule = ruleBase ? await (await import('./rule-file.ts')).parseRuleFile(whole, ruleBase) : undefined;
      const text = (rule?.body ?? whole).trim();
      const instructions = text ? [{ path: shown, text }] : [];
      // Other agents leave an @ in AGENTS.md for the model to follow.
      const hasImports =
        depth !== undefined && text.includes('@') && (depth > 0 || !basename(real).startsWith('AGENTS.'));
      if (hasImports) instructions.push(...(await this.#readImports(text, file, real, how)));
      if (rule?.covers) this.#scoped.push({ covers: rule.covers, instructions });
      else found.push(...instructions);
    };
    await this.#reader.read(file, 'instructions', use, how);
    return found;
  }

  async #readImports(text: string, file: string, real: string, how: FileOptions): Promise<Instruction[]> {
    const { dir, env } = this.#options;
    const { listImports } = await import('./imports.ts');
    const users = findUserClaudeFolder(env, dir);
    // A file in the repository may be a stranger's, even if the user's own file imports it.
    const isOwn = !!how.isOwn && (!isInside(this.#folders[0]!, real) || (!!users && isInside(users, real)));
    const rules = findReadRules(dirname(real), this.#options);
    const found: Instruction[] = [];
    const imports = listImports(text);
    if (imports.length > MAX_IMPORTS) this.#reader.noteUnused(file, `each @ after the first ${MAX_IMPORTS}`);
    for (const { written, isPath } of imports.slice(0, MAX_IMPORTS)) {
      const skip = (why: string): void => this.#reader.noteUnused(file, `@${written} (${why})`);
      // A linked file's imports may start beside the link or beside its target.
      const candidates = [real, file].map((from) => resolveFrom(dirname(from), written, env));
      const present = await Promise.all(candidates.map((path) => this.#exists(path)));
      const path = candidates[present.indexOf(true)];
      if (!path || (!this.#findBase(path) && isPresent(`${path}${sep}.`))) {
        if (isPath && !path) skip('there is no such file');
      } else if (!isOwn && !rules.mayRead(path)) skip(NOT_READABLE);
      else if (how.depth! >= MAX_IMPORT_DEPTH) skip(`imports nest at most ${MAX_IMPORT_DEPTH} deep`);
      else {
        const shown =
          isOwn && how.shown
            ? join(written.startsWith('~') || written.startsWith('/') ? '' : dirname(how.shown), written)
            : undefined;
        const next = { rules, isOwn, depth: how.depth! + 1, base: this.#findBase(path), ...(shown && { shown }) };
        found.push(...(await this.#readFile(path, next)));
      }
    }
    return found;
  }

  /** The commit that a path must be read from, if any. */
  #findBase(path: string): BaseFiles | undefined {
    const { base } = this.#options;
    return base && isInside(base.root, path) ? base : undefined;
  }

  async #exists(path: string): Promise<boolean> {
    const base = this.#findBase(path);
    return base ? (await base.find(path)) !== undefined : isPresent(path);
  }
}

async function expandGlob(pattern: string, cwd: string): Promise<string[]> {
  if (!/[*?[{]/.test(pattern)) return [];
  const { glob } = await import('tinyglobby');
  const ignore = ['**/node_modules/**'];
  return (await glob(pattern, { cwd, ignore, absolute: true, followSymbolicLinks: false })).sort();
}
