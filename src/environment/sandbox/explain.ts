// Reads a command's errors for signs that the sandbox caused them, and names the rule that would open the way.
import { dirname, resolve } from 'node:path';
import type { Policy } from '../../permissions/policy.ts';
import { formatFlag } from '../../permissions/rules.ts';
import { findRepositoryRoot, isInside, shownPath } from '../../util/paths.ts';
import type { CommandResult } from '../environment.ts';
import type { MountTable } from './mounts.ts';

const MAX_NOTES = 3;
const MAX_LINES = 50;
const MAX_LINE_LENGTH = 1000;

const REFUSED = /read-only file system|permission denied|resource busy|\b(EROFS|EACCES|EBUSY)\b/i;
const MISSING = /no such file|\bENOENT\b/i;
const NO_MODULE = /cannot find (module|package)|no module named/i;
const NO_NETWORK =
  /could not resolve host|temporary failure in name resolution|network is unreachable|\b(EAI_AGAIN|ENETUNREACH)\b|UnknownHostException/i;
const PATH_WORD = /[^\s'"`‘’:,()[\]<>]+/g;

/** What a sandbox shows and withholds, from which a command's error can be explained. */
export interface SandboxView {
  mounts: MountTable;
  policy: Policy;
  workspace: string;
  /** The workspace and the other folders that the rules open. */
  roots: string[];
  /** The names of the variables that commands do not get, and that a rule could give them. */
  withheld: string[];
}

/** Sentences for the model and the user. They never say whether something exists outside the sandbox. */
export function explainFailure({ command, cwd, output }: CommandResult, view: SandboxView): string[] {
  const notes = new Set<string>();
  const lines = output.split('\n').filter((line) => REFUSED.test(line) || MISSING.test(line));
  for (const line of lines.slice(0, MAX_LINES)) {
    const words = line.slice(0, MAX_LINE_LENGTH).match(PATH_WORD) ?? [];
    // A line begins with the name of the program that complains.
    const paths = words.slice(1).filter((word) => /[./]/.test(word) || command.includes(word));
    const explain = REFUSED.test(line) ? explainRefusal : explainAbsence;
    const note = paths.map((path) => explain(resolve(cwd, path), view)).findLast(Boolean);
    if (note) notes.add(note);
  }
  if (/insufficient permission for adding an object|unable to create temporary file: Read-only/i.test(output)) {
    notes.add(`The sandbox keeps .git read-only. ${permit('edit:.git')}`);
  }
  if (/unsupported file type|can only add regular files/.test(output)) {
    notes.add('Git cannot add a tracked file that the sandbox hides. Name the files to commit, in place of -a or -A.');
  }
  const outer = NO_MODULE.test(output) ? findRepositoryRoot(view.workspace) : undefined;
  if (outer && !view.mounts.showsHost(outer)) {
    notes.add(`The sandbox shows only this folder of the repository. ${permit(`external_directory:${outer}`)}`);
  }
  if (NO_NETWORK.test(output)) {
    notes.add(`The sandbox reaches other hosts only through its HTTP proxy. ${permit('net:HOST')}`);
  }
  for (const name of view.withheld.filter((each) => command.includes(each))) {
    notes.add(`The sandbox withholds the variable ${name}. ${permit(`env:${name}`)}`);
  }
  return [...notes].slice(0, MAX_NOTES);
}

function explainRefusal(path: string, view: SandboxView): string | undefined {
  const { mounts, policy, workspace, roots } = view;
  const mount = mounts.find(path);
  if (mount?.kind === 'write' || mount?.kind === 'cache') return undefined;
  if (/\/\.git(\/(config|hooks))/.test(path))
    return "The sandbox keeps git's config and hooks read-only. No rule opens them.";
  if (/\/\.git(\/|$)/.test(path)) return `The sandbox keeps .git read-only. ${permit('edit:.git')}`;
  if (!roots.some((root) => isInside(root, path))) {
    return `The sandbox keeps ${path} read-only or hidden. ${permit(`external_directory:${dirname(path)}`)}`;
  }
  const isHidden = mount?.kind === 'hiddenFile' || mount?.kind === 'hiddenFolder';
  const { fix } = policy.decide([{ permission: isHidden ? 'read' : 'edit', patterns: [path] }]);
  const name = shownPath(workspace, path);
  return `The sandbox ${isHidden ? `hides ${name}` : `keeps ${name} read-only`}. ${fix}`.trim();
}

function explainAbsence(path: string, view: SandboxView): string | undefined {
  const mount = view.mounts.find(path);
  if (mount?.kind === 'hiddenFolder') return explainRefusal(path, view);
  if (view.mounts.showsHost(path) || mount?.path === '/tmp' || /^\/(proc|dev)\/|\/\.git\//.test(path)) return undefined;
  return `The sandbox does not show the machine's own ${path}. ${permit(`external_directory:${path}`)}`;
}

function permit(rule: string): string {
  return `To permit this, run with ${formatFlag('allow', rule)}.`;
}
