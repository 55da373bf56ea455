import { createReadStream } from 'node:fs';
import { toBuffer } from '../environment/private-git.ts';
import { type Difference, parseEntry, type Snapshots } from './snapshots.ts';

/**
 * A repository's index holds a pointer in place of a file that Git LFS stores. So such a file seems to differ as soon
 * as it is touched, although it may still be the one that the pointer names.
 */
export async function isUnchangedLfsFile(snapshots: Snapshots, { path, before, after }: Difference): Promise<boolean> {
  if (!snapshots.usesLfs || !before || !after || parseEntry(before).mode !== parseEntry(after).mode) return false;
  const [pointer = ''] = await snapshots.read([parseEntry(before).id]);
  const expected = /^version https:\/\/git-lfs\S+\noid sha256:(\w+)\n/.exec(pointer)?.[1];
  if (!expected) return false;
  const hash = (await import('node:crypto')).createHash('sha256');
  for await (const chunk of createReadStream(toBuffer(snapshots.locate(path)))) hash.update(chunk as Buffer);
  return hash.digest('hex') === expected;
}
