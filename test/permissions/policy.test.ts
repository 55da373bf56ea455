import { symlinkSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { withoutKeys, registerSecrets } from '../../src/environment/credentials.ts';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import type { Policy } from '../../src/permissions/policy.ts';
import { wildcard } from '../../src/permissions/wildcard.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { folderWith, toolbox } from '../tools/toolbox.ts';

const policyOf = (options: Partial<PolicyOptions> = {}) => toolbox({}, { dir: '/no/work', ...options }).policy;
const ask = (policy: Policy, request: string) => {
  const [permission, ...pattern] = request.split(' ');
  return policy.decide([{ permission: permission!, patterns: [pattern.join(' ') || '*'] }]);
};
const SECRETS = ['.env', 'a/.ENV.local', '.envrc', '.git', 'a/.Git/config', '.npmrc', 'a/.netrc', 'a.PEM', 'a/b.key'];
const RUN_LATER = [
  '.truerun/agents/a.md',
  '.GitHub/workflows/a.yml',
  '.gitlab-ci.yml',
  'a/.husky/pre-commit',
  '.claude/settings.local.json',
];
const guarded = {
  deny: [...SECRETS, 'gha-creds-1.json', '/proc/1/task/1/environ'].flatMap((path) => [
    `read ${path}`,
    `edit ${path}`,
    `grep ${path}`,
  ]),
  ask: RUN_LATER.map((path) => `edit ${path}`),
};

test.each<[string, Partial<PolicyOptions>, Partial<Record<string, string[]>>]>([
  [
    'by default',
    {},
    { allow: ['edit a', 'read .env.example', 'edit .gitignore', 'read .husky/x', 'srv_tool', 'task general'] },
  ],
  ['by default', {}, { ask: ['bash ls', 'webfetch http://a/', 'read ../a', 'glob /no/workshop'] }],
  ['guards, by default', {}, guarded],
  ['guards, with all allowed', { allow: ['*', 'read', 'edit:*', 'edit:a/*'], config: ['allow'] }, guarded],
  [
    'a rule that names a guarded path opens it, for that permission',
    {
      config: [{ read: { '*.env': 'allow' } }],
      allow: ['read', 'read:*.pem', 'edit:.github/workflows/*', 'read:.git/'],
    },
    {
      allow: ['read a/.env', 'read a/b.pem', 'edit .github/workflows/a', 'grep .git'],
      deny: ['edit .env', 'read .git/a.key'],
    },
  ],
  [
    'the last rule in config wins',
    { config: [{ '*': 'deny', read: 'allow', bash: { '*': 'deny', 'npm test *': 'allow' } }] },
    { allow: ['read a', 'bash npm test', 'bash npm test a/b'], deny: ['bash npm tests', 'edit a', 'srv_tool'] },
  ],
  [
    'deny beats allow, and both beat config',
    {
      config: [{ bash: 'deny', srv_a: 'allow' }],
      allow: ['bash', 'bash:rm a'],
      deny: ['bash:rm  *', 'SRV_*', 'write'],
    },
    { allow: ['bash ls'], deny: ['bash rm a', 'srv_a', 'edit a'] },
  ],
  [
    'paths, however a rule writes them',
    {
      env: { HOME: '/no/home' },
      allow: ['external_directory:~/a/*'],
      deny: ['read:./a/', 'read:**/b', 'read:/no/work/c/**', 'read:d/**/*.ts', 'read:*work*'],
    },
    {
      allow: ['read /no/home/a', 'edit /no/home/a/x', 'read ab'],
      ask: ['read /no/home/ab'],
      deny: ['read a/x', 'read b', 'read x/b', 'read c/x', 'read d/x.ts'],
    },
  ],
  [
    'a rule on the workspace or above it',
    { config: [{ read: 'deny', edit: 'deny' }], allow: ['read:/no/*', 'edit:.'] },
    { allow: ['read a', 'edit a/b'], deny: ['edit /no/a'] },
  ],
  [
    'what no rule opens',
    {
      allow: ['*', 'read:/no/data/*', 'edit:out'],
      privateFolders: ['/no/data'],
      namedFiles: ['out'],
      readableFolders: ['/no/data/skills'],
    },
    {
      allow: ['read out', 'read /no/data/skills/a'],
      deny: ['read /no/data/a', 'edit out', 'edit /no/data/skills/a', 'read /no/data/skills/.env'],
    },
  ],
  [
    'the cloud key file',
    { env: { GOOGLE_APPLICATION_CREDENTIALS: 'sa.json' } },
    { deny: ['read sa.json'], allow: ['read usa.json'] },
  ],
  [
    'the cloud key file, outside',
    { env: { GOOGLE_APPLICATION_CREDENTIALS: '/no/sa.json' }, allow: ['*'] },
    { deny: ['read /no/sa.json'] },
  ],
  ['edits off', { editsOff: true, allow: ['edit:docs'] }, { allow: ['edit docs/a'], deny: ['edit a'] }],
])('%s', (_name, options, expected) => {
  const policy = policyOf(options);
  for (const [action, requests] of Object.entries(expected)) {
    for (const request of requests!) expect(ask(policy, request).action, request).toBe(action);
  }
});

test('a link is judged by where it leads', async () => {
  const { dir, decide } = toolbox({ '.env': '' });
  symlinkSync('.env', join(dir, 'notes'));
  symlinkSync(join(folderWith(), 'new'), join(dir, 'out'));
  expect(await decide('read', { filePath: 'notes' })).toMatchObject({ action: 'deny', patterns: ['.env'] });
  expect(await decide('write', { filePath: 'out', content: '' })).toMatchObject({
    action: 'ask',
    permission: 'external_directory',
  });
});

test('the flags in a fix do allow the call', () => {
  for (const request of [...guarded.deny, ...guarded.ask, 'bash npm test', 'read /no/a', 'webfetch http://a/?b']) {
    const allow = [
      ...ask(policyOf(), request)
        .fix.slice(0, -1)
        .matchAll(/--allow (?:'(.*?)'|(\S+))/g),
    ];
    expect(ask(policyOf({ allow: allow.map((flag) => flag[1] ?? flag[2]!) }), request).action, request).toBe('allow');
  }
  expect(ask(policyOf({ deny: ['bash:rm *'] }), 'bash rm a').fix).toContain("--deny 'bash:rm *' forbids it");
});

test("the user's agent widens config but no flag; the workspace's only narrows", () => {
  const policy = policyOf({ deny: ['webfetch'] });
  const permission = { bash: 'allow', webfetch: 'allow', edit: 'deny', read: { '.env': 'allow' } } as const;
  const answers = (trusted: boolean) =>
    ['bash ls', 'webfetch a', 'edit a', 'read .env'].map(
      (request) => ask(policy.forAgent({ permission, trusted }), request).action,
    );
  expect(answers(true)).toEqual(['allow', 'deny', 'deny', 'allow']);
  expect(answers(false)).toEqual(['ask', 'deny', 'deny', 'deny']);
});

test('a read-only agent and its children only read, whatever is allowed', () => {
  const plan = policyOf({ allow: ['*'] }).forAgent({ trusted: true, readOnly: true });
  for (const policy of [plan, plan.forChild({ trusted: true, permission: 'allow' })]) {
    const names = ['read', 'grep', 'task', 'webfetch', 'edit', 'bash', 'srv_tool'];
    expect(names.filter((name) => policy.best(name).action === 'deny')).toEqual(['edit', 'bash', 'srv_tool']);
    expect(ask(policy, 'edit a').fix).toContain('only reads');
  }
});

test('best says whether a tool can ever be allowed', () => {
  expect(policyOf().best('bash')).toMatchObject({ action: 'ask', fix: 'To permit this, run with --allow bash.' });
  expect(policyOf({ allow: ['bash:ls'] }).best('bash').action).toBe('allow');
  expect(policyOf({ allow: ['bash:ls'], deny: ['bash'] }).best('bash').action).toBe('deny');
});

test('a grant is shared, and lifts no denial', () => {
  const policy = policyOf();
  const child = policy.forChild({ trusted: true });
  const requests = ['bash ls', 'read .env'];
  for (const request of requests) child.grant(ask(child, request));
  expect([...requests, 'bash rm'].map((request) => ask(policy, request).action)).toEqual(['allow', 'deny', 'ask']);
  expect(ask(policy.forChild({ trusted: true, readOnly: true }), 'bash ls').action).toBe('deny');
});

test("no child and no workspace's agent gets more than its parent, and no call more than best", () => {
  const action = fc.constantFrom('allow', 'ask', 'deny');
  const patterns = fc.dictionary(fc.constantFrom('*', './a', '*a*', '.env', '.husky', '/no/*'), action);
  const config = fc.dictionary(
    fc.constantFrom('*', 'read', 'edit', 'bash', 'external_directory'),
    fc.oneof(action, patterns),
  );
  const request = fc.tuple(
    fc.constantFrom('read', 'edit', 'bash'),
    fc.constantFrom('a', 'ab', '.env', '.husky/a', '/no/a'),
  );
  const rank = (decision: { action: string }) => ['allow', 'ask', 'deny'].indexOf(decision.action);
  const property = fc.property(config, config, config, request, (base, own, permission, words) => {
    const root = policyOf({ config: [base] });
    const parent = root.forAgent({ permission: own, trusted: true });
    const of = (policy: Policy) => rank(ask(policy, words.join(' ')));
    expect(of(parent.forChild({ permission, trusted: true }))).toBeGreaterThanOrEqual(of(parent));
    expect(of(root.forAgent({ permission, trusted: false }))).toBeGreaterThanOrEqual(of(root));
    expect(of(parent)).toBeGreaterThanOrEqual(rank(parent.best(words[0])));
  });
  fc.assert(property, { seed: 1, numRuns: 400 });
});

test.each(['', 'bash:', 'Bash(npm test)', 'npm test', 'bsah:rm *', `bash:${'a'.repeat(5000)}`])(
  'bad rule %#',
  (rule) => {
    expect(() => policyOf({ deny: [rule] })).toThrow(expect.objectContaining({ reason: 'invalid_input' }));
  },
);

test('any rule is either used or refused as invalid input', () => {
  const unit = fc.constantFrom('*', '/', '..', '~', ':', ' ', '\0', '\n', 'é', 'a'.repeat(300), 'read:', 'bash:');
  const property = fc.property(fc.constantFrom('', 'read:', 'read:/'), fc.string({ unit }), (start, rest) => {
    try {
      return ask(policyOf({ deny: [start + rest] }), 'read .env').action === 'deny';
    } catch (error) {
      return error instanceof Failure && error.reason === 'invalid_input';
    }
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});

test('a wildcard agrees with a regular expression, and does not backtrack', () => {
  const text = (...units: string[]) => fc.string({ unit: fc.constantFrom(...units), maxLength: 7 });
  const property = fc.property(text('a', 'b', '*'), text('a', 'b'), (pattern, subject) => {
    expect(wildcard(pattern)(subject)).toBe(new RegExp(`^${pattern.replaceAll('*', '.*')}$`).test(subject));
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
  expect(wildcard(`${'*a'.repeat(2000)}b*`)('a'.repeat(100_000))).toBe(false);
});

test('no key reaches a child process, under any name', () => {
  const secrets = new Secrets();
  const env = {
    PATH: '/bin',
    OPENAI_API_KEY: 'sk-12345678',
    GEMINI_API_KEY: 'short',
    COPY: 'key=sk-12345678',
    TRUERUN_CONFIG_CONTENT: '{}',
    OTEL_EXPORTER_OTLP_TRACES_HEADERS: 'a=%zz,Authorization=Bearer%20token1234==',
  };
  registerSecrets(env, secrets);
  expect(withoutKeys(env, secrets)).toEqual({ PATH: '/bin' });
  expect(secrets.mask('token1234== sk-12345678')).toBe('[masked] [masked]');
});
