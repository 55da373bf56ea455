import { basename, dirname, isAbsolute, join } from 'node:path';
import { realPath } from '../util/paths.ts';

/**
 * Notes where an output's path leads before the model runs, and returns a function that gives the real place to write
 * it afterwards. Only links that were there at the start are followed. A new link in place of a folder throws. For a
 * new link in place of the file, the link's own path is given, and the caller removes it.
 */
export function pinOutputPath(path: string): () => string {
  // `resolve` would drop `link/..` before the link is followed.
  const steps: { name: string; real: string }[] = [];
  for (let rest = isAbsolute(path) ? path : `${process.cwd()}/${path}`; dirname(rest) !== rest; rest = dirname(rest)) {
    steps.unshift({ name: basename(rest), real: realPath('/', rest) });
  }
  return () =>
    steps.reduce((folder, { name, real }, at) => {
      const plain = join(folder, name);
      const now = realPath('/', plain);
      if (now === real || now === plain) return now;
      if (at === steps.length - 1) return plain;
      throw new Error(`${plain} was changed during the run, and now leads through a link to ${now}`);
    }, '/');
}
