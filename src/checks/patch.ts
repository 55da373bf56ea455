// Makes the patch. It is usually uploaded or posted, so it must show neither a key nor a file that may not be read.
import { join } from 'node:path';
import type { Secrets } from '../core/secrets.ts';
import { toBuffer, toText } from '../environment/private-git.ts';
import type { Policy } from '../permissions/policy.ts';
import type { ChangeTracker } from './changes.ts';
import { type Difference, parseEntry, type Snapshots } from './snapshots.ts';

const PATCH_OPTIONS = ['--patch', '--binary'];

export interface Patch {
  content: Buffer;
  /** New files that the rules keep from being read, such as a key that a test made. */
  skipped: string[];
  /** The changes without which the patch is not whole, each with a clause that says why it was left out. */
  withheld: { path: string; why: string }[];
}

export async function createPatch(changes: ChangeTracker, policy: Policy, secrets: Secrets): Promise<Patch> {
  const { snapshots, sinceStart: differences } = changes;
  const unreadable = [...changes.unreadable].toSorted().map(toText);
  const patch: Omit<Patch, 'content'> = {
    skipped: [],
    withheld: unreadable.map((path) => ({ path, why: 'has no read permission' })),
  };
  const ids = differences.flatMap(({ before, after }) => [before, after]).map((entry) => entry && parseEntry(entry).id);
  const known = ids.filter((id) => id !== undefined);
  const contents = await snapshots.read(known);
  const withKeys = new Set(known.filter((_, at) => hasKey(toText(contents[at] ?? ''), secrets)));

  const shown: Difference[] = [];
  for (const [at, difference] of differences.entries()) {
    const path = toText(difference.path);
    const mayHaveKey = ids.slice(2 * at, 2 * at + 2).some((id) => id && withKeys.has(id));
    if (isSkipped(snapshots, difference, policy)) patch.skipped.push(path);
    else if (!mayShow(snapshots, difference, policy)) patch.withheld.push({ path, why: 'may not be read' });
    else if (mayHaveKey && (await showsKey(snapshots, difference, secrets)))
      patch.withheld.push({ path, why: 'would show a key' });
    else shown.push(difference);
  }
  return { ...patch, content: toBuffer(await snapshots.diff(shown, PATCH_OPTIONS)) };
}

/** Whether this is a new file that the patch leaves out. */
export function isSkipped(snapshots: Snapshots, difference: Difference, policy: Policy): boolean {
  return difference.before === undefined && !mayShow(snapshots, difference, policy);
}

/** Makes these changes to the files that are now in the workspace's place. */
export async function applyChanges(snapshots: Snapshots, differences: Difference[]): Promise<void> {
  const input = await snapshots.diff(differences, PATCH_OPTIONS);
  if (input) await snapshots.git(['apply', '--whitespace=nowarn'], { input });
}

/** As in the sandbox, the default guards spare a file that git tracks, such as a test's certificate. */
function mayShow(snapshots: Snapshots, { path, before }: Difference, policy: Policy): boolean {
  const file = join(snapshots.root, toText(path));
  return policy.mayUse('read', file, []) && (!policy.isGuardedSecret(file) || snapshots.wasTracked(path, before));
}

function hasKey(text: string, secrets: Secrets): boolean {
  return secrets.mask(text) !== text;
}

async function showsKey(snapshots: Snapshots, difference: Difference, secrets: Secrets): Promise<boolean> {
  const diff = toText(await snapshots.diff([difference], ['--patch']));
  if (/^Binary files /m.test(diff) || secrets.withholds(diff)) return true;
  const lines = diff.split('\n');
  // A job's variables often repeat a password that is committed anyway, such as that of a test database.
  const wasTracked = snapshots.wasTracked(difference.path, difference.before);
  const exposed = wasTracked ? lines.filter((line) => line.startsWith('+')) : lines;
  return hasKey(exposed.map((line) => line.slice(1)).join('\n'), secrets);
}
