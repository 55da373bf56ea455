// Tells the agent's changes to a workspace from everyone else's, by taking a snapshot whenever it starts or stops work.
import { splitRecords } from '../environment/git.ts';
import { type Bytes, toText } from '../environment/private-git.ts';
import type { Change } from '../protocol/events.ts';
import { isUnchangedLfsFile } from './lfs.ts';
import type { Difference, Entry, Snapshots } from './snapshots.ts';

export class ChangeTracker {
  readonly snapshots: Snapshots;
  /** The snapshot that the agent started from, after set-up. */
  baseline = '';
  /** The files that the agent has left with no read permission, so that nothing is known of their content. */
  unreadable: ReadonlySet<Bytes> = new Set();
  #latest = '';
  /** Each file that has changed, as it was before the run and as it was in the baseline. */
  readonly #beforeRun = new Map<Bytes, Entry>();
  readonly #inBaseline = new Map<Bytes, Entry>();
  /** Each file that the agent has changed, as it left it. */
  readonly #written = new Map<Bytes, Entry>();
  #isAgentWorking = false;
  /** The last step that was asked for. Steps share an index, so each waits for the one before it. */
  #step: Promise<void> = Promise.resolve();

  constructor(snapshots: Snapshots) {
    this.snapshots = snapshots;
  }

  /** Takes the baseline. Call it at the start, and again after set-up. */
  start(): Promise<void> {
    return this.#enqueue(async () => {
      this.baseline = await this.snapshots.restart();
      await this.#advance(this.baseline);
      this.#inBaseline.clear();
    });
  }

  /**
   * What changes from now on is the agent's. If `othersWrote`, the changes since the last snapshot are passed over,
   * except in the files that `isAgents` picks.
   */
  resume({ othersWrote, isAgents }: { othersWrote: boolean; isAgents?: (path: Bytes) => boolean }): Promise<void> {
    return this.#enqueue(async () => {
      const differences = othersWrote ? await this.#advance(await this.snapshots.take()) : [];
      for (const { path, after } of differences) if (isAgents?.(path)) this.#written.set(path, after);
      this.#isAgentWorking = true;
    });
  }

  /** Records what the agent has changed. Its processes must have ended. */
  pause(): Promise<void> {
    return this.#enqueue(async () => {
      if (!this.#isAgentWorking) return;
      const { snapshots } = this;
      const unreadableBefore = snapshots.unreadable;
      for (const { path, after } of await this.#advance(await snapshots.take())) this.#written.set(path, after);
      this.unreadable = new Set([
        ...[...this.unreadable].filter((path) => snapshots.isUnreadable(path)),
        ...[...snapshots.unreadable].filter((path) => !unreadableBefore.has(path)),
      ]);
      this.#isAgentWorking = false;
    });
  }

  /** The agent's changes to the files that it was given. */
  get sinceBaseline(): Difference[] {
    return [...this.#written]
      .map(([path, after]) => ({ path, before: this.#inBaseline.get(path), after }))
      .filter(({ before, after }) => before !== after)
      .toSorted((a, b) => (a.path < b.path ? -1 : 1));
  }

  /** The same changes, from the files as they were before set-up, so that a patch of them applies to a clean clone. */
  get sinceStart(): Difference[] {
    return this.sinceBaseline
      .map((difference) => ({ ...difference, before: this.#beforeRun.get(difference.path) }))
      .filter(({ path, before, after }) => before !== after && !this.unreadable.has(path));
  }

  /** The changes as the run's last event lists them. */
  async summarize(): Promise<Change[]> {
    const differences = this.sinceStart;
    const records = splitRecords(await this.snapshots.diff(differences, ['--numstat', '-z']));
    const counts = new Map(
      records.map((record) => {
        const [, added, removed, path] = /^(\S+)\t(\S+)\t(.*)$/s.exec(record)!;
        return [path!, added === '-' ? undefined : { added: Number(added), removed: Number(removed) }];
      }),
    );
    return differences.map((difference) => ({
      path: toText(difference.path),
      status: findStatus(difference),
      ...(counts.get(difference.path) ?? { added: null, removed: null }),
    }));
  }

  /** Moves on to a newer snapshot, and gives what differs in it. */
  async #advance(tree: string): Promise<Difference[]> {
    const differences = await this.snapshots.compare(this.#latest || tree, tree);
    this.#latest = tree;
    for (const difference of differences) {
      const { path, before, after } = difference;
      if (!this.#beforeRun.has(path) && (await isUnchangedLfsFile(this.snapshots, difference))) {
        this.#beforeRun.set(path, after);
        this.#inBaseline.set(path, after);
      }
      for (const earliest of [this.#beforeRun, this.#inBaseline]) if (!earliest.has(path)) earliest.set(path, before);
    }
    return differences;
  }

  #enqueue(step: () => Promise<void>): Promise<void> {
    return (this.#step = this.#step.then(step));
  }
}

export function findStatus({ before, after }: Difference): Change['status'] {
  if (before === undefined) return 'added';
  return after === undefined ? 'deleted' : 'modified';
}
