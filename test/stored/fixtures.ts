// Reads and copies what 1.0.0 stored. README.md describes the files.
import { mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Sandbox } from '../support/sandbox.ts';

const ORIGINAL_WORKSPACE = '/tmp/truerun-1.0/work';

export const fixturePath = (name: string) => fileURLToPath(new URL(`1.0.0/${name}`, import.meta.url));

export const readFixture = (name: string) => readFileSync(fixturePath(name), 'utf8');

/** Reads a fixture as if it had been written in the sandbox's workspace. */
export const readRelocated = (name: string, box: Sandbox) => readFixture(name).replaceAll(ORIGINAL_WORKSPACE, box.dir);

/** Copies a folder of fixtures to `target` in the sandbox's data folder. */
export function copyToDataFolder(name: string, target: string, box: Sandbox) {
  const folder = join(box.home, '.local/share/truerun', target);
  mkdirSync(folder, { recursive: true, mode: 0o700 });
  for (const file of readdirSync(fixturePath(name))) {
    writeFileSync(join(folder, file), readRelocated(`${name}/${file}`, box), { mode: 0o600 });
  }
}
