import { readdirSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const src = fileURLToPath(new URL('../src', import.meta.url));
const doc = readFileSync(new URL('../docs/architecture.md', import.meta.url), 'utf8');
const rows = [...doc.matchAll(/^\| `(\w+)` +\|.*\| (.*?) +\|$/gm)].map(([, folder, imports]) => ({ folder, imports }));
const files = readdirSync(src, { recursive: true, encoding: 'utf8' })
  .filter((path) => path.endsWith('.ts') && path !== 'index.ts')
  .map((path) => ({ path, folder: path.split('/')[0]!, code: readFileSync(join(src, path), 'utf8') }));

test('the folders, and what each imports, are as the architecture says', () => {
  expect(new Set(files.map(({ folder }) => folder))).toEqual(new Set(rows.map(({ folder }) => folder)));
  const strays = files.flatMap(({ path, folder, code }) => {
    const at = rows.findIndex((row) => row.folder === folder);
    const { imports } = rows[at]!;
    const allowed = imports === 'any above' ? rows.slice(0, at).map((row) => row.folder) : imports!.split(', ');
    return [...code.replaceAll(/(import|export) type [^;]*;/g, '').matchAll(/'(\.\.\/[^']+\.ts)'/g)]
      .map(([, target]) => relative(src, join(src, dirname(path), target!)))
      .filter((target) => ![folder, ...allowed].includes(target.split('/')[0]))
      .map((target) => `${path} imports ${target}`);
  });
  expect(strays).toEqual([]);
});

test.each([
  ['cli', /process\.(stdout|stderr|exit\(|on\(|chdir)|console\.\w+\(/],
  ['telemetry', /'@opentelemetry\//],
])('only %s has %s', (owner, pattern) => {
  const folders = files.filter(({ code }) => pattern.test(code)).map(({ folder }) => folder);
  expect(new Set(folders)).toEqual(new Set([owner]));
});
