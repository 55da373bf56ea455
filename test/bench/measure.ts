import { type ChildProcess, spawn } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';

export interface Measured {
  ms: number;
  /** Null if it had to be killed. */
  code: number | null;
  stdout: string;
  stderr: string;
  /** The peak of the whole process tree, if memory was watched. */
  mb: number;
}

export interface Measuring {
  cwd: string;
  env: Record<string, string>;
  /** Watching costs time, so a run measures one or the other. */
  memory?: boolean;
  limitMs?: number;
  readAfterMs?: number;
  onSpawn?: (child: ChildProcess) => void;
}

export const median = (values: number[]) => values.toSorted((a, b) => a - b)[(values.length - 1) >> 1] ?? Number.NaN;

/** From spawn to exit. */
export async function measure([file, ...args]: string[], options: Measuring): Promise<Measured> {
  const { cwd, env, memory, limitMs = 180_000, readAfterMs = 0, onSpawn } = options;
  const start = performance.now();
  const child = spawn(file!, args, { cwd, env, stdio: ['ignore', 'pipe', 'pipe'], detached: true });
  onSpawn?.(child);
  let mb = 0;
  const watch = memory ? setInterval(() => (mb = Math.max(mb, treeMB(child.pid!))), 2) : undefined;
  let killed = false;
  const limit = setTimeout(() => (killed = process.kill(-child.pid!, 'SIGKILL')), limitMs);
  // Node drops the output of a child that has exited unless something is already listening for it.
  child.stdout.on('readable', () => {});
  const output = Promise.all([sleep(readAfterMs).then(() => text(child.stdout)), text(child.stderr)]);
  const code = await new Promise<number>((resolve) => child.on('exit', (status) => resolve(status ?? 128)));
  const ms = performance.now() - start;
  clearInterval(watch);
  clearTimeout(limit);
  const [stdout, stderr] = await output;
  return { ms, code: killed ? null : code, stdout, stderr, mb };
}

/** The sum of each live process's own high-water mark. It reads Linux's /proc. */
function treeMB(pid: number | string): number {
  try {
    const own = Number(/VmHWM:\s*(\d+)/.exec(readFileSync(`/proc/${pid}/status`, 'utf8'))?.[1] ?? 0) / 1024;
    const children = readdirSync(`/proc/${pid}/task`).flatMap(
      (task) => readFileSync(`/proc/${pid}/task/${task}/children`, 'utf8').match(/\d+/g) ?? [],
    );
    return children.reduce((sum, child) => sum + treeMB(child), own);
  } catch {
    return 0;
  }
}

export function printTable(rows: (string | number)[][]): void {
  const [head, ...body] = rows.map((row) => `| ${row.join(' | ')} |`);
  console.log([head, `|${'---|'.repeat(rows[0]!.length)}`, ...body, ''].join('\n'));
}
