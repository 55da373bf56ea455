import { readFileSync } from 'node:fs';
import { orUndefined } from './quiet.ts';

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
