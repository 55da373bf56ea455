// Puts on the host's disk what a plan's mounts need, and turns them into arguments for bubblewrap.
import { existsSync, lstatSync, mkdirSync, rmSync, utimesSync, writeFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { MIB } from '../../util/bytes.ts';
import { ignoring } from '../../util/errors.ts';
import { readRealFile } from '../../util/real-files.ts';
import { mirrorCache } from './cache-mirror.ts';
import { RUNTIME_FOLDER } from './messages.ts';
import { type Mount, MountTable } from './mounts.ts';

/** Git's index has about 100 bytes for each file. */
const MAX_COPY_BYTES = 1024 * MIB;

export interface StagingOptions {
  /** An empty folder for this start alone. */
  folder: string;
  /** Where caches are mirrored. Without it they are overlays. */
  mirrorsFolder: string | undefined;
  /** Where overlays keep their changes. Without it, those end with the sandbox. */
  layersFolder: string | undefined;
  /** The `layersFolder` of a sandbox that has ended, whose changes the overlays show too. */
  savedLayers: string | undefined;
}

/** No command may be running in the plan's private folders meanwhile, since it could lay links in our way. */
export async function stageMounts(mounts: Mount[], options: StagingOptions): Promise<string[]> {
  const privateFolders = new MountTable(mounts.filter((mount) => mount.kind === 'write' && mount.source));
  const table = new MountTable(mounts);
  const args = [
    '--dev',
    '/dev',
    '--proc',
    '/proc',
    // The kernel lets root change its settings even without capabilities, and bubblewrap does not always cover them.
    '--ro-bind',
    '/proc/sys',
    '/proc/sys',
  ];
  for (const [index, mount] of mounts.entries()) {
    const outer = privateFolders.find(dirname(mount.path));
    const isInPrivateFolder = outer?.kind === 'write' && outer === table.find(dirname(mount.path));
    const hostPath = isInPrivateFolder ? removeLinks(outer.source!, relative(outer.path, mount.path)) : undefined;
    if (mount.kind === 'text' && hostPath) {
      // As an ordinary file it can be replaced, as `git config --global` does.
      mkdirSync(dirname(hostPath), { recursive: true });
      ignoring(['EEXIST'], () => writeFileSync(hostPath, mount.text, { flag: 'wx' }));
    } else args.push(...(await stageMount(mount, join(options.folder, String(index)), options)));
  }
  // These come last, since a hidden folder may hold mount points for the exceptions in it.
  const hiddenFolders = mounts.filter(({ kind }) => kind === 'hiddenFolder');
  return [...args, ...[...hiddenFolders.map(({ path }) => path), '/'].flatMap((path) => ['--remount-ro', path])];
}

/** Where the host keeps the text or the scratch folder that is mounted at `path`. */
export function locateStaged(mounts: Mount[], folder: string, path: string): string {
  return join(folder, String(mounts.findIndex((mount) => mount.path === path)));
}

async function stageMount(mount: Mount, scratch: string, options: StagingOptions): Promise<string[]> {
  const { mirrorsFolder } = options;
  const { path } = mount;
  switch (mount.kind) {
    case 'read':
      return ['--ro-bind', mount.source ?? path, path];
    case 'write':
      return ['--bind', mount.source ?? path, path];
    case 'hiddenFile':
      // A device cannot be opened on such a mount. Loaders of `.env` files skip it, since it is no ordinary file.
      return ['--ro-bind', '/dev/null', path];
    case 'hiddenFolder':
      return ['--tmpfs', path];
    case 'link':
      return ['--symlink', mount.target, path];
    case 'text':
      writeFileSync(scratch, mount.text);
      return ['--ro-bind', scratch, path];
    case 'scratch':
      mkdirSync(scratch);
      for (const name of mount.copies) copyWithTimes(join(path, name), join(scratch, name));
      return ['--bind', scratch, path];
    case 'cache': {
      const name = encodeURIComponent(path);
      if (!mirrorsFolder) return stageOverlay(path, name, scratch, options);
      const [folder, readOnlyPath] = [join(mirrorsFolder, name), `${RUNTIME_FOLDER}/caches/${name}`];
      if (!existsSync(folder))
        await mirrorCache({ source: path, parts: mount.isUsed ? mount.parts : [], readOnlyPath, folder });
      return ['--ro-bind', path, readOnlyPath, '--bind', folder, path];
    }
  }
}

function stageOverlay(
  path: string,
  name: string,
  scratch: string,
  { layersFolder, savedLayers }: StagingOptions,
): string[] {
  const saved = savedLayers && join(savedLayers, name);
  const sources = [path, ...(saved && existsSync(saved) ? [saved] : [])].flatMap((source) => ['--overlay-src', source]);
  if (!layersFolder) return [...sources, '--tmp-overlay', path];
  const layer = join(layersFolder, name);
  for (const folder of [layer, scratch]) mkdirSync(folder, { recursive: true });
  return [...sources, '--overlay', layer, scratch, path];
}

/** Git compares the index's own time with those of the files in it, to notice a change made in the same instant. */
export function copyWithTimes(source: string, target: string): void {
  const { atime, mtime } = lstatSync(source);
  writeFileSync(target, readRealFile(source, MAX_COPY_BYTES));
  utimesSync(target, atime, mtime);
}

/** Clears the way to a mount point of links that an earlier command left, which bubblewrap would follow. */
function removeLinks(folder: string, name: string): string {
  return name.split('/').reduce((parent, part) => {
    const path = join(parent, part);
    if (ignoring(['ENOENT', 'ENOTDIR'], () => lstatSync(path))?.isSymbolicLink()) rmSync(path);
    return path;
  }, folder);
}
