import { execFileSync } from 'node:child_process';
import { rmSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { formatPatch } from '../../src/frontends/acp/tool-calls.ts';
import { createDiff } from '../../src/tools/diff.ts';
import { sandbox } from '../support/sandbox.ts';

const text = fc.string({ unit: fc.constantFrom('a\n', 'b\n', '\n', 'é', '-', '\r\n'), maxLength: 12, size: 'max' });

test('git applies the patch of any change, at the line that it names', () => {
  const box = sandbox();
  const property = fc.property(text, fc.option(text), text, text, (above, old, changed, below) => {
    const [before, after] = [old === null ? null : above + old + below, above + changed + below];
    fc.pre(before !== after && after !== '');
    if (before === null) rmSync(`${box.dir}/file`, { force: true });
    else box.write('file', before);
    const input = formatPatch({ ...createDiff(before, after, new Secrets()), path: 'file' });
    execFileSync('git', ['apply', '-p0', '--whitespace=nowarn'], { cwd: box.dir, env: box.env, input, stdio: 'pipe' });
    expect(box.read('file')).toBe(after);
  });
  fc.assert(property, { seed: 5, numRuns: 80 });
});
