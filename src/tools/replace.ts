import * as fs from 'node:fs';
import { dirname, join } from 'node:path';

/** By rename, so that a full disk or a crash leaves the old file whole. */
export function replaceFile(path: string, text: string): void {
  const old = fs.statSync(path, { throwIfNoEntry: false });
  const draft = join(dirname(path), `.truerun-${Math.random().toString(36).slice(2)}.tmp`);
  fs.mkdirSync(dirname(path), { recursive: true });
  try {
    fs.writeFileSync(draft, text, { flag: 'wx', mode: old?.mode });
    if (old) copyAttributes(draft, old);
    fs.renameSync(draft, path);
  } catch (error) {
    fs.rmSync(draft, { force: true });
    throw error;
  }
}

function copyAttributes(path: string, { uid, gid, mode }: fs.Stats): void {
  try {
    // In a container we are often root in another user's checkout.
    fs.chownSync(path, uid, gid);
  } catch {
    // Anyone else may change a file that they cannot give back.
  }
  fs.chmodSync(path, mode);
}
