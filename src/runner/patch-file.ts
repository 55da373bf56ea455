import { Failure } from '../protocol/failure.ts';
import { prepareOutputFile } from './output-file.ts';
import { readStart } from './output-paths.ts';
import type { Setup } from './setup.ts';

/** Checks the place of the file that `--patch` names, and returns the function that writes it. */
export function preparePatchFile(setup: Setup): (content: Buffer) => void {
  if (setup.spec.patch === '') throw new Failure('invalid_input', '--patch is empty. Name a file, or leave it out.');
  return prepareOutputFile(setup, {
    option: 'patch',
    from: process.cwd(),
    content: 'the patch',
    explainKept: (path) =>
      /\.(patch|diff)$/.test(path) || /^(diff --git |$)/.test(readStart(path))
        ? undefined
        : 'it holds something that is not an earlier patch',
  });
}
