import { readFileSync } from 'node:fs';
import { build, type Plugin } from 'rolldown';

const SUFFIX = '?bundle';

/** The modules of every script so far. The build that embeds a script does not see them, and must list their licences. */
export const browserModuleIds = new Set<string>();

async function bundleScript(input: string): Promise<string> {
  const { output } = await build({
    input,
    platform: 'browser',
    write: false,
    checks: { pluginTimings: false },
    output: { format: 'iife', minify: true, codeSplitting: false },
  });
  for (const id of output[0].moduleIds) browserModuleIds.add(id);
  return output[0].code;
}

/**
 * Makes `import text from './main.tsx?bundle'` give that entry as one minified script for a browser, and
 * `./page.css?bundle` give that stylesheet. The text lands in the chunk that imports it. Vitest uses the plugin too.
 */
export const browserBundle = {
  name: 'browser-bundle',
  enforce: 'pre' as const,
  async resolveId(source, importer) {
    if (!source.endsWith(SUFFIX)) return null;
    const entry = await this.resolve(source.slice(0, -SUFFIX.length), importer);
    // The new ending keeps other plugins from reading the result as CSS or TSX.
    return entry && `\0${entry.id}.bundle.js`;
  },
  async load(id) {
    const path = /^\0(.+)\.bundle\.js$/.exec(id)?.[1];
    if (!path) return null;
    const text = path.endsWith('.css') ? readFileSync(path, 'utf8') : await bundleScript(path);
    return `export default ${JSON.stringify(text)};`;
  },
} satisfies Plugin & { enforce: 'pre' };
