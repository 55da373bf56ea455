import { join } from 'node:path';
import { z } from 'zod';
import { Failure } from '../contract/failure.ts';
import { accessTo } from '../permissions/access.ts';
import { statOf } from './files.ts';
import { realPath, shownPath } from '../permissions/paths.ts';
import { globArguments, listFiles, Results } from './search.ts';
import { defineTool, type Tool } from './tool.ts';

export const glob: Tool = defineTool({
  name: 'glob',
  description: 'Find files by name. Skips what .gitignore lists.',
  input: z.object({
    pattern: z.string().describe('Such as src/**/*.ts; with no slash it matches at any depth'),
    path: z.string().optional().describe('Folder to search; default: the workspace'),
  }),
  permission: 'glob',
  sideEffects: false,
  parallel: true,
  access: ({ path = '.' }, dir) => accessTo('glob', dir, path),
  async run({ pattern, path = '.' }, context) {
    const { dir, signal } = context;
    const folder = realPath(dir, path);
    if (!statOf(folder).isDirectory()) throw new Failure('tool_error', `${path} is a file. Give a folder as the path.`);
    const [matching, all] = await Promise.all([
      listFiles(folder, signal, globArguments(dir, folder, pattern)),
      listFiles(folder, signal),
    ]);
    const unignored = new Set(all);
    const results = new Results();
    for (const name of matching.toSorted()) {
      if (results.full) break;
      if (!unignored.has(name)) continue;
      const file = join(folder, name);
      if (context.mayShow(file, folder)) results.add(shownPath(dir, file));
    }
    return { output: results.toString() };
  },
});
