import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { readdirSync, readFileSync } from 'node:fs';

const KILL_AFTER_MS = 1000;
const POLL_MS = 10;
/** How soon a group that outlived its leader is forgotten once it is empty. */
const SWEEP_MS = 500;

/** Its input ends when we do, even by SIGKILL. It then kills the groups on the last line that it was sent. */
const WATCHDOG = 'while read -r line; do last=$line; done; for group in $last; do kill -s KILL -- "-$group"; done';

/** Child processes, each in a group of its own, so that what they start in turn can be ended with them. */
export class Processes {
  /** By leader. The system reuses the number of an empty group, so none is kept for long. */
  readonly #groups = new Map<ChildProcess, number>();
  #watchdog: ChildProcess | undefined;

  async spawn(command: string, args: string[], options: SpawnOptions): Promise<ChildProcess> {
    const { spawn } = await import('node:child_process');
    if (!this.#watchdog) {
      this.#watchdog = spawn('/bin/sh', ['-c', WATCHDOG], {
        cwd: '/',
        env: {},
        detached: true,
        stdio: ['pipe', 'ignore', 'ignore'],
      });
      // It is a last resort, and a run can do without it.
      this.#watchdog.on('error', () => {}).unref();
      this.#watchdog.stdin?.on('error', () => {});
    }
    const child = spawn(command, args, { ...options, detached: true });
    if (child.pid !== undefined) {
      this.#groups.set(child, child.pid);
      this.#tellWatchdog();
      child.once('exit', () => this.#sweep(child));
    }
    await new Promise((resolve, reject) => child.once('spawn', resolve).on('error', reject));
    return child;
  }

  /** TERM, then KILL. With no process given, it ends them all. */
  async stop(child?: ChildProcess): Promise<void> {
    const leaders = child ? [child] : [...this.#groups.keys()];
    const running = (): boolean => anyRunning(leaders.flatMap((leader) => this.#groups.get(leader) ?? []));
    for (const leader of leaders) this.#signal(leader, 'SIGTERM');
    for (const deadline = performance.now() + KILL_AFTER_MS; running() && performance.now() < deadline;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    }
    if (child) this.#end(child);
    else this.kill();
  }

  /** For when there is no time to wait. */
  kill(): void {
    for (const leader of this.#groups.keys()) this.#end(leader);
    this.#watchdog?.kill('SIGKILL');
    this.#watchdog = undefined;
  }

  #end(leader: ChildProcess): void {
    this.#signal(leader, 'SIGKILL');
    if (this.#groups.delete(leader)) this.#tellWatchdog();
  }

  #sweep(leader: ChildProcess): void {
    if (this.#signal(leader, 0)) setTimeout(() => this.#sweep(leader), SWEEP_MS).unref();
    else if (this.#groups.delete(leader)) this.#tellWatchdog();
  }

  #signal(leader: ChildProcess, name: NodeJS.Signals | 0): boolean {
    const group = this.#groups.get(leader);
    return group !== undefined && signal(group, name);
  }

  #tellWatchdog(): void {
    this.#watchdog?.stdin?.write(`${[...this.#groups.values()].join(' ')}\n`);
  }
}

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}

/** Zombies take signals too, and stay for good in a container with no reaper. Only /proc tells them apart. */
function anyRunning(groups: number[]): boolean {
  if (!groups.some((group) => signal(group, 0))) return false;
  try {
    return readdirSync('/proc').some((pid) => /^\d/.test(pid) && groups.includes(runningGroupOf(pid)));
  } catch {
    return true;
  }
}

function runningGroupOf(pid: string): number {
  try {
    const stat = readFileSync(`/proc/${pid}/stat`, 'latin1');
    const [state, , group] = stat.slice(stat.lastIndexOf(')') + 2).split(' ', 3);
    return state === 'Z' ? NaN : Number(group);
  } catch {
    return NaN;
  }
}
