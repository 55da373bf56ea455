// Keeps the long outputs of commands in files, so that the model can read the rest without running a command again.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { hashContent } from '../session/file-view.ts';
import { MIB } from '../util/bytes.ts';
import type { Env } from '../util/env.ts';
import type { PrivateFolder } from './sandbox/private-folder.ts';

/** Past this, the oldest files are removed. */
const MAX_TOTAL_BYTES = 128 * MIB;

/** The folder is private to the user, lies outside the workspace, and is removed even if truerun is killed. */
export class SavedOutputs {
  readonly #env: Env;
  readonly #workspace: string;
  /** By path, the oldest first. A file that has been removed has the size 0. */
  readonly #sizes = new Map<string, number>();
  #folder: Promise<PrivateFolder> | undefined;

  constructor(env: Env, workspace: string) {
    this.#env = env;
    this.#workspace = workspace;
  }

  /** Whether `save` gave this real path. */
  has(path: string): boolean {
    return this.#sizes.has(path);
  }

  /** Saves masked text, and gives its path. The same text gets the same path, so that a repeated call shows as a repeat. */
  async save(text: string): Promise<string> {
    this.#folder ??= import('./sandbox/private-folder.ts').then(({ createPrivateFolder }) =>
      createPrivateFolder(this.#env, this.#workspace, 'job'),
    );
    const bytes = Buffer.from(text);
    const path = join((await this.#folder).path, `${hashContent([bytes])}.log`);
    writeFileSync(path, bytes, { mode: 0o600 });
    this.#sizes.delete(path);
    this.#sizes.set(path, bytes.length);
    let total = 0;
    for (const [each, size] of [...this.#sizes].toReversed()) {
      if ((total += size) <= MAX_TOTAL_BYTES || size === 0) continue;
      rmSync(each, { force: true });
      this.#sizes.set(each, 0);
    }
    return path;
  }

  async remove(): Promise<void> {
    const folder = this.#folder;
    this.#folder = undefined;
    await (await folder?.catch(() => undefined))?.remove();
  }
}
