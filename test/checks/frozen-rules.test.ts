import fc from 'fast-check';
import { expect, test } from 'vitest';
import { joinIgnoreRules } from '../../src/checks/frozen-rules.ts';
import { project } from './project.ts';

const FOLDERS = ['', 'a/', 'a/b/', 'a/b/a/', '[b] */', '[b] */a/'];
const pattern = fc
  .tuple(
    fc.constantFrom('', '', '!'),
    fc.constantFrom('', '/', '**/', 'a/', 'b/', '*/'),
    fc.constantFrom('a', 'b', 'x', '*', '?.log', '**', '\\#y'),
    fc.constantFrom('', '', '/', ' ', '/ ', '\r'),
  )
  .map((parts) => parts.join(''));
const contents = fc.array(fc.array(pattern, { maxLength: 3 }), {
  minLength: FOLDERS.length,
  maxLength: FOLDERS.length,
});

test('the joined rules ignore exactly what git ignores with the files in their folders', () => {
  const box = project({});
  for (const folder of FOLDERS) for (const name of ['x', 'z.log', '#y']) box.write(folder + name, '');
  const property = fc.property(contents, (lines) => {
    const files = FOLDERS.map((folder, at) => ({ path: `${folder}.gitignore`, content: `${lines[at]!.join('\n')}\n` }));
    for (const { path, content } of files) box.write(path, content);
    box.write('../joined', `${joinIgnoreRules(files.toReversed())}\n`);
    expect(box.sh('git ls-files -o --exclude-from=../joined')).toBe(box.sh('git ls-files -o --exclude-standard'));
  });
  fc.assert(property, { seed: 1, numRuns: 150 });
});
