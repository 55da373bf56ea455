import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import type { Config } from '../../src/options/config/schema.ts';
import { type AgentRules, Policy } from '../../src/permissions/policy.ts';
import { STRICTNESS } from '../../src/permissions/rules.ts';
import { loadProject } from '../../src/project/load.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, call, config, done, resultsIn, together } from '../support/turns.ts';
import { type Files, put, scratch } from './folder.ts';

const OWN = 'config/truerun';
const markdown = (frontMatter: string) => `---\n${frontMatter}\n---\nBody\n`;
const load = (files: Files, config: Config = {}) => loadProject({ ...scratch(files), config, isolated: false });

/** A run whose model tries to write a file. `own` goes in the user's config folder. */
async function tryWrite(own: Files, workspace: Files = {}, args: string[] = [], env = {}) {
  const box = sandbox();
  put(join(box.home, '.config/truerun'), own);
  put(box.dir, workspace);
  const ran = await play('openai-compatible', [call('write', { filePath: 'new.txt', content: 'x' }), done], args, {
    box,
    env,
  });
  return { ...ran, wrote: existsSync(join(box.dir, 'new.txt')) };
}

function policyFor(agent: AgentRules, allow: string[] = []) {
  const base = Policy.create({ dir: '/', env: {}, config: [], allow, deny: [], privateFolders: [], namedFiles: [] });
  const policy = base.forAgent(agent);
  return (access: string) => {
    const [, permission, pattern = '*'] = /^([^:]+)(?::(.*))?$/.exec(access)!;
    return policy.decide([{ permission: permission!, patterns: [pattern] }]).action;
  };
}

describe('a restriction that cannot be read', () => {
  const broken: [Files[string], string][] = [
    [markdown('permission:\n\tedit: deny'), 'line 3.*indent with spaces'],
    [markdown('mode: all\npermissions:\n  edit: deny'), 'line 3, permissions is not a known key.*permission'],
    [markdown('permission:\nedit: deny'), 'line 3, edit is not a known key'],
    [markdown('permission:\n  edit: never'), 'line 3, permission.edit must be'],
    [Buffer.from(markdown('description: caf\xe9\ntools: Read'), 'latin1'), 'line 2.*save it as UTF-8'],
    [{ link: 'gone.md' }, 'mend or remove the link'],
    [markdown('tools: Read') + 'x'.repeat(2 ** 20), 'larger than 1 MiB'],
    ['---\ntools: Read\nBody', 'line 1 never ends'],
    [`# Title\n\n${markdown('tools: Read')}`, 'line 4.*outside the front matter'],
    ['permission:\n  edit: deny\n---\nBody', 'line 1.*outside the front matter'],
    ['---\nmode: all\n---\ntools: Read\n---\nBody', 'line 4.*outside the front matter'],
    ['```yaml\ntools: Read\n```\nBody', 'line 2.*outside the front matter'],
    [markdown('tools:\n  edit: never'), 'tools.edit must be true or false'],
    [markdown('disallowedTools: Bash(rm'), 'is not a tool'],
    [markdown('permissionMode: strict'), 'permissionMode must be one of'],
    [markdown('hooks:\n  PreToolUse: x'), 'hooks is not a known key'],
  ];

  test.each(broken)(
    "fails the run in the user's file, and removes only the workspace's agent: %#",
    async (text, why) => {
      await expect(load({ [`${OWN}/agents/build.md`]: text })).rejects.toMatchObject({
        reason: 'invalid_input',
        message: expect.stringMatching(`agents/build.md: .*${why}`),
      });
      const { agents, warnings } = await load({ 'repo/.truerun/agents/a.md': text });
      expect(agents.has('a')).toBe(false);
      expect(warnings).toEqual([expect.stringMatching(why)]);
    },
  );

  test.each<Files>([
    { agents: { link: 'gone' } },
    { 'agents/build.yaml': 'tools: Read' },
    { 'commands/review.md': markdown('agnet: plan') },
    { 'AGENTS.md': Buffer.from('caf\xe9', 'latin1') },
    { 'agents/build.md': markdown('permissions:\n  edit: deny') },
  ])("ends the run before any model call when it is the user's: %#", async (own) => {
    const { result, requests } = await tryWrite(own);
    expect([result.terminalReason, requests.length]).toEqual(['invalid_input', 0]);
    expect(result.error!.message).toContain(Object.keys(own)[0]);
  });

  test('in the workspace fails only the runs that ask for that agent', async () => {
    const files = { '.truerun/agents/a.md': markdown('tool: Read'), '.truerun/commands/c.md': markdown('agent: a') };
    expect((await tryWrite({}, files)).result.exitCode).toBe(0);
    for (const args of [
      ['--agent', 'a'],
      ['--command', 'c'],
    ]) {
      const { result } = await tryWrite({}, files, args, config({ default_agent: 'build' }));
      expect(result.error!.message).toContain('a.md: at line 2, tool is not a known key');
    }
  });

  test("is not seen in an editor's lock file, a description or an example", async () => {
    const { agents, warnings } = await load({
      [`${OWN}/agents/.#build.md`]: { link: 'me@host.1' },
      [`${OWN}/agents/a.md`]: markdown('name: a\ncolor: red\nversion: 1\nmodel: inherit'),
      [`${OWN}/agents/b.md`]: `Write agents.\n\n---\n\nNote: so.\n\n\`\`\`\n${markdown('tools: Read')}\`\`\`\n`,
    });
    expect([agents.has('a'), agents.has('b'), warnings]).toEqual([true, true, []]);
  });
});

describe("an agent's tools", () => {
  test.each([
    ['tools: Read, Grep', ['read:a', 'grep:a'], ['edit:a', 'bash:ls', 'task:general', 'db_drop']],
    ['tools:\n  - Read\n  - MultiEdit', ['read:a', 'edit:a'], ['bash:ls']],
    ['tools: []', [], ['read:a', 'edit:a']],
    ['tools: {edit: false}', ['read:a', 'bash:ls'], ['edit:a']],
    ['tools: {write: false, edit: true}', ['read:a'], ['edit:a']],
    ['tools: {"*": false, read: true}', ['read:a'], ['edit:a', 'db_drop']],
    ['tools: {"db_*": false, db_get: true}', ['db_get', 'edit:a'], ['db_drop']],
    ['tools: Bash(git *) Bash(npm test:*)', ['bash:git log', 'bash:npm test'], ['bash:rm a', 'read:a']],
    ['tools: mcp__db__get, mcp__my.wiki', ['db_get', 'my_wiki_find'], ['db_drop']],
    ['tools: Edit(./docs/**), Task(explore, a)', ['edit:docs/a', 'task:a'], ['edit:a', 'task:general']],
    ['tools: WebFetch(domain:a.test)', ['webfetch:https://a.test/x'], ['webfetch:https://b.test/https://a.test/']],
    ['disallowedTools: Write, Bash(rm *), mcp__db', ['read:a', 'bash:ls'], ['edit:a', 'bash:rm a', 'db_get']],
    ['tools: Read, Edit\ndisallowedTools: [Edit]', ['read:a'], ['edit:a']],
    ['tools: Read, Edit\npermission:\n  edit: {"*": deny, "docs/*": allow}', ['edit:docs/a'], ['edit:a', 'bash:ls']],
    ['tools: Read, Bash\npermission:\n  "*": {secrets: deny}', ['read:a', 'bash:ls'], ['read:secrets', 'edit:a']],
    ['permissionMode: plan', ['read:a'], ['edit:a']],
  ])('%j is obeyed, whatever the flags allow', async (frontMatter, allowed, denied) => {
    for (const folder of [OWN, 'repo/.truerun']) {
      const { agents, warnings } = await load({ [`${folder}/agents/a.md`]: markdown(frontMatter) });
      const decide = policyFor(agents.get('a')!, ['*']);
      expect([...allowed, ...denied].filter((access) => decide(access) === 'allow')).toEqual(allowed);
      expect(warnings).toEqual([]);
    }
  });

  test('never allow what the agent could not do without them', async () => {
    const place = scratch();
    const name = fc.constantFrom('*', 'bash', 'edit', 'db_*', 'db_get', '*_get');
    const action = fc.constantFrom('allow', 'ask', 'deny');
    const patterns = fc.dictionary(fc.constantFrom('*', 'git *', 'git push *', '* --force', 'a'), action);
    const entry = fc.oneof(name, fc.constantFrom('Bash(git *)', 'Bash(* --force)', 'Edit(a)', 'mcp__db'));
    const tools = fc.oneof(fc.array(entry, { maxLength: 4 }), fc.dictionary(name, fc.boolean()));
    // Only built-in permissions take a pattern.
    const rule = fc.oneof(fc.tuple(name, action), fc.tuple(fc.constantFrom('bash', 'edit', '*'), patterns));
    const rules = fc.array(rule).map((entries) => Object.fromEntries(entries));
    const accesses = ['bash:ls', 'bash:git log', 'bash:git push --force', 'edit:a', 'edit:b', 'db_get', 'db_drop'];
    const decider = async (a: object) => {
      const { agents } = await loadProject({ ...place, config: { agent: { a } }, isolated: true });
      return policyFor(agents.get('a')!);
    };
    await fc.assert(
      fc.asyncProperty(rules, tools, async (permission, tools) => {
        const [without, limited] = [await decider({ permission }), await decider({ permission, tools })];
        expect(accesses.filter((access) => STRICTNESS[limited(access)] < STRICTNESS[without(access)])).toEqual([]);
      }),
      { seed: 1, numRuns: 500 },
    );
  });

  test("hold from a file and from config at once, and keep the user's grants beside a denial", async () => {
    const { agents } = await load(
      { [`${OWN}/agents/a.md`]: markdown('tools: Read, Grep') },
      { agent: { a: { tools: ['Read', 'Edit'] }, b: { tools: { edit: false }, permission: { bash: 'allow' } } } },
    );
    expect(['read:a', 'grep:a', 'edit:a'].map(policyFor(agents.get('a')!))).toEqual(['allow', 'deny', 'deny']);
    expect(['bash:ls', 'edit:a'].map(policyFor(agents.get('b')!))).toEqual(['allow', 'deny']);
  });

  test("keep the agent's own allow, and are named in a refusal", async () => {
    const { agents, warnings } = await load({
      [`${OWN}/agents/a.md`]: markdown('tools: Read, Bash\ndisallowedTools: Bash(rm *)\npermission:\n  bash: allow'),
    });
    expect([policyFor(agents.get('a')!)('bash:ls'), warnings]).toEqual(['allow', []]);
    const base = Policy.create({
      dir: '/',
      env: {},
      config: [],
      allow: [],
      deny: [],
      privateFolders: [],
      namedFiles: [],
    });
    const policy = base.forAgent(agents.get('a')!);
    expect(policy.best('edit').fix).toContain(`the agent's "tools"`);
    expect(policy.decide([{ permission: 'bash', patterns: ['rm a'] }]).fix).toContain('"disallowedTools"');
  });

  test('stop a write in a real run, from a file or from config', async () => {
    const fromFile = await tryWrite({ 'agents/build.md': markdown('tools: Read, Grep') }, {}, ['--allow', 'edit']);
    expect(fromFile.all('tool_catalog')[0]!.tools.map(({ name }) => name)).not.toContain('write');
    const fromConfig = await tryWrite({}, {}, [], config({ agent: { build: { tools: { edit: false } } } }));
    expect([fromFile, fromConfig].map(({ wrote, result }) => [wrote, result.denials])).toEqual([
      [false, 1],
      [false, 1],
    ]);
  });

  test('hold the shell to a pattern in a real run', async () => {
    const box = sandbox({ '.truerun/agents/a.md': markdown('tools: Bash(echo *)') });
    const turns = [together(bash('echo hello'), bash('touch new.txt')), done];
    const { requests } = await play('openai-compatible', turns, ['--agent', 'a', '--allow', 'bash'], { box });
    expect(resultsIn(requests[1])[0]).toContain('hello');
    expect(existsSync(join(box.dir, 'new.txt'))).toBe(false);
  });
});

test('disable removes an agent for good, and maxSteps limits one', async () => {
  const { agents } = await load({
    [`${OWN}/agents/general.md`]: markdown('disable: true'),
    [`${OWN}/agents/build.md`]: markdown('maxSteps: 2'),
    'repo/.truerun/agents/general.md': 'theirs',
  });
  expect([agents.has('general'), agents.get('build')!.steps]).toEqual([false, 2]);
});

test.each(['plan', 'a'])("a workspace's command keeps the restricted agent %s over a default_agent", async (name) => {
  const files = {
    '.truerun/commands/c.md': markdown(`agent: ${name}`),
    '.truerun/agents/a.md': markdown('tools: Read'),
  };
  const { wrote, result } = await tryWrite({}, files, ['--command', 'c'], config({ default_agent: 'build' }));
  expect([wrote, result.denials]).toEqual([false, 1]);
});

test.each([
  [{ 'config.json': '{}', 'config.jsonc': '{"permission": {"edit": "deny"}} // no edits' }, {}],
  [{ 'truerun.json': '{"permission": {"edit": "deny"}}' }, {}],
  [{}, { ...config({ permission: { edit: 'allow' } }), TRUERUN_PERMISSION: '{"edit": "deny"}' }],
])('rules are read from %j and %j', async (own, env) => {
  const { wrote, result } = await tryWrite(own, {}, [], env);
  expect([wrote, result.denials]).toEqual([false, 1]);
});

test('a session does not go on unrestricted once the file of its agent is broken', async () => {
  const { box } = await tryWrite({}, { '.truerun/agents/a.md': markdown('tools: Read') }, ['--agent', 'a']);
  box.write('.truerun/agents/a.md', markdown('tool: Read'));
  const { result } = await play('openai-compatible', [done], ['-c'], { box });
  expect(result.error?.message).toContain('tool is not a known key');
});
