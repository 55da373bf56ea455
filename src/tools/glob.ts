import { join } from 'node:path';
import { z } from 'zod';
import { accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { shownPath } from '../util/paths.ts';
import { statFileOrFolder } from './files.ts';
import { decodeRawText, runSearch } from './search.ts';
import { defineTool, type Tool } from './tool.ts';

export const glob: Tool = defineTool({
  name: 'glob',
  description: 'Find files by name. Skips what .gitignore lists, unless you name its path.',
  input: z.object({
    pattern: z.string().describe('Such as src/**/*.ts; with no slash it matches at any depth'),
    path: z.string().optional().describe('Folder to search; default: the workspace'),
  }),
  permission: 'glob',
  kind: 'search',
  subject: 'pattern',
  sideEffects: false,
  parallel: true,
  access: ({ path = '.' }, dir) => accessTo('glob', dir, path),
  async run({ pattern, path = '.' }, context) {
    const { dir } = context;
    const folder = context.resolvePath(path);
    if (!statFileOrFolder(folder).isDirectory())
      throw new Failure('tool_error', `${path} is a file. Give a folder as the path.`);
    return runSearch(folder, context, async (search) => {
      for (const name of [...(await search.matchFiles(pattern)).names].sort()) {
        if (search.full) break;
        const file = join(folder, decodeRawText(name));
        if (context.mayShow(file, folder)) search.add(shownPath(dir, file), name);
      }
    });
  },
});
