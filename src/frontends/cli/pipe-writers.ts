// Tells a pipeline that is slow from a pipe that a parent holds open and never uses. Only Linux's /proc can tell.
import { constants, lstatSync, readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { orUndefined } from '../../util/errors.ts';
import { processStat } from '../../util/process-info.ts';

/** Whether some process is there to produce what stdin, a pipe, will give. */
export function hasProducer(): boolean {
  const pipe = orUndefined(() => readlinkSync('/proc/self/fd/0'));
  if (pipe === undefined) return false;
  const self = String(process.pid);
  const ancestors = new Set<string>();
  for (let pid: string | undefined = self; pid && !ancestors.has(pid); pid = findParent(pid)) ancestors.add(pid);
  const group = processStat(self)?.group;

  let isHeldByAncestor = false;
  let isHeldInPipeline = false;
  for (const pid of readdirSync('/proc').filter((name) => /^\d+$/.test(name))) {
    const ends = listWriteEnds(pid, pipe);
    if (pid !== self && ends?.some((descriptor) => isOutput(pid, descriptor))) return true;
    if (ends?.length === 0) continue;
    if (ancestors.has(pid)) isHeldByAncestor ||= ends !== undefined;
    else if (ends || changesUser(pid)) isHeldInPipeline ||= processStat(pid)?.group === group;
  }
  // A member of the pipeline may have set its stdout aside for a while, or be hidden from us, as under sudo. But if a
  // parent holds the pipe too, its other children have only inherited it.
  return isHeldInPipeline && !isHeldByAncestor;
}

/** The descriptors with which a process can write to the pipe. Undefined if we may not look. */
function listWriteEnds(pid: string, pipe: string): string[] | undefined {
  const isWriteEnd = (link: string): boolean =>
    readlinkSync(link) === pipe && (lstatSync(link).mode & constants.S_IWUSR) !== 0;
  return orUndefined(() => readdirSync(`/proc/${pid}/fd`))?.filter((descriptor) =>
    orUndefined(() => isWriteEnd(`/proc/${pid}/fd/${descriptor}`)),
  );
}

/** Its stdout, its stderr, or a file among its arguments, as in `tee >(truerun run ...)`. */
function isOutput(pid: string, descriptor: string): boolean {
  if (descriptor === '1' || descriptor === '2') return true;
  const words = orUndefined(() => readFileSync(`/proc/${pid}/cmdline`, 'latin1').split('\0')) ?? [];
  return words.some((word) => word.endsWith(`/fd/${descriptor}`));
}

function changesUser(pid: string): boolean {
  const name = orUndefined(() => readFileSync(`/proc/${pid}/comm`, 'latin1')) ?? '';
  return /^(sudo|doas|su)\n/.test(name) && processStat(pid)?.isZombie === false;
}

function findParent(pid: string): string | undefined {
  return orUndefined(() => /^PPid:\s*(\d+)/m.exec(readFileSync(`/proc/${pid}/status`, 'latin1'))?.[1]);
}
