// No test may reach a public host, so this asks the rule that set-up gives its sandbox.
import { expect, test } from 'vitest';
import { SetupCommands } from '../../src/checks/setup-commands.ts';
import type { ForkOptions } from '../../src/environment/environment.ts';
import { Policy } from '../../src/permissions/policy.ts';

test('set-up may reach any host that no rule denies, and later only those that it reached', async () => {
  const rules: ForkOptions['allowsHost'][] = [];
  const fork = ({ allowsHost }: ForkOptions) => (rules.push(allowsHost), { prepare() {}, close() {} });
  const deny = ['net:*.denied.example'];
  const policy = Policy.create({ dir: '/', env: {}, config: [], allow: [], deny, privateFolders: [], namedFiles: [] });
  const setup = new SetupCommands([], { fork } as never, policy);

  await setup.run(undefined as never, '');
  expect(['registry.example', 'a.denied.example'].map((host) => rules[0]!(host, 443))).toEqual([true, false]);
  await setup.runAgain(undefined as never, {});
  const later = ['registry.example', 'a.denied.example', 'other.example'].map((host) => rules[1]!(host, 443));
  expect([...later, rules[1]!('registry.example', 22)]).toEqual([true, false, false, false]);
});
