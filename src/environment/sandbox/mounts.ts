// What a sandbox sees of the file system, as data.
import { dirname } from 'node:path';

/** One thing at `path` inside the sandbox. A `source` is a path on the host, and is `path` itself when left out. */
export type Mount = { path: string } & (
  | { kind: 'read' | 'write'; source?: string }
  /** A folder of the host that may be written, while the host's own copy stays as it is. See `Cache` for the fields. */
  | { kind: 'cache'; parts: string[] | undefined; isUsed: boolean }
  /** A private folder that starts with copies of these files from the host's folder at the same path. */
  | { kind: 'scratch'; copies: string[] }
  /** A file with this text. */
  | { kind: 'text'; text: string }
  | { kind: 'hiddenFile' | 'hiddenFolder' }
  | { kind: 'link'; target: string }
);

/** Mounts by path. A later one replaces an earlier one at the same path. */
export class MountTable {
  readonly #mounts = new Map<string, Mount>();

  constructor(mounts: Iterable<Mount> = []) {
    this.add(mounts);
  }

  add(mounts: Iterable<Mount>): void {
    for (const mount of mounts) this.#mounts.set(mount.path, mount);
  }

  /** The mount that decides what is at a path: the nearest one at or above it. */
  find(path: string): Mount | undefined {
    return this.#mounts.get(path) ?? (dirname(path) === path ? undefined : this.find(dirname(path)));
  }

  /** Whether the sandbox sees the host's own file at this path. */
  showsHost(path: string): boolean {
    const mount = this.find(path);
    return mount !== undefined && isHostPath(mount);
  }

  /**
   * Makes a mount point of each folder between a writable mount and a mount inside it. A mount point cannot be renamed,
   * and after `mv .github old` a command could otherwise make a new `.github/workflows`.
   */
  pinAncestors(): void {
    for (const { path } of this.list()) {
      const outer = this.find(dirname(path));
      if (outer?.kind !== 'write' || !isHostPath(outer)) continue;
      for (let folder = dirname(path); folder !== outer.path; folder = dirname(folder)) {
        this.add([{ kind: 'write', path: folder }]);
      }
    }
  }

  /** Each mount comes after those above it. */
  list(): Mount[] {
    return [...this.#mounts.values()].toSorted((a, b) => (a.path < b.path ? -1 : 1));
  }
}

/** Whether the mount shows the host's own files, at their own path. */
export function isHostPath(mount: Mount): boolean {
  return mount.kind === 'cache' || ((mount.kind === 'read' || mount.kind === 'write') && mount.source === undefined);
}
