import { existsSync, readFileSync } from 'node:fs';

export function alive(pid: number) {
  try {
    // The dead take signals until they are reaped, which in some containers is never.
    return process.kill(pid, 0) && !(existsSync('/proc') && readFileSync(`/proc/${pid}/stat`, 'utf8').includes(') Z'));
  } catch {
    return false;
  }
}
