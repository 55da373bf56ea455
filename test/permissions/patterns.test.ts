import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import { glob } from '../../src/permissions/wildcard.ts';
import { toolbox } from '../tools/toolbox.ts';

const action = (options: Partial<PolicyOptions>, permission: string, pattern: string) =>
  toolbox({}, { dir: '/no/work', ...options }).policy.decide([{ permission, patterns: [pattern] }]).action;

test.each([
  ['edit:*.{sql,ddl}', 'db/a.ddl', 'a.ts'],
  ['edit:{a,b/{c, d}}/*', 'b/d/x', 'b/x'],
  ['edit:Screenshot *.png', 'Screenshot 1.png', 'a.png'],
  ['edit:v1.0 notes/*', 'v1.0 notes/a', 'notes/a'],
  ['edit:a{,.bak}', 'a', 'ab'],
  ['edit:{a,b}', '{a,b}', 'c'],
  ['edit:v?.sql', 'v1.sql', 'v12.sql'],
  ['edit:*.[ch]', 'a.h', 'a.o'],
  ['edit:[!a-c]x', 'dx', 'bx'],
  ['edit:app/[id]/*.[jt]sx', 'app/[id]/page.tsx', 'app/[slug]/page.tsx'],
  ['edit:app/[[...slug]]/(shop)', 'app/[[...slug]]/(shop)/a', 'app/a'],
  ['edit:/db', 'db/a', 'a/db'],
  ['edit://no/work/db', 'db/a', 'a'],
  ['edit:a//b/./c/../d', 'a/b/d', 'a/b/c'],
  ['edit:a/**/b/**/c', 'a/x/b/c', 'a/c'],
  ['bash:npm test:*', 'npm test -- a', 'npm tests'],
  ['bash:npm run test:*', 'npm run test:unit', 'npm run build'],
  ['bash:git {push,commit} *', 'git commit', 'git log'],
  ['bash:find * -exec rm {} *', 'find . -exec rm {} +', 'find .'],
  ['bash:git commit -m "wip"', 'git commit -m wip', 'git commit'],
  ['webfetch:https://Example.com', 'https://example.com/a', 'https://example.com.au/'],
  ['task:{general,explore}', 'explore', 'other'],
])('--deny %s covers %s and not %s', (rule, covered, other) => {
  const permission = rule.split(':')[0]!;
  const answers = [covered, other].map((each) => action({ allow: ['*'], deny: [rule] }, permission, each));
  expect(answers).toEqual(['deny', 'allow']);
});

test.each([
  ...[
    '!src',
    'a,b',
    'a, b',
    'db\\migrations',
    '.*\\.sql$',
    '^db/',
    '(a|b)',
    '!(a)',
    '*.{sql',
    '{1..3}',
    '[a',
    '"a"',
    '$HOME/a',
    '*.sql *.ddl',
    'db/ migrations/',
    'db/** src/**',
    '.env .npmrc',
    'a.json\tb.json',
  ].map((pattern) => ['edit', pattern]),
  ...['curl * | sh', 'a && b', 'echo * > *', '^rm', 'rm.*', 'git (push|pull)', 'rm *,mv *', 'rm,mv'].map((line) => [
    'bash',
    line,
  ]),
  ['webfetch', 'example.com'],
  ['webfetch', 'https://a.test/* https://b.test/*'],
  ['webfetch', 'domain:example.com'],
  ['external_directory', 'secrets'],
  ['task', 'a,b'],
  ['srv_tool', 'a'],
])('a restriction of %s on %s is refused, from a flag, config or an agent', (permission, pattern) => {
  const config = { [permission!]: { [pattern!]: 'deny' as const } };
  const invalid = expect.objectContaining({ reason: 'invalid_input' });
  expect(() => toolbox({}, { deny: [`${permission}:${pattern}`] })).toThrow(invalid);
  expect(() => toolbox({}, { config: [config] })).toThrow(invalid);
  expect(() => toolbox().policy.forChild({ trusted: false, permission: config })).toThrow(invalid);
});

test('two folders that exist are not taken for one name with a space', () => {
  const files = { 'db/a': '', 'docs/a': '' };
  expect(() => toolbox(files, { deny: ['edit:db docs'] })).toThrow('a rule of its own');
  expect(() => toolbox({ ...files, 'db docs/a': '' }, { deny: ['edit:db docs'] })).not.toThrow();
});

test('a file that really has an odd name can be denied', async () => {
  const { decide } = toolbox({ 'a,b.txt': '' }, { deny: ['read:a,b.txt'] });
  expect((await decide('read', { filePath: 'a,b.txt' })).action).toBe('deny');
});

test('an allow takes braces in a path, and is otherwise read as written', () => {
  const options = { editsOff: true, allow: ['edit:*.{md,txt}', 'edit:app/[id]', 'edit:/src', 'bash:echo {a,b}'] };
  const paths = ['a.md', 'app/[id]/a', 'app/i/a', 'src/a'];
  expect(paths.map((path) => action(options, 'edit', path))).toEqual(['allow', 'allow', 'deny', 'deny']);
  expect(['echo {a,b}', 'echo a'].map((line) => action(options, 'bash', line))).toEqual(['allow', 'ask']);
});

test.each(['read', 'grep', 'glob'])('a denial of %s on a folder holds for a search from above', async (permission) => {
  const { output, decide } = toolbox({ 'logs/a': 'x', b: 'x' }, { deny: [`${permission}:logs`] });
  const tool = permission === 'glob' ? 'glob' : 'grep';
  const pattern = tool === 'glob' ? '*' : 'x';
  expect(await output(tool, { pattern })).toMatch(/^b[^\n]*$/);
  expect((await decide(tool, { pattern, path: 'logs' })).action).toBe('deny');
});

test('a search still runs where some of the folder may be read', () => {
  expect(action({ config: [{ read: { '*': 'deny', src: 'allow' } }] }, 'grep', '.')).toBe('allow');
  expect(action({ deny: ['read:.*'] }, 'grep', '.')).toBe('allow');
});

test('a glob agrees with a regular expression, and does not backtrack', () => {
  const text = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
  const property = fc.property(text('a', 'b', '*', '?', '[ab]', '[^a]'), text('a', 'b', 'c'), (pattern, subject) => {
    const source = pattern.replaceAll('*', '.*').replaceAll('?', '.');
    expect(glob(pattern)(subject)).toBe(new RegExp(`^${source}$`).test(subject));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(glob(`${'*[!b]'.repeat(500)}c*`)('[!b]'.repeat(10_000))).toBe(false);
});

test.each(
  `prod.env a/app.env.local .envs/.production/.django .envoy/.env .env.js .dev.vars .git-credentials .pypirc .pgpass id_rsa keys/id_ed25519_work
  .ssh/deploy .aws/credentials a.p12 a.PFX .docker/config.json .kube/config kubeconfig a.tfstate a.tfstate.backup`.split(
    /\s+/,
  ),
)('%s is guarded until a rule names it', (path) => {
  expect(['read', 'edit'].map((use) => action({ allow: ['*'] }, use, path))).toEqual(['deny', 'deny']);
  expect(action({ allow: [`read:${path}`] }, 'read', path)).toBe('allow');
});

test.each(
  `src/env.ts app.env.ts .env.d.ts example.env prod.env.example .dev.vars.example .envoy/a.yaml id_rsa.pub id_rsa_test.go
  src/kubeconfig.go pkg/kubeconfig/a.go src/credentials.ts docker/config.json tfstate.go .aws/config`.split(/\s+/),
)('%s is an ordinary file', (path) => {
  expect(action({}, 'edit', path)).toBe('allow');
});
