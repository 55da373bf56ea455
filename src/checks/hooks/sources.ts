// Gathers a run's hooks from the user's config and, if it is trusted, from the workspace.
import { statSync } from 'node:fs';
import { basename, dirname, resolve } from 'node:path';
import { forEachChild, parse, type SyntaxNode } from 'unbash';
import { HOOK_EVENTS, type HookConfig, type HookEvent, type HooksConfig } from '../../options/config/hooks.ts';
import { type Env, homeFolder } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { isInside, realPath } from '../../util/paths.ts';

/** Programs whose first operand, after any such word, is the script that they run. */
const LAUNCHER = /^(env|exec|source|\.|(ba|da|z)?sh|node|bun|deno|tsx|npx|python[\d.]*|uv|run|ruby|perl|php)$/;

/** One configured command, with the event and the matcher that it runs for. */
export interface Hook extends HookConfig {
  event: HookEvent;
  matcher: string;
}

export interface HookSources {
  hooks: Hook[];
  /** The scripts outside the workspace that the user's hooks run, which a sandbox must show. */
  programs: string[];
  /** The scripts inside it that any hook runs. An agent that could edit one could lift its own guard. */
  ownFiles: string[];
  warnings: string[];
}

export interface SourceOptions {
  dir: string;
  env: Env;
  configured: HooksConfig | undefined;
  /** Those of a trusted workspace. */
  fromWorkspace: HooksConfig[];
}

export function loadHooks({ dir, env, configured = {}, fromWorkspace }: SourceOptions): HookSources {
  const own = listHooks(configured);
  const theirs = fromWorkspace.flatMap(listHooks);
  const warnings = theirs.some(({ sandbox }) => sandbox === false)
    ? ['A hook of the workspace says "sandbox": false, which only a hook in your own config may. It is ignored.']
    : [];

  const hooks = [...own, ...theirs.map((hook) => ({ ...hook, sandbox: true }))];
  const findScripts = (list: Hook[]): string[] => list.flatMap(({ command }) => listScripts(command, dir, env));
  return {
    hooks,
    programs: findScripts(own.filter(({ sandbox }) => sandbox !== false))
      .filter((path) => !isInside(dir, path))
      // Scripts in a folder of hooks often share code.
      .map((path) => (basename(dirname(path)) === 'hooks' ? dirname(path) : path)),
    ownFiles: findScripts(hooks).filter((path) => isInside(dir, realPath(dir, path))),
    warnings,
  };
}

function listHooks(config: HooksConfig): Hook[] {
  return HOOK_EVENTS.flatMap((event) =>
    (config[event] ?? []).flatMap(({ matcher = '', hooks }) => hooks.map((hook) => ({ ...hook, event, matcher }))),
  );
}

/** The files that a shell line runs itself, as absolute paths. */
function listScripts(line: string, dir: string, env: Env): string[] {
  const expand = (word: string): string =>
    word
      .replace(/^\$(CLAUDE_PROJECT_DIR\b|\{CLAUDE_PROJECT_DIR(:-[^}]*)?\})/, () => dir)
      .replace(/^(~|\$HOME|\$\{HOME\})(?=\/)/, (written) => homeFolder(env) ?? written);
  const scripts: string[] = [];
  const visit = (node: SyntaxNode): void => {
    if (node.type === 'Command' && node.name) {
      const words = [node.name, ...node.args].flatMap((word) => (word.type === 'Word' ? expand(word.value) : []));
      const script = words.findIndex((word) => !LAUNCHER.test(basename(word)) && !/^(-|\w+=)/.test(word));
      // A first word without a slash is looked up on the PATH.
      scripts.push(...words.slice(0, script + 1).filter((word, at) => word.includes('/') || (at > 0 && at === script)));
    }
    forEachChild(node, visit);
  };
  visit(parse(line));
  return scripts.map((word) => resolve(dir, word)).filter((path) => orUndefined(() => statSync(path).isFile()));
}
