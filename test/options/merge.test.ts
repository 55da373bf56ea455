import fc from 'fast-check';
import { expect, test } from 'vitest';
import { mergePermissions } from '../../src/options/config/merge.ts';
import { Policy } from '../../src/permissions/policy.ts';
import type { PermissionConfig } from '../../src/permissions/rules.ts';

const action = fc.constantFrom('allow', 'ask', 'deny');
const patterns = fc.dictionary(fc.constantFrom('*', 'a', 'a*', '*b', '.env'), action);
const names = fc.constantFrom('*', 'bash', 'b*', 'read', 'edit', 'write', 'Edit');
const layer = fc.oneof(action, { weight: 9, arbitrary: fc.dictionary(names, fc.oneof(action, patterns)) });

function decisions(config: PermissionConfig[]) {
  const policy = Policy.create({ dir: '/', env: {}, config, allow: [], deny: [], privateFolders: [], namedFiles: [] });
  return ['bash', 'read', 'edit', 'task'].flatMap((permission) =>
    ['a', 'ab', 'b', 'c', '.env'].map((pattern) => policy.decide([{ permission, patterns: [pattern] }]).action),
  );
}

test('merged rules decide as their sources would, one after another', () => {
  fc.assert(
    fc.property(fc.array(layer, { minLength: 2, maxLength: 3 }), (layers) => {
      expect(decisions([layers.reduce(mergePermissions)])).toEqual(decisions(layers));
    }),
    { seed: 1, numRuns: 500 },
  );
});
