// A lock is a folder that holds one file, named for its owner. Renaming a folder succeeds only onto a missing or
// empty one, and a dead owner is removed by its own name, so two racers can never both win or evict each other.
import fs from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../protocol/failure.ts';
import { ignoring, orUndefined } from '../util/errors.ts';
import { newID } from '../util/ids.ts';
import { findOwner, ownerName } from '../util/process-info.ts';

export interface Lock {
  /** False once the lock was taken for stale, as it is by a process on another machine that shares the folder. */
  held: () => boolean;
  release: () => void;
}

/** Throws `invalid_input` when a live process has the session. */
export function lock(path: string, sessionID: string): Lock {
  const claim = newID('claim');
  const owner = `${ownerName()}+${claim}`;
  const draft = `${path}.${claim}`;
  fs.mkdirSync(draft, { recursive: true, mode: 0o700 });
  try {
    fs.closeSync(fs.openSync(join(draft, owner), 'w', 0o600));
    while (!ignoring(['ENOTEMPTY', 'EEXIST'], () => (fs.renameSync(draft, path), true))) {
      for (const rival of ignoring(['ENOENT'], () => fs.readdirSync(path)) ?? []) {
        const { pid, state } = findOwner(rival);
        if (state === 'alive') throw inUse(sessionID, pid);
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

/** The failure for a session that another process has locked. */
export function inUse(sessionID: string, pid: number): Failure {
  const problem = `Session ${JSON.stringify(sessionID)} is in use by process ${pid}.`;
  return new Failure('invalid_input', `${problem} Wait for that run to end, or work on a copy with --fork.`);
}
