// Finds the files that a run writes itself, which are never among the agent's changes.
import { constants, lstatSync, readdirSync, readlinkSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { orUndefined } from '../util/errors.ts';

/** The files that stdout and stderr go to, directly or through a program such as `tee`. Only Linux's /proc can tell. */
export function listRedirectedFiles(): string[] {
  const readLink = (pid: string, descriptor: string): string =>
    orUndefined(() => readlinkSync(`/proc/${pid}/fd/${descriptor}`)) ?? '';
  const targets = new Set(['1', '2'].map((descriptor) => readLink('self', descriptor)));
  let processes: { pid: string; stdin: string }[] | undefined;
  // The set grows as it is read, so a whole pipeline is followed.
  for (const target of targets) {
    if (!target.startsWith('pipe:')) continue;
    processes ??= readdirSync('/proc').flatMap((pid) => (/^\d+$/.test(pid) ? { pid, stdin: readLink(pid, '0') } : []));
    for (const { pid } of processes.filter(({ stdin }) => stdin === target)) {
      for (const descriptor of orUndefined(() => readdirSync(`/proc/${pid}/fd`)) ?? []) {
        const mode = orUndefined(() => lstatSync(`/proc/${pid}/fd/${descriptor}`).mode) ?? 0;
        if (mode & constants.S_IWUSR) targets.add(readLink(pid, descriptor));
      }
    }
  }
  return [...targets].filter((target) => isAbsolute(target));
}
