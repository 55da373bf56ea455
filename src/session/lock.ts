// A lock is a folder that holds one file, named for its owner. Renaming a folder succeeds only onto a missing or
// empty one, and a dead owner is removed by its own name, so two racers can never both win or evict each other.
import fs from 'node:fs';
import { join } from 'node:path';
import { Failure } from '../contract/failure.ts';
import { newID } from '../contract/ids.ts';
import { processStat } from '../contract/proc.ts';
import { ignoring, orUndefined } from '../contract/quiet.ts';

export interface Lock {
  /** False once the lock was taken for stale, as it is by a process on another machine that shares the folder. */
  held: () => boolean;
  release: () => void;
}

let self: { machine: string; name: string } | undefined;

/** Throws `invalid_input` when a live process has the session. */
export function lock(path: string, sessionID: string): Lock {
  self ??= identity();
  const claim = newID('claim');
  const owner = `${self.name}+${claim}`;
  const draft = `${path}.${claim}`;
  fs.mkdirSync(draft, { recursive: true, mode: 0o700 });
  try {
    fs.closeSync(fs.openSync(join(draft, owner), 'w', 0o600));
    while (!ignoring(['ENOTEMPTY', 'EEXIST'], () => (fs.renameSync(draft, path), true))) {
      for (const rival of ignoring(['ENOENT'], () => fs.readdirSync(path)) ?? []) {
        const [machine, pid, start] = rival.split('+');
        if (machine === self.machine && start === startOf(Number(pid))) throw inUse(sessionID, Number(pid));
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

export function inUse(sessionID: string, pid: number): Failure {
  const problem = `Session ${JSON.stringify(sessionID)} is in use by process ${pid}.`;
  return new Failure('invalid_input', `${problem} Wait for that run to end, or work on a copy with --fork.`);
}

/** A pid means something only within one boot and one container. */
function identity(): { machine: string; name: string } {
  const place =
    orUndefined(
      () => fs.readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + fs.readlinkSync('/proc/self/ns/pid'),
    ) ?? process.getBuiltinModule('node:os').hostname();
  const machine = place.replaceAll(/\W/g, '').slice(0, 64);
  return { machine, name: `${machine}+${process.pid}+${startOf(process.pid)}` };
}

/** When a live process started, which tells it from an earlier one with its pid. Without /proc, all we learn is that it lives. */
function startOf(pid: number): string | undefined {
  const stat = processStat(pid);
  if (!stat) return orUndefined(() => process.kill(pid, 0)) && 'alive';
  return stat.isZombie ? undefined : stat.start;
}
