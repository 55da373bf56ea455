import type { ChildProcess, SpawnOptions } from 'node:child_process';
import { existsSync, readdirSync } from 'node:fs';
import { Failure } from '../protocol/failure.ts';
import { errorCode, orUndefined } from '../util/errors.ts';
import { processStat, type ProcessStat } from '../util/process-info.ts';

/** Commands and MCP servers of one conversation. A command counts for as long as anything that it started runs. */
const MAX_SESSIONS = 256;
const KILL_AFTER_MS = 1000;
const POLL_MS = 10;
/** How soon a session is forgotten once it is empty. */
const SWEEP_MS = 500;
/** Keeps a machine on which processes come and go without a pause from holding up a run. */
const MAX_LISTINGS = 100;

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
    if (this.#sessions.size >= MAX_SESSIONS) this.#sweep();
    if (this.#sessions.size >= MAX_SESSIONS) {
      throw new Failure(
        'tool_error',
        `${MAX_SESSIONS} commands are still running, which is the limit. Wait for some to end.`,
      );
    }
    if (this.#watchdog?.pid === undefined) {
      this.#watchdog = spawn('/bin/sh', ['-c', WATCHDOG], {
        cwd: '/',
        env: {},
        detached: true,
        stdio: ['pipe', 'ignore', 'ignore'],
      });
      // It is a last resort, so a run goes on if it does not start, and tries again with the next process.
      this.#watchdog.on('error', () => {}).unref();
      this.#watchdog.stdin?.on('error', () => {});
    }
    const child = spawn(command, args, { ...options, detached: true });
    if (child.pid !== undefined) {
      processTable = undefined;
      this.#sessions.set(child, child.pid);
      this.#tellWatchdog();
      child.once('exit', () => this.#sweepSoon());
    }
    await whenStarted(child);
    return child;
  }

  /** Whether anything is left of this process's session. */
  isRunning(child: ChildProcess): boolean {
    return this.#signal([child], 0);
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
    processTable = undefined;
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
      this.#sweep();
      if ([...this.#sessions.keys()].some((leader) => (leader.exitCode ?? leader.signalCode) !== null))
        this.#sweepSoon();
    }, SWEEP_MS).unref();
  }

  /** Forgets the sessions that are empty. */
  #sweep(): void {
    const alive = new Set(groupsIn([...this.#sessions.values()]).values());
    this.#forget([...this.#sessions].flatMap(([leader, session]) => (alive.has(session) ? [] : leader)));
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

/** What to say when the machine has no room for another process, by error code. */
const SHORTAGES: Record<string, string> = {
  EMFILE: 'too many files are open. Run less at once, or raise the limit with ulimit -n',
  ENFILE: 'too many files are open on this machine. Run less at once',
  EAGAIN: 'too many processes are running. Run less at once, or raise the limit with ulimit -u',
};

/** Resolves once the process runs. A process that could not start may have no pipes, so wait before using them. */
export function whenStarted(child: ChildProcess): Promise<void> {
  return new Promise((resolve, reject) => {
    child.once('spawn', resolve).on('error', (error) => {
      const code = errorCode(error);
      const shortage = SHORTAGES[code ?? ''];
      reject(shortage ? new Failure('tool_error', `A process could not start (${code}): ${shortage}.`, code) : error);
    });
  });
}

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  return orUndefined(() => process.kill(-group, name)) ?? false;
}

/** The groups that are at work in these sessions, each with its session. Without /proc, only a leader's is known. */
function groupsIn(sessions: number[]): Map<number, number> {
  const table = sessions.length > 0 ? readProcessTable() : undefined;
  if (!table) return new Map(sessions.filter((leader) => signal(leader, 0)).map((leader) => [leader, leader]));
  const wanted = new Set(sessions);
  // Zombies take signals too.
  const running = table.filter(({ isZombie, session }) => !isZombie && wanted.has(session));
  return new Map(running.map(({ group, session }) => [group, session]));
}

/** Kept for one turn of the event loop, so that commands which are stopped together share one reading of /proc. */
let processTable: ProcessStat[] | undefined;

/** Undefined without /proc, or when no descriptor is left to read it with. */
function readProcessTable(): ProcessStat[] | undefined {
  if (processTable || !existsSync('/proc/self/stat')) return processTable;
  setImmediate(() => (processTable = undefined));
  const stats = new Map<string, ProcessStat | undefined>();
  // A process can start another and exit between the listing and the reading of its own entry. Neither would be seen,
  // so the listing is repeated until it shows no new process that has already gone.
  for (let listings = 1; listings <= MAX_LISTINGS; listings++) {
    const pids = orUndefined(() => readdirSync('/proc'))?.filter((name) => /^\d/.test(name) && !stats.has(name));
    if (!pids) return undefined;
    for (const pid of pids) stats.set(pid, processStat(pid));
    if (listings > 1 && pids.every((pid) => stats.get(pid)?.isZombie === false)) break;
  }
  return (processTable = [...stats.values()].filter((stat) => stat !== undefined));
}
