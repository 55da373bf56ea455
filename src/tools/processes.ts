import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { processStat } from '../contract/proc.ts';
import { orUndefined } from '../contract/quiet.ts';

const KILL_AFTER_MS = 1000;
const POLL_MS = 10;
/** How soon a session is forgotten once it is empty. */
const SWEEP_MS = 500;

/** Its input ends when we do, even by SIGKILL. It then kills the sessions on the last line that it was sent. */
const WATCHDOG = `while read -r line; do last=$line; done
for leader in $last; do kill -s KILL -- "-$leader"; done
cd /proc && for pid in [0-9]*; do
  read -r stat < "$pid/stat" && set -- \${stat##*) } && for leader in $last; do
    [ "$4" = "$leader" ] && kill -s KILL "$pid"
  done
done`;

/**
 * Child processes, each in a session of its own, so that what they start in turn can be ended with them. A process
 * group would not do: `timeout` and a shell with job control make new ones.
 */
export class Processes {
  /** By leader. The system reuses the number of an empty session, so none is kept for long. */
  readonly #sessions = new Map<ChildProcess, number>();
  #watchdog: ChildProcess | undefined;
  #sweepIsDue = false;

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
      this.#sessions.set(child, child.pid);
      this.#tellWatchdog();
      child.once('exit', () => this.#sweepSoon());
    }
    await new Promise((resolve, reject) => child.once('spawn', resolve).on('error', reject));
    return child;
  }

  /** TERM, then KILL. With no process given, it ends them all. */
  async stop(child?: ChildProcess): Promise<void> {
    const leaders = child ? [child] : [...this.#sessions.keys()];
    let running = this.#signal(leaders, 'SIGTERM');
    for (const deadline = performance.now() + KILL_AFTER_MS; running && performance.now() < deadline;) {
      await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      running = this.#signal(leaders, 0);
    }
    if (running) this.#signal(leaders, 'SIGKILL');
    this.#forget(leaders);
    if (!child) this.kill();
  }

  /** For when there is no time to wait. */
  kill(): void {
    this.#signal([...this.#sessions.keys()], 'SIGKILL');
    this.#sessions.clear();
    this.#watchdog?.kill('SIGKILL');
    this.#watchdog = undefined;
  }

  #sweepSoon(): void {
    if (this.#sweepIsDue) return;
    this.#sweepIsDue = true;
    setTimeout(() => {
      this.#sweepIsDue = false;
      const alive = new Set(groupsIn([...this.#sessions.values()]).values());
      this.#forget([...this.#sessions].flatMap(([leader, session]) => (alive.has(session) ? [] : leader)));
      if ([...this.#sessions.keys()].some((leader) => (leader.exitCode ?? leader.signalCode) !== null))
        this.#sweepSoon();
    }, SWEEP_MS).unref();
  }

  /** Whether anything was there to take the signal. */
  #signal(leaders: ChildProcess[], name: NodeJS.Signals | 0): boolean {
    const groups = groupsIn(leaders.flatMap((leader) => this.#sessions.get(leader) ?? []));
    return [...groups.keys()].filter((group) => signal(group, name)).length > 0;
  }

  #forget(leaders: ChildProcess[]): void {
    if (leaders.filter((leader) => this.#sessions.delete(leader)).length > 0) this.#tellWatchdog();
  }

  #tellWatchdog(): void {
    this.#watchdog?.stdin?.write(`${[...this.#sessions.values()].join(' ')}\n`);
  }
}

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  return orUndefined(() => process.kill(-group, name)) ?? false;
}

/** The groups that are at work in these sessions, each with its session. Without /proc, only a leader's is known. */
function groupsIn(sessions: number[]): Map<number, number> {
  if (sessions.length === 0 || !existsSync('/proc/self/stat')) {
    return new Map(sessions.filter((leader) => signal(leader, 0)).map((leader) => [leader, leader]));
  }
  const groups = new Map<number, number>();
  for (const pid of readdirSync('/proc').filter((name) => /^\d/.test(name))) {
    const stat = processStat(pid);
    // Zombies take signals too.
    if (stat && !stat.isZombie && sessions.includes(stat.session)) groups.set(stat.group, stat.session);
  }
  return groups;
}
