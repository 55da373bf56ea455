import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { onTestFinished } from 'vitest';
import { realPath } from '../../src/util/paths.ts';

export type Files = Record<string, string | Buffer | { link: string }>;

export function put(root: string, files: Files) {
  for (const [name, content] of Object.entries(files)) {
    const path = join(root, name);
    mkdirSync(dirname(path), { recursive: true });
    if (typeof content === 'object' && 'link' in content) symlinkSync(content.link, path);
    else writeFileSync(path, content);
  }
}

/** A scratch folder that holds a workspace, `repo`, and the user's config folder, `config/truerun`. */
export function scratch(files: Files = {}) {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'truerun-')));
  onTestFinished(() => rmSync(root, { recursive: true, force: true }));
  const dir = join(root, 'repo');
  mkdirSync(dir);
  put(root, files);
  const mayShow = (path: string) => `${path}/`.startsWith(`${dir}/`) && !path.includes('/.env');
  return {
    root,
    dir,
    env: { HOME: root, XDG_CONFIG_HOME: join(root, 'config'), PATH: process.env.PATH },
    signal: new AbortController().signal,
    mayShow,
    mayRead: (path: string) => mayShow(realPath(dir, path)),
  };
}
