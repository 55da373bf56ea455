// A lock is a folder that holds one file, named for its owner. Renaming a folder succeeds only onto a missing or
// empty one, and a dead owner is removed by its own name, so two racers can never both win or evict each other.
import fs from 'node:fs';
import { join } from 'node:path';
import { ignoring, orUndefined } from './errors.ts';
import { newID } from './ids.ts';
import { findOwner, ownerName } from './process-info.ts';

export interface Lock {
  /** False once the lock was taken for stale, as it is by a process on another machine that shares the folder. */
  held: () => boolean;
  release: () => void;
}

/** Takes the lock at `path`. If a live process holds it, this throws what `inUse` makes of that process's id. */
export function lock(path: string, inUse: (pid: number) => Error): Lock {
  const claim = newID('claim');
  const owner = `${ownerName()}+${claim}`;
  const draft = `${path}.${claim}`;
  fs.mkdirSync(draft, { recursive: true, mode: 0o700 });
  try {
    fs.closeSync(fs.openSync(join(draft, owner), 'w', 0o600));
    while (!ignoring(['ENOTEMPTY', 'EEXIST'], () => (fs.renameSync(draft, path), true))) {
      for (const rival of ignoring(['ENOENT'], () => fs.readdirSync(path)) ?? []) {
        const { pid, state } = findOwner(rival);
        if (state === 'alive') throw inUse(pid);
        fs.rmSync(join(path, rival), { force: true, recursive: true });
      }
    }
  } catch (error) {
    fs.rmSync(draft, { force: true, recursive: true });
    throw error;
  }
  return {
    held: () => fs.existsSync(join(path, owner)),
    release() {
      // A lock that stays behind is stale once we exit, and a folder that is not empty is already the next owner's.
      orUndefined(() => {
        fs.unlinkSync(join(path, owner));
        fs.rmdirSync(path);
      });
    },
  };
}
