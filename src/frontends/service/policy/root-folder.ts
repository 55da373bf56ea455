import { opendirSync } from 'node:fs';
import { describeFileError } from '../../../util/files.ts';

/** Why `--dir` looks like a volume that was not mounted, if it does. */
export function findRootProblem(root: string): string | undefined {
  const fix = 'Mount the workspaces there.';
  try {
    const folder = opendirSync(root, { bufferSize: 1 });
    const isEmpty = folder.readSync() === null;
    folder.closeSync();
    return isEmpty ? `--dir ${root} is empty. ${fix}` : undefined;
  } catch (error) {
    return `--dir ${root} cannot be read: ${describeFileError(error)}. ${fix}`;
  }
}
