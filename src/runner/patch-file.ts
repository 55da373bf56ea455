import { Failure } from '../protocol/failure.ts';
import { prepareOutputFile } from './output-file.ts';
import { readStart } from './output-paths.ts';
import { continuesSession } from './sessions.ts';
import type { Setup } from './setup.ts';

/** The earlier checkout is gone, so its patch may be the only copy of that work. */
const HOLDS_EARLIER_WORK =
  'it holds earlier changes, and the session goes on in a new checkout, which has them only if you have committed them';

/** Checks the place of the file that `--patch` names, and returns the function that writes it. */
export function preparePatchFile(setup: Setup): (content: Buffer) => void {
  if (setup.spec.patch === '') throw new Failure('invalid_input', '--patch is empty. Name a file, or leave it out.');
  return prepareOutputFile(setup, {
    option: 'patch',
    from: process.cwd(),
    content: 'the patch',
    explainKept(path) {
      const start = readStart(path);
      if (start === '') return undefined;
      if (!/\.(patch|diff)$/.test(path) && !start.startsWith('diff --git ')) {
        return 'it holds something that is not an earlier patch';
      }
      return setup.spec.checkout !== undefined && continuesSession(setup) ? HOLDS_EARLIER_WORK : undefined;
    },
  });
}
