// The rules of docs/architecture.md, checked against the source. An import of a type counts like any other.
import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';

const src = fileURLToPath(new URL('../src', import.meta.url));
const doc = readFileSync(new URL('../docs/architecture.md', import.meta.url), 'utf8');
const layers = [...doc.slice(doc.indexOf('## Layers')).matchAll(/^\| `([\w/]+)\/` +\|/gm)].map(([, folder]) => folder!);
const layerOf = (path: string) => layers.find((folder) => path.startsWith(`${folder}/`));
const files = readdirSync(src, { recursive: true, encoding: 'utf8' })
  .filter((path) => /\.tsx?$/.test(path) && path !== 'index.ts')
  .map((path) => {
    const code = readFileSync(join(src, path), 'utf8');
    const imports = [...code.matchAll(/(?:from |import\()'(\.[^']+\.tsx?)(?:\?bundle)?'/g)].map(([, to]) =>
      join(dirname(path), to!),
    );
    return { path, code, imports };
  });

test('each folder is a layer, and imports only from those above it', () => {
  expect(new Set(files.map(({ path }) => layerOf(path)))).toEqual(new Set(layers));
  const rank = (path: string) => layers.indexOf(layerOf(path)!);
  const strays = files.flatMap(({ path, imports }) =>
    imports.filter((target) => rank(target) > rank(path)).map((target) => `${path} imports ${target}`),
  );
  expect(strays).toEqual([]);
});

test('the only circle of imports is that of the loop and its child sessions', () => {
  const graph = new Map(files.map(({ path, imports }) => [path, imports]));
  const child = 'engines/native/child-session.ts';
  graph.set(
    child,
    graph.get(child)!.filter((target) => target !== 'engines/native/loop.ts'),
  );
  const circles: string[] = [];
  const done = new Set<string>();
  const visit = (path: string, trail: string[]) => {
    if (trail.includes(path)) circles.push([...trail.slice(trail.indexOf(path)), path].join(' > '));
    else if (!done.has(path)) for (const target of graph.get(path) ?? []) visit(target, [...trail, path]);
    done.add(path);
  };
  for (const path of graph.keys()) visit(path, []);
  expect(circles).toEqual([]);
});

test.each([
  [['frontends/cli'], /process\.(stdout|stderr|exit\(|on\(|chdir)|console\.(log|warn)\(/],
  [['core', 'otel'], /'@opentelemetry\//],
  [['environment'], /'node:child_process'/],
])('only %j has %s', (owners, pattern) => {
  // The sandbox's supervisor is a program of its own.
  const found = files
    .filter(({ path, code }) => pattern.test(code) && !path.endsWith('sandbox/supervisor.ts'))
    .map(({ path }) => layerOf(path));
  expect(new Set(found)).toEqual(new Set(owners));
});

test('every source file that the page names exists', () => {
  const named = [...doc.matchAll(/`([\w/-]+\/[\w-]+\.ts)`/g)].map(([, path]) => path!);
  const roots = [src, join(src, '..'), join(src, 'frontends/service')];
  expect(named.filter((path) => !roots.some((root) => existsSync(join(root, path))))).toEqual([]);
});
