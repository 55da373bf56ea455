import { chmodSync, rmSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { defineConfig, type InputOptions, type Plugin } from 'rolldown';
import { saveBytecode } from './src/cli/bytecode.ts';

const file = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

/** Three edits to the AI SDK's utilities. The build fails if a new version moves their lines. */
const leanRequests: Plugin = {
  name: 'lean-requests',
  transform: {
    filter: { id: /@ai-sdk\/provider-utils\/dist\/index\.js$/ },
    handler(code) {
      const sse = JSON.stringify(file('src/model/sse.ts'));
      return Object.entries({
        // Touching `Headers` loads the whole of Node's own fetch, which takes a third of a short run.
        'headers instanceof Headers': 'typeof headers.append === "function"',
        'new Headers(normalizeHeaders(headers))': 'new Map(Object.entries(normalizeHeaders(headers)))',
        'function parseJsonEventStream(': `import { parseEvents as parseJsonEventStream } from ${sse};\nfunction replaced(`,
      }).reduce((text, [from, to]) => (text.includes(from) ? text.replace(from, to) : this.error(`No ${from}`)), code);
    },
  },
};

/** See src/model/zod.ts. */
const sharedSchemas: Plugin = {
  name: 'shared-schemas',
  resolveId: {
    filter: { id: /^zod\/v4$/ },
    handler: (_id, importer) => (importer?.includes('@ai-sdk') ? file('src/model/zod.ts') : null),
  },
};

/**
 * The ACP SDK builds 700 zod schemas as it loads, which is half of the time to its handshake. A connection uses
 * a few dozen, so each is built when it is first touched.
 */
const lazySchemas: Plugin = {
  name: 'lazy-schemas',
  transform: {
    filter: { id: /@agentclientprotocol\/sdk\/.*\/(zod|guards)\.gen\.js$/ },
    handler(code) {
      const later = 'const later = (make, made) => new Proxy({}, { get: (_, key) => (made ??= make())[key] });\n';
      return (
        later + code.replaceAll(/^((?:export )?const z[A-Z]\w* = )(.*?);$/gms, '$1/* @__PURE__ */ later(() => $2);')
      );
    },
  },
};

/** NodeSDK imports all that it could be asked for. We never ask for these, and they load https, crypto and more. */
const unusedByExport: Record<string, string[]> = {
  '@opentelemetry/context-async-hooks': ['AsyncLocalStorageContextManager'],
  '@opentelemetry/exporter-prometheus': ['PrometheusExporter'],
  '@opentelemetry/exporter-zipkin': ['ZipkinExporter'],
  '@opentelemetry/instrumentation': ['registerInstrumentations'],
  '@opentelemetry/propagator-b3': ['B3InjectEncoding', 'B3Propagator'],
  './ServiceInstanceIdDetector.mjs': ['serviceInstanceIdDetector'],
  assert: ['ok'],
};

const leanExport: Plugin = {
  name: 'lean-export',
  resolveId: (id, importer) =>
    Object.hasOwn(unusedByExport, id) && importer?.includes('@opentelemetry') ? `\0unused:${id}` : null,
  load: {
    filter: { id: /^.unused:/ },
    handler: (id) => unusedByExport[id.split(':')[1]!]!.map((name) => `export function ${name}() {}`).join('\n'),
  },
};

const bytecode: Plugin = {
  name: 'bytecode',
  writeBundle(_options, bundle) {
    for (const chunk of Object.values(bundle)) {
      if (chunk.type === 'chunk') saveBytecode(file(`dist/cli/${chunk.fileName}`), chunk.code);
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
    input: 'src/cli/boot.ts',
    platform: 'node',
    // npm sets this only when it links the command, so a later build would leave the link broken.
    plugins: [{ name: 'executable', writeBundle: () => chmodSync(file('dist/truerun.cjs'), 0o755) }],
    output: { file: 'dist/truerun.cjs', format: 'cjs', postBanner: '#!/usr/bin/env node' },
  },
  {
    ...shared,
    input: 'src/cli/main.ts',
    plugins: [leanRequests, sharedSchemas, lazySchemas, leanExport, bytecode],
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
    plugins: [leanRequests, sharedSchemas],
    output: { dir: 'dist/lib', format: 'esm', minify: true },
  },
]);
