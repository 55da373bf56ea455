import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';

export type Sandbox = ReturnType<typeof sandbox>;

/** A workspace with these files, a home of its own and a bare environment, all gone when the test ends. */
export function sandbox(files: Record<string, string | Uint8Array> = {}, whenDone = onTestFinished) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'truerun-')));
  whenDone(() => rmSync(root, { recursive: true, force: true }));
  const [dir, home] = [join(root, 'work'), join(root, 'home')];
  for (const folder of [dir, home]) mkdirSync(folder);
  const write = (name: string, content: string | Uint8Array) => {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  };
  for (const [name, content] of Object.entries(files)) write(name, content);
  const env: Record<string, string> = { PATH: process.env.PATH!, HOME: home, TRUERUN_SANDBOX: 'off' };
  return { root, dir, home, env, write, read: (name: string) => readFileSync(join(dir, name), 'utf8') };
}
