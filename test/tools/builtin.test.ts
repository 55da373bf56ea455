import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { head, MAX_BYTES, MAX_LINES, tail, truncate } from '../../src/tools/output.ts';
import { builtinTools } from '../../src/tools/registry.ts';
import { realPath } from '../../src/util/paths.ts';
import { folderWith } from './toolbox.ts';

test('the definitions are lean, and use only keywords that every provider takes', () => {
  const json = JSON.stringify(
    builtinTools
      .filter(({ name }) => !['apply_patch', 'webfetch', 'skill', 'task'].includes(name))
      .map(({ name, description, parameters }) => ({ name, description, parameters })),
  );
  expect(json.length).toBeLessThan(3200);
  for (const { parameters } of JSON.parse(json)) {
    expect(Object.keys(parameters)).toEqual(['type', 'properties', 'required']);
    for (const property of Object.values<object>(parameters.properties)) {
      expect(['type', 'description']).toEqual(expect.arrayContaining(Object.keys(property)));
    }
  }
});

test('a cut keeps as much as the limits allow, in whole characters', () => {
  const piece = fc.string({ unit: fc.constantFrom('a', 'é', '€', '😀', '\n'), minLength: 1, maxLength: 30 });
  const property = fc.property(piece, fc.nat(30_000), (unit, times) => {
    const text = unit.repeat(times);
    const fits = Buffer.byteLength(text) <= MAX_BYTES && text.split(/(?<=\n)/).length <= MAX_LINES;
    expect(text.startsWith(head(text)) && text.endsWith(tail(text))).toBe(true);
    expect(truncate(text) === text).toBe(fits);
    for (const kept of [head(text), tail(text)]) {
      const [bytes, lines] = [Buffer.byteLength(kept), kept.split(/(?<=\n)/).length];
      expect(kept.isWellFormed() && bytes <= MAX_BYTES && lines <= MAX_LINES).toBe(true);
      expect(fits || bytes > MAX_BYTES - 250 || lines === MAX_LINES).toBe(true);
    }
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});

test('a real path follows links, dangling or not, and ends on a loop', () => {
  const dir = folderWith({ 'a/b/file': '' });
  const links = { deep: 'a/b', dangling: 'deep/new/file', chain: 'dangling', loop: 'loop', knot: 'gone/../knot' };
  for (const [name, target] of Object.entries(links)) symlinkSync(target, join(dir, name));
  const cases = {
    'deep/file': 'a/b/file',
    'deep/../x': 'a/x',
    'deep/file/below': 'a/b/file/below',
    chain: 'a/b/new/file',
    'gone/../deep/x': 'a/b/x',
    'loop/x': 'loop/x',
    knot: 'knot',
    'new/': 'new',
    '': '',
  };
  for (const [path, real] of Object.entries(cases)) expect(realPath(dir, path), path).toBe(join(dir, real));
});
