import { chmodSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { defineConfig, type InputOptions, type Plugin, type RolldownOptions } from 'rolldown';
import { globSync } from 'tinyglobby';
import { browserBundle, browserModuleIds } from './browser-bundle.ts';
import { precompileChunk } from './src/frontends/cli/bytecode.ts';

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

/** Fills the cache now. An image sets PRECOMPILE, since its folder is read-only when the command runs. */
const cacheBytecode: Plugin = {
  name: 'cache-bytecode',
  writeBundle(_options, bundle) {
    for (const chunk of Object.values(bundle)) {
      if (chunk.type === 'chunk') precompileChunk(file(`dist/cli/${chunk.fileName}`));
    }
  },
};

/** The folder of each package that a build has bundled so far. */
const bundledPackages = new Set<string>();

function describePackage(folder: string): string {
  const read = (name: string): string => readFileSync(join(folder, name), 'utf8').trim();
  const { name, version, license } = JSON.parse(read('package.json')) as Record<string, string>;
  const texts = globSync('{licen[cs]e,notice,copying}*', { cwd: folder, caseSensitiveMatch: false }).toSorted();
  return [`${name} ${version} (${license})`, ...texts.map(read)].join('\n\n');
}

/** Lists the bundled packages with their licences. Each build writes the file again, so the last one leaves it whole. */
const listLicenses: Plugin = {
  name: 'list-licenses',
  writeBundle(_options, bundle) {
    const moduleIds = Object.values(bundle).flatMap((chunk) => (chunk.type === 'chunk' ? chunk.moduleIds : []));
    for (const id of [...moduleIds, ...browserModuleIds]) {
      const folder = /^.*\/node_modules\/(@[^/]+\/)?[^/]+/.exec(id)?.[0];
      if (folder) bundledPackages.add(folder);
    }
    const entries = new Set([...bundledPackages].map(describePackage).toSorted());
    writeFileSync(file('dist/LICENSES.txt'), `${[...entries].join(`\n\n${'='.repeat(80)}\n\n`)}\n`);
  },
};

/** The gRPC exporters ask Node for this package while they run, so it is bundled to where Node looks for it. */
const GRPC = '@grpc/grpc-js';

const shared: InputOptions = {
  platform: 'node',
  // ripgrep's package finds its program beside itself, so it is the one dependency that is installed.
  external: ['@vscode/ripgrep', GRPC],
  resolve: { alias: { 'jsonc-parser': file('node_modules/jsonc-parser/lib/esm/main.js') } },
  // The adapters define dozens of providers' own tools and schemas as they load. We use few of them.
  treeshake: {
    manualPureFunctions: ['lazySchema', 'createProviderExecutedToolFactory', 'createProviderDefinedToolFactory'],
  },
  checks: { ineffectiveDynamicImport: false, pluginTimings: false },
};

rmSync(file('dist'), { recursive: true, force: true });

const builds: RolldownOptions[] = [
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
    plugins: [injectHeaders, browserBundle, process.env.PRECOMPILE ? cacheBytecode : undefined],
    output: {
      dir: 'dist/cli',
      format: 'cjs',
      // A single other character would make V8 hold a chunk's source in two bytes for each.
      minify: { codegen: { asciiOnly: true } },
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
  {
    input: GRPC,
    platform: 'node',
    output: { file: `dist/node_modules/${GRPC}/index.js`, format: 'cjs', minify: true },
  },
];

// The declarations take in those of zod and the AI SDK. Only the package needs them, so `build:code` saves the time.
if (!process.env.WITHOUT_TYPES) {
  const { dts } = await import('rolldown-plugin-dts');
  builds.push({
    input: 'src/index.ts',
    platform: 'node',
    // The plugin cannot bundle the declarations of zod's translations, and none of our types refers to them.
    external: (id, importer) => id.includes('/locales/') && Boolean(importer?.includes('/node_modules/zod/')),
    treeshake: { moduleSideEffects: false },
    checks: shared.checks,
    plugins: [dts({ dtsOnly: true, logger: { info() {}, warn() {}, error: console.error } })],
    output: { dir: 'dist/types' },
  });
}

export default defineConfig(builds.map((build) => ({ ...build, plugins: [build.plugins, listLicenses] })));
