import { z } from 'zod';
import { defineTool, type Tool } from './tool.ts';

/** Its parser and the code that applies a patch load with the first call. */
export const applyPatch: Tool = defineTool({
  name: 'apply_patch',
  description: `Add, change, move and delete files. Nothing changes unless the whole patch applies. Give about 3 lines of context.
*** Begin Patch
*** Add File: new.txt
+text
*** Update File: src/app.py
*** Move to: src/main.py
@@ def greet():
 context
-old
+new
*** Delete File: old.txt
*** End Patch`,
  input: z.object({ input: z.string().describe('The whole patch') }),
  permission: 'edit',
  kind: 'edit',
  subject: 'input',
  sideEffects: true,
  parallel: false,
  access: async ({ input }, dir) => (await import('./patch/apply.ts')).listPatchAccess(input, dir),
  asEdits: async ({ input }) => (await import('./patch/apply.ts')).listPatchEdits(input),
  run: async ({ input }, context) => (await import('./patch/apply.ts')).runPatch(input, context),
});
