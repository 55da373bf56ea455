import { basename, dirname, join } from 'node:path';
import { z } from 'zod';
import { accessTo } from '../permissions/access.ts';
import { statOf } from './files.ts';
import { realPath, shownPath } from '../permissions/paths.ts';
import { globArguments, listFiles, Results, ripgrep } from './search.ts';
import { defineTool, type Tool } from './tool.ts';

const MAX_MATCH_COLUMNS = 500;
const FORMAT = ['--with-filename', '--line-number', `--max-columns=${MAX_MATCH_COLUMNS}`, '--max-columns-preview'];

export const grep: Tool = defineTool({
  name: 'grep',
  description: 'Search the contents of files. Gives path:line:text. Skips what .gitignore lists.',
  input: z.object({
    pattern: z.string().describe('ripgrep regular expression; (?i) ignores case'),
    path: z.string().optional().describe('File or folder; default: the workspace'),
    include: z.string().optional().describe('Glob of files, such as *.{ts,tsx}'),
  }),
  permission: 'grep',
  sideEffects: false,
  parallel: true,
  access: ({ path = '.' }, dir) => accessTo('grep', dir, path),
  async run({ pattern, path = '.', include }, context) {
    const { dir, signal } = context;
    const root = realPath(dir, path);
    const [folder, target] = statOf(root).isDirectory() ? [root, '.'] : [dirname(root), `./${basename(root)}`];
    // In order, so that the search can stop as soon as the output is full.
    const args = [...FORMAT, '--crlf', '--sort=path', `--regexp=${pattern}`, target];
    // A file that is named is searched even if it looks binary, as a log with one NUL does.
    if (folder !== root) args.push('--text');
    if (include) args.push(...globArguments(dir, folder, include));
    const unignored = include && folder === root ? new Set(await listFiles(folder, signal)) : undefined;
    const results = new Results();
    for await (const records of ripgrep(folder, args, '\n', signal)) {
      for (const record of records) {
        const end = record.indexOf('\0');
        const name = record.slice('./'.length, end);
        // A record with no name is a remark about a binary file.
        if (end < 0 || unignored?.has(name) === false) continue;
        const file = join(folder, name);
        if (context.mayShow(file, root)) results.add(`${shownPath(dir, file)}:${record.slice(end + 1).trimEnd()}`);
      }
      if (results.full) break;
    }
    return { output: results.toString() };
  },
});
