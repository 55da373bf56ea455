import { fileURLToPath } from 'node:url';
import { defineConfig } from 'rolldown';

const file = (path: string): string => fileURLToPath(new URL(path, import.meta.url));

export default defineConfig([
  {
    input: { truerun: 'src/cli/main.ts' },
    platform: 'node',
    external: [/^@vscode\/ripgrep/, /^@aws-sdk\//, /^@grpc\//, 'google-auth-library', 'bullmq', 'ioredis', 'pino'],
    resolve: { alias: { 'jsonc-parser': file('node_modules/jsonc-parser/lib/esm/main.js') } },
    output: {
      dir: 'dist',
      format: 'cjs',
      cleanDir: true,
      entryFileNames: '[name].cjs',
      chunkFileNames: 'cli/[name]-[hash].cjs',
      postBanner: ({ isEntry }) => (isEntry ? '#!/usr/bin/env node' : ''),
    },
  },
]);
