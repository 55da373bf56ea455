import { readFileSync, readlinkSync } from 'node:fs';
import { orUndefined } from './errors.ts';

export interface ProcessStat {
  /** It has ended, and waits to be reaped. In a container with no reaper it waits for good. */
  isZombie: boolean;
  group: number;
  session: number;
  /** In clock ticks since the boot. */
  start: string;
}

/** What /proc says of a process. Undefined when it is gone, or when there is no /proc. */
export function processStat(pid: number | string): ProcessStat | undefined {
  const stat = orUndefined(() => readFileSync(`/proc/${pid}/stat`, 'latin1'));
  const fields = stat?.slice(stat.lastIndexOf(')') + 2).split(' ', 20);
  return (
    fields && { isZombie: fields[0] === 'Z', group: Number(fields[2]), session: Number(fields[3]), start: fields[19]! }
  );
}

// Names this process in a file's name, so that a later process can tell whether the file was left by a crash.

let machine: string | undefined;
let self: string | undefined;

/** This process, as MACHINE+PID+START. */
export function ownerName(): string {
  return (self ??= `${machineName()}+${process.pid}+${startTime(process.pid)}`);
}

/** Looks up the process that a name begins with. One on another machine, or in another container, cannot be seen. */
export function findOwner(name: string): { pid: number; state: 'alive' | 'dead' | 'elsewhere' } {
  const [place, id, start] = name.split('+');
  const pid = Number(id);
  if (place !== machineName()) return { pid, state: 'elsewhere' };
  return { pid, state: start === startTime(pid) ? 'alive' : 'dead' };
}

/** A pid means something only within one boot and one container. */
function machineName(): string {
  return (machine ??= (
    orUndefined(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8') + readlinkSync('/proc/self/ns/pid')) ??
    process.getBuiltinModule('node:os').hostname()
  )
    .replaceAll(/\W/g, '')
    .slice(0, 64));
}

/** When a live process started, which tells it from an earlier one with its pid. Without /proc, all we learn is that it lives. */
function startTime(pid: number): string | undefined {
  const stat = processStat(pid);
  if (!stat) return orUndefined(() => process.kill(pid, 0)) && 'alive';
  return stat.isZombie ? undefined : stat.start;
}
