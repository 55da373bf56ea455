import { tmpdir } from 'node:os';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Policy } from '../../src/permissions/policy.ts';
import type { PermissionConfig } from '../../src/permissions/rules.ts';
import {
  allowsHost,
  allowsPrivateHost,
  explainRefusedHost,
  judgeVariable,
  listLocalPorts,
} from '../../src/permissions/sandbox-access.ts';
import { parseToolLimits } from '../../src/permissions/tool-limits.ts';

const create = (allow: string[] = [], deny: string[] = [], config: PermissionConfig = {}) =>
  Policy.create({ dir: tmpdir(), env: {}, config: [config], allow, deny, privateFolders: [], namedFiles: [] });

const reach = (policy: Policy, host: string, port = 443) =>
  allowsPrivateHost(policy, host, port) ? 'any' : allowsHost(policy, host, port) ? 'public' : 'none';

test('no rule on several permissions opens a host or a variable', () => {
  const permission = fc.constantFrom('*', '**', 'n*', '*t', 'e*', '*v', 'net*', 'env*', '*e*', 'webfetch', 'bash');
  const rule = fc.tuple(permission, fc.constantFrom('', ':*', ':a.test', ':NPM_TOKEN')).map((parts) => parts.join(''));
  fc.assert(
    fc.property(fc.array(rule), fc.constantFrom<PermissionConfig>({}, 'allow', { '*': 'allow' }), (allow, config) => {
      const policy = create(allow, [], config);
      expect([reach(policy, 'a.test'), judgeVariable(policy, 'NPM_TOKEN')]).toEqual(['none', 'default']);
    }),
    { seed: 1 },
  );
});

test.each([
  ['net', 'a.test', 443, 'public'],
  ['net', 'localhost', 80, 'public'],
  ['net:*:443', 'a.test', 443, 'public'],
  ['net:*:443', 'a.test', 80, 'none'],
  ['net:a.test', 'a.test', 22, 'any'],
  ['NET:A.Test.', 'a.test', 443, 'any'],
  ['net:bücher.test', 'xn--bcher-kva.test', 443, 'any'],
  ['net:a.test', 'b.a.test', 443, 'none'],
  ['net:a.test', 'a.test.b.test', 443, 'none'],
  ['net:a.test:443', 'a.test', 4433, 'none'],
  ['net:*.a.test', 'c.b.a.test', 443, 'public'],
  ['net:*.a.test', 'a.test', 443, 'none'],
  ['net:*.a.test', 'ba.test', 443, 'none'],
  ['net:{a,b}.test', 'b.test', 443, 'any'],
  ['net:[2001:DB8:0::1]:80', '[2001:db8::1]', 80, 'any'],
  ['net:localhost:5432', '127.0.0.1', 5432, 'any'],
])('--allow %s lets %s:%i have these addresses: %s', (rule, host, port, expected) => {
  expect(reach(create([rule]), host, port)).toBe(expected);
});

test('a denial wins over an allow, and the refusal names the fix', () => {
  const policy = create(['net', 'net:b.a.test'], ['net:*.a.test']);
  expect(['a.test', 'b.a.test', 'b.test'].map((host) => reach(policy, host))).toEqual(['none', 'none', 'public']);
  expect(explainRefusedHost(policy, 'a.test', 443)).toContain("--deny 'net:*.a.test' forbids it");
  expect(explainRefusedHost(policy, 'b.test', 80)).toMatch(/not public.*--allow net:b.test:80\./);
  expect(explainRefusedHost(create(), 'b.test', 80)).toBe('To permit this, run with --allow net:b.test:80.');
});

test("config opens hosts and the host's own ports, and a later broad allow takes nothing back", () => {
  const config = { net: { 'a.test': 'allow', 'localhost:5432': 'allow', 'b.test': 'ask' } } as const;
  expect(['a.test', 'b.test'].map((host) => reach(create([], [], config), host))).toEqual(['any', 'none']);
  const policy = create(['net:127.0.0.1:{6379,8080}', 'net:c.test:81', 'net'], ['net:localhost:8080'], config);
  expect(listLocalPorts(policy).toSorted((a, b) => a - b)).toEqual([5432, 6379]);
});

test("an agent's list of tools keeps the run's hosts, and neither a workspace's agent nor a child gains any", () => {
  const policy = create(['bash', 'net:*.test', 'env:NPM_TOKEN']);
  const listed = policy.forChild({ trusted: false, limits: [parseToolLimits({ tools: 'Bash' }, () => {})] });
  expect([reach(listed, 'a.test'), judgeVariable(listed, 'NPM_TOKEN')]).toEqual(['public', 'named']);
  const permission = { net: { 'a.test': 'allow', 'a.example': 'allow' }, env: 'allow' } as const;
  for (const agent of [
    policy.forAgent({ trusted: false, permission }),
    policy.forChild({ trusted: true, permission }),
  ]) {
    expect([reach(agent, 'a.test'), reach(agent, 'a.example'), judgeVariable(agent, 'GH_TOKEN')]).toEqual([
      'public',
      'none',
      'default',
    ]);
  }
});

test('a variable is named, matched, denied or left to the defaults', () => {
  const policy = create(['env:NPM_TOKEN', 'env:AWS_*'], ['env:AWS_SECRET*', 'env:USER']);
  const names = ['NPM_TOKEN', 'npm_token', 'AWS_REGION', 'AWS_SECRET_KEY', 'USER', 'PATH'];
  expect(names.map((name) => judgeVariable(policy, name)).join()).toBe('named,default,matched,denied,denied,default');
  const closed = create(['env:NPM_TOKEN'], ['env']);
  expect(['NPM_TOKEN', 'PATH'].map((name) => judgeVariable(closed, name))).toEqual(['default', 'default']);
});

test.each([
  ['net:https://a.test', 'no scheme or path'],
  ['net:a.test/path', 'no scheme or path'],
  ['net:a.test,b.test', 'one host'],
  ['net:*a.test', '*.example.com'],
  ['net:a.test:70000', 'example.com:443'],
  ['net:localhost', 'localhost:5432'],
  ['net:127.0.0.1:80', 'from 1024 up'],
  ['env:$NPM_TOKEN', 'no $'],
  ['env:NPM_TOKEN=hunter2', '"env:NPM_TOKEN=..."'],
])('--allow %s is refused with its fix', (rule, fix) => {
  expect(() => create([rule])).toThrow(fix);
});
