// A command in the background may swap a folder for a link while an editor's next prompt attaches a file from it.
import { realpathSync, renameSync, rmSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { attach } from '../../src/project/attach.ts';
import { isInside, realPath } from '../../src/util/paths.ts';
import { sandbox } from '../support/sandbox.ts';

/** Runs `swap` once, right after the next path has been resolved. */
function afterNextResolve(swap: () => void) {
  const { native } = realpathSync;
  const spy = vi.spyOn(realpathSync, 'native').mockImplementationOnce((path) => {
    const real = native(path);
    swap();
    return real;
  });
  onTestFinished(() => spy.mockRestore());
}

test.each([
  ['a file', 'becomes', 'docs/notes'],
  ['a folder', 'becomes', 'docs'],
  ['a file', 'stops being', 'docs/notes'],
  ['a folder', 'stops being', 'docs'],
])('%s is not attached from outside if a folder on its path %s a link meanwhile', async (_kind, change, path) => {
  const box = sandbox({ 'docs/notes': 'plain', '../home/notes': 'PLANTED', '../home/PLANTED': '' });
  const [docs, kept] = [join(box.dir, 'docs'), join(box.dir, 'kept')];
  const link = () => {
    renameSync(docs, kept);
    symlinkSync(box.home, docs);
  };
  const unlink = () => {
    rmSync(docs);
    renameSync(kept, docs);
  };
  if (change !== 'becomes') link();
  afterNextResolve(change === 'becomes' ? link : unlink);
  const rules = { dir: box.dir, mayRead: (name: string) => isInside(box.dir, realPath(box.dir, name)) };
  await expect(attach([path], rules)).rejects.toThrow(/Cannot attach/);
});
