// Lists folders for a walk, and spares a second walk the folders that have not changed.
import { type Dirent, lstatSync, readdirSync, statfsSync, statSync } from 'node:fs';
import { orUndefined } from '../../util/errors.ts';

/** ext4, XFS, Btrfs, ZFS, tmpfs and overlayfs. On others, such as FUSE, a folder's time may not follow its entries. */
const FILE_SYSTEMS_WITH_TIMES = [0xef53, 0x58465342, 0x9123683e, 0x2fc12fc1, 0x01021994, 0x794c7630];
/** A folder that changed this recently could change again with no change of its time. */
const CLOCK_STEP_MS = 2000;

export interface Listing {
  entries: Dirent<Buffer>[];
  /** It differs once an entry has come or gone, and no command can set it. Without it the listing is not used again. */
  version: string | undefined;
}

/** Gives a function that lists a folder beneath `root`, or gives the earlier listing if that still holds. */
export function createLister(root: string): (folder: Buffer, earlier: Listing | undefined) => Listing | undefined {
  const device = orUndefined(() => FILE_SYSTEMS_WITH_TIMES.includes(statfsSync(root).type) && statSync(root).dev);
  return (folder, earlier) =>
    orUndefined(() => {
      const { dev, ino, ctimeMs } = lstatSync(folder);
      const version = `${dev}-${ino}-${ctimeMs}`;
      if (version === earlier?.version) return earlier;
      const isReliable = dev === device && ctimeMs < Date.now() - CLOCK_STEP_MS;
      const entries = readdirSync(folder, { withFileTypes: true, encoding: 'buffer' });
      return { entries, version: isReliable ? version : undefined };
    });
}
