import type { ChildProcess, SpawnOptions } from 'node:child_process';

const KILL_AFTER_MS = 1000;

/** Child processes, each in a group of its own, so that what they start in turn can be ended with them. */
export class Processes {
  readonly #groups = new Set<number>();

  async spawn(command: string, args: string[], options: SpawnOptions): Promise<ChildProcess> {
    const { spawn } = await import('node:child_process');
    const child = spawn(command, args, { ...options, detached: true });
    await new Promise((resolve, reject) => child.once('spawn', resolve).on('error', reject));
    this.#groups.add(child.pid!);
    return child;
  }

  /** TERM, then KILL. With no process given, it ends them all. */
  async stop(child?: ChildProcess): Promise<void> {
    const groups = child ? [child.pid!] : [...this.#groups];
    let alive = groups.filter((group) => signal(group, 'SIGTERM'));
    for (let waited = 0; alive.length > 0 && waited < KILL_AFTER_MS; waited += 10) {
      await new Promise((resolve) => setTimeout(resolve, 10));
      alive = alive.filter((group) => signal(group, 0));
    }
    for (const group of alive) signal(group, 'SIGKILL');
    for (const group of groups) this.#groups.delete(group);
  }

  /** For when there is no time to wait. */
  kill(): void {
    for (const group of this.#groups) signal(group, 'SIGKILL');
    this.#groups.clear();
  }
}

function signal(group: number, name: NodeJS.Signals | 0): boolean {
  try {
    return process.kill(-group, name);
  } catch {
    return false;
  }
}
