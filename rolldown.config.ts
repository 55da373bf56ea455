import { chmodSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig, type InputOptions, type Plugin } from 'rolldown';
import { browserBundle } from './browser-bundle.ts';
import { compileChunk } from './src/frontends/cli/bytecode.ts';

const file = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/**
 * Injects `LightHeaders` as the global `Headers` of the packages that build model requests. Rolldown's own `inject`
 * option would apply to every package, and MCP, Hono and Bedrock's request signer need the real one.
 */
const injectHeaders: Plugin = {
  name: 'inject-headers',
  transform: {
    filter: { id: /node_modules\/(@ai-sdk\/provider-utils|@openrouter\/ai-sdk-provider)\/dist\/index\.js$/ },
    handler: (code) =>
      `import { LightHeaders as Headers } from ${JSON.stringify(file('src/model/light-headers.ts'))};\n${code}`,
  },
};

/** Fills the cache now, for installs whose folder is read-only when the command runs. */
const cacheBytecode: Plugin = {
  name: 'cache-bytecode',
  writeBundle(_options, bundle) {
    for (const chunk of Object.values(bundle)) {
      if (chunk.type === 'chunk') compileChunk(file(`dist/cli/${chunk.fileName}`));
    }
  },
};

const shared: InputOptions = {
  platform: 'node',
  // These find files beside themselves at run time, or are large and seldom used.
  external: [
    /^@vscode\/ripgrep/,
    /^@aws-sdk\//,
    /^@azure\//,
    /^@grpc\//,
    'google-auth-library',
    'bullmq',
    'ioredis',
    'pino',
  ],
  resolve: { alias: { 'jsonc-parser': file('node_modules/jsonc-parser/lib/esm/main.js') } },
  // The adapters define dozens of providers' own tools and schemas as they load. We use few of them.
  treeshake: {
    manualPureFunctions: ['lazySchema', 'createProviderExecutedToolFactory', 'createProviderDefinedToolFactory'],
  },
  checks: { ineffectiveDynamicImport: false, pluginTimings: false },
};

rmSync(file('dist'), { recursive: true, force: true });

export default defineConfig([
  {
    input: 'src/frontends/cli/boot.ts',
    platform: 'node',
    // npm sets this only when it links the command, so a later build would leave the link broken.
    plugins: [{ name: 'executable', writeBundle: () => chmodSync(file('dist/truerun.cjs'), 0o755) }],
    output: { file: 'dist/truerun.cjs', format: 'cjs', postBanner: '#!/usr/bin/env node' },
  },
  {
    input: 'src/environment/sandbox/supervisor.ts',
    platform: 'node',
    output: { file: 'dist/supervisor.cjs', format: 'cjs', codeSplitting: false, dynamicImportInCjs: false },
  },
  {
    ...shared,
    input: 'src/frontends/cli/main.ts',
    plugins: [injectHeaders, browserBundle, cacheBytecode],
    output: {
      dir: 'dist/cli',
      format: 'cjs',
      minify: true,
      dynamicImportInCjs: false,
      entryFileNames: '[name].cjs',
      chunkFileNames: '[name]-[hash].cjs',
      postBanner: '(function (exports, require, __filename, __dirname) {',
      postFooter: '})',
    },
  },
  {
    ...shared,
    input: 'src/index.ts',
    plugins: [injectHeaders],
    output: { dir: 'dist/lib', format: 'esm', minify: true },
  },
]);
