import { z } from 'zod';
import { accessTo } from '../permissions/access.ts';
import { changeFile } from './files.ts';
import { defineTool, type Tool } from './tool.ts';

export const write: Tool = defineTool({
  name: 'write',
  description: 'Create a file and its folders, or replace all of its content. To change a part, use edit.',
  input: z.object({ filePath: z.string(), content: z.string() }),
  permission: 'edit',
  sideEffects: true,
  parallel: false,
  access: ({ filePath }, dir) => accessTo('edit', dir, filePath),
  async run({ filePath, content }, context) {
    // `read` does not show a BOM, so the model cannot know to keep one.
    const metadata = changeFile(filePath, context, (old) =>
      old?.startsWith('\ufeff') && !content.startsWith('\ufeff') ? `\ufeff${content}` : content,
    );
    return { output: `Wrote ${filePath}.`, metadata };
  },
});
