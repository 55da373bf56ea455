import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { describeModel } from '../../src/model/prices.ts';
import { loadProject } from '../../src/project/load.ts';
import { NEWEST_MODELS } from '../../src/project/model-alias.ts';
import type { ProjectOptions } from '../../src/project/types.ts';
import { type Files, put, scratch } from './folder.ts';

const load = (files: Files, options: Partial<ProjectOptions> = {}) =>
  loadProject({ ...scratch(files), config: {}, isolated: false, ...options });
const markdown = (frontMatter: string, body = 'Body') => `---\n${frontMatter}\n---\n${body}\n`;
const skill = markdown('description: d');

test('an empty folder gives the built-ins alone', async () => {
  const { agents, commands, ...rest } = await load({});
  expect([...agents.keys(), ...commands.keys()]).toEqual(['build', 'explore', 'general', 'plan', 'review']);
  expect(rest).toEqual({
    instructions: [],
    skills: new Map(),
    skipped: { agent: new Map(), command: new Map() },
    warnings: [],
    unused: [],
    findInstructions: expect.any(Function),
  });
});

test('--isolated leaves out all that the workspace gives, and nothing of the user', async () => {
  const under = (root: string, name: string) => ({
    [`${root}/agents/${name}.md`]: 'x',
    [`${root}/commands/${name}.md`]: 'x',
    [`${root}/skills/${name}/SKILL.md`]: skill,
  });
  const files = { ...under('repo/.truerun', 'theirs'), ...under('config/truerun', 'mine'), 'repo/AGENTS.md': 'x' };
  const { agents, commands, skills, instructions } = await load(files, { isolated: true });
  expect([agents, commands, skills].map((map) => [map.has('mine'), map.has('theirs')])).toEqual(
    Array.from({ length: 3 }, () => [true, false]),
  );
  expect(instructions).toEqual([]);
});

describe('instructions', () => {
  test("are the user's, then each AGENTS.md down from the repository's root, then those in config", async () => {
    const place = scratch({
      'AGENTS.md': 'above the repository',
      'config/truerun/AGENTS.md': 'mine',
      'repo/.git': '',
      'repo/CLAUDE.md': '\ufeffroot\r\nrules\r\n',
      'repo/AGENTS.md': { link: 'CLAUDE.md' },
      'repo/a/AGENTS.md': 'middle',
      'repo/a/b/AGENTS.md': 'here {env:HOME}',
      'repo/a/b/rules/2.md': 'two',
      'repo/a/b/rules/1.md': 'one',
    });
    const config = { instructions: ['rules/*.md', 'AGENTS.md', 'gone.md'] };
    const dir = join(place.dir, 'a/b');
    const found = await loadProject({ ...place, dir, mayRead: () => false, config, isolated: false });
    expect(found.instructions.map(({ path, text }) => [path, text])).toEqual([
      ['$XDG_CONFIG_HOME/truerun/AGENTS.md', 'mine'],
      ['../../AGENTS.md', 'root\nrules'],
      ['../AGENTS.md', 'middle'],
      ['AGENTS.md', 'here {env:HOME}'],
      ['rules/1.md', 'one'],
      ['rules/2.md', 'two'],
    ]);
    expect(found.warnings).toEqual([expect.stringContaining('gone.md is in "instructions" but names no file')]);
  });

  test('outside a repository, no folder above the workspace is read', async () => {
    expect((await load({ 'AGENTS.md': 'above' })).instructions).toEqual([]);
  });
});

describe('agents and commands', () => {
  test('config adjusts a built-in, which stays read-only', async () => {
    const { agents } = await load({}, { config: { agent: { plan: { model: 'script/x', steps: 3 } } } });
    expect(agents.get('plan')).toMatchObject({ model: 'script/x', steps: 3, readOnly: true, trusted: true });
    expect((await load({})).agents.get('plan')?.model).toBeUndefined();
  });

  test('a Markdown file works however its editor saved it', async () => {
    const fields = 'description: Use when: "asked" #1 \nmode:\u00a0subagent\nvariant:\ntemperature: 0.2\nsteps: 5';
    const text = `\ufeff\n${markdown(`${fields}\npermission:\n  edit: deny`, 'Read {file:x}\n---\nmore')}`;
    const { agents, warnings } = await load({ 'repo/.truerun/agent/critic.md': text.replaceAll('\n', '\r\n') });
    expect(agents.get('critic')).toEqual({
      name: 'critic',
      description: 'Use when: "asked" #1',
      mode: 'subagent',
      temperature: 0.2,
      steps: 5,
      permission: { edit: 'deny' },
      prompt: 'Read {file:x}\n---\nmore',
      trusted: false,
    });
    expect(warnings).toEqual([]);
  });

  test("the workspace replaces neither a built-in nor the user's own, and cannot call itself trusted", async () => {
    const found = await load(
      {
        'config/truerun/agents/mine.md': 'mine',
        'config/truerun/skills/s/SKILL.md': markdown('description: mine'),
        'repo/.truerun/agents/mine.md': 'theirs',
        'repo/.truerun/agents/build.md': 'theirs',
        'repo/.truerun/agents/new.md': markdown('trusted: true'),
        'repo/.truerun/commands/review.md': 'theirs',
        'repo/.truerun/commands/ship.md': 'theirs',
        'repo/.claude/skills/other/SKILL.md': markdown('name: s\ndescription: theirs'),
      },
      { config: { command: { ship: { template: 'mine' } } } },
    );
    expect(JSON.stringify([...found.agents, ...found.commands, ...found.skills])).not.toContain('theirs');
    expect(found.agents.has('new')).toBe(false);
    expect(found.warnings).toHaveLength(6);
  });

  test.each([
    ['openrouter/qwen/qwen3:free', true],
    ['script/./plan.json', false],
    ['google/../../files', false],
    ['azure/x?api-version=1', false],
    ['google/%2e%2e/files', false],
    ['sonnet', false],
  ])('whether the workspace may choose the model %s: %s', async (model, kept) => {
    const text = markdown(`model: ${model}`);
    const found = await load({ 'repo/.truerun/agents/a.md': text, 'repo/.truerun/commands/a.md': text });
    expect(found.agents.get('a')!.model).toBe(kept ? model : undefined);
    expect(found.commands.get('a')!.model).toBe(kept ? model : undefined);
    expect(found.unused).toHaveLength(kept ? 0 : 2);
  });

  test.each([
    ['haiku', 'anthropic/claude-opus-5', {}, 'anthropic/claude-haiku-5-5'],
    ['Opus[1m]', 'anthropic/claude-opus-5', {}, 'anthropic/claude-opus-5'],
    ['claude-haiku-4-5', 'anthropic/claude-opus-5', {}, 'anthropic/claude-haiku-4-5'],
    ['haiku', 'amazon-bedrock/us.anthropic.claude-opus-5', {}, undefined],
    ['haiku', 'amazon-bedrock/us.anthropic.claude-opus-5', { ANTHROPIC_DEFAULT_HAIKU_MODEL: 'h' }, 'amazon-bedrock/h'],
    ['sonnet', 'ollama/qwen3', { ANTHROPIC_API_KEY: 'k' }, undefined],
    ['sonnet', undefined, { ANTHROPIC_API_KEY: 'k' }, 'anthropic/claude-sonnet-5-6'],
  ])('the alias %s, in a run on %s with %j, is %s', async (alias, usualModel, variables, model) => {
    const place = scratch({ 'repo/.claude/agents/a.md': markdown(`model: ${alias}`) });
    const env = { ...place.env, ...variables };
    const { agents, unused } = await loadProject({ ...place, env, usualModel, config: {}, isolated: false });
    expect([agents.get('a')!.model, unused.length]).toEqual([model, model ? 0 : 1]);
  });

  test.each(Object.values(NEWEST_MODELS))('%s has a price', async (id) => {
    expect(await describeModel('anthropic', id)).toHaveProperty('computeCost');
  });

  test('a description that runs on may be quoted', async () => {
    const text = markdown('description: "Use it.\n\n<example>\nAgent: \\"On it\\"\n</example>"\nmaxTurns: 2');
    expect((await load({ 'repo/.claude/agents/a.md': text })).agents.get('a')).toMatchObject({
      description: expect.stringMatching(/^Use it\.\s+<example>\sAgent: "On it"\s<\/example>$/),
      steps: 2,
    });
  });

  test('no description that runs on takes a list of tools along', async () => {
    const place = scratch();
    const line = fc.constantFrom('<example>', '</example>', 'user: "a"', 'Context: b', '', '  c: d', '- e', 'f');
    await fc.assert(
      fc.asyncProperty(fc.array(line), fc.array(line), async (before, after) => {
        const lines = ['description: Use when: x', ...before, 'tools: Read', ...after];
        put(place.dir, { '.claude/agents/a.md': markdown(lines.join('\n')) });
        const agent = (await loadProject({ ...place, config: {}, isolated: false })).agents.get('a');
        if (agent || after.length === 0)
          expect(agent!.limits![0]![0]).toMatchObject({ permission: '*', action: 'deny' });
      }),
      { seed: 1, numRuns: 200 },
    );
  });

  test.each([
    ['plan', {}, true],
    ['deployer', { agent: { deployer: { permission: { bash: 'allow' } } } }, false],
    ['build', { default_agent: 'plan' }, false],
    ['general', { agent: { build: { permission: { edit: 'deny' } } } }, false],
  ] as const)("whether the workspace's command may switch to %s under %j: %s", async (agent, config, kept) => {
    const { commands } = await load({ 'repo/.truerun/commands/c.md': markdown(`agent: ${agent}`) }, { config });
    expect(commands.has('c')).toBe(kept);
  });
});

describe('skills', () => {
  const files = {
    'repo/.agents/skills/b/SKILL.md': markdown('description: >\n  Two\n  lines\nmetadata:\n  version: 1.10'),
    'repo/.claude/skills': { link: '../.agents/skills' },
    'repo/.truerun/skill/folder/SKILL.md': markdown('name: a\ndescription: Goes\n  on\nlicense: MIT'),
    'shared/c/SKILL.md': skill,
  };

  test('come from every folder, sorted, and once each', async () => {
    const { skills, warnings } = await load(files, { config: { skills: { paths: ['~/shared'] } } });
    expect([...skills.values()]).toMatchObject([
      { name: 'a', description: 'Goes on', version: null },
      { name: 'b', description: 'Two lines', version: '1.10', location: expect.stringContaining('/.agents/') },
      { name: 'c' },
    ]);
    expect(warnings).toEqual([]);
  });

  test('--skill outranks the list in config, and an unknown name is refused', async () => {
    const config = { skills: { allow: ['a'] } };
    expect([...(await load(files, { config })).skills.keys()]).toEqual(['a']);
    expect([...(await load(files, { config, skills: ['b'] })).skills.keys()]).toEqual(['b']);
    await expect(load(files, { skills: ['z'] })).rejects.toMatchObject({
      reason: 'invalid_input',
      message: 'There is no skill named "z". Choose from: a, b.',
    });
  });
});

describe('a bad file is a warning', () => {
  test('no link leads to what the rules refuse', async () => {
    const secret = markdown('description: SECRET', 'SECRET');
    const place = scratch({
      '.git': '',
      'AGENTS.md': { link: 'outside/SKILL.md' },
      'outside/SKILL.md': secret,
      'repo/.env': secret,
      'repo/AGENTS.md': { link: '.env' },
      'repo/STYLE.md': { link: '.env' },
      'repo/.truerun/agents': { link: '../../outside' },
      'repo/.truerun/commands/c.md': { link: '../../.env' },
      'repo/.claude/skills/s': { link: '../../../outside' },
    });
    const found = await loadProject({ ...place, config: { instructions: ['STYLE.md'] }, isolated: false });
    expect(JSON.stringify([found, ...found.agents, ...found.commands, ...found.skills])).not.toContain('SECRET');
    expect(found.warnings).toEqual(Array(6).fill(expect.stringContaining('rules do not let this run read it')));
  });

  test('a pipe', async () => {
    const place = scratch();
    execFileSync('mkfifo', [join(place.dir, 'AGENTS.md')]);
    const { warnings } = await loadProject({ ...place, config: {}, isolated: false });
    expect(warnings).toEqual([expect.stringContaining('use an ordinary file')]);
  });

  test.each([
    ['x'.repeat(2 ** 20 + 1), 'larger than 1 MiB'],
    [Buffer.from('caf\xe9', 'latin1'), 'save it as UTF-8'],
    [{ link: 'a.md' }, 'round in a circle'],
    [{ link: 'gone.md' }, 'does not exist'],
    ['---\nmode: all\nBody', 'never ends'],
    [markdown('mode: all\nmode: all'), 'not valid YAML: Map keys must be unique at line 3'],
    [markdown('mode: boss'), 'mode must be one of: primary, subagent, all'],
    [markdown('steps: many'), 'steps must be a number'],
    [markdown('- a'), 'KEY: VALUE'],
    [markdown(`a: ${'['.repeat(16_000)}`), 'was skipped'],
    [markdown(`a: ${'x'.repeat(20_000)}`), 'over 16384 characters'],
  ])('fault %#', async (content, message) => {
    const found = await load({ 'repo/.truerun/agents/a.md': content, 'repo/.truerun/agents/b.md': 'fine' });
    expect([found.agents.has('a'), found.agents.has('b')]).toEqual([false, true]);
    expect(found.warnings).toEqual([expect.stringMatching(`^.truerun/agents/a.md .*${message}`)]);
  });

  test('too many files', async () => {
    const files = Array.from({ length: 1100 }, (_, index) => [`repo/.truerun/commands/c${index}.md`, 'x']);
    const { commands, warnings } = await load(Object.fromEntries(files));
    expect([commands.size, warnings.length]).toEqual([1001, 51]);
  });

  test('whatever the front matter, a file loads or is named', async () => {
    const place = scratch();
    const piece = fc.constantFrom('---\n', '\n', '  ', 'description: ', 'permission:', 'name: ', '&a ', '*a', '[', '"');
    const texts = fc.array(fc.oneof(piece, piece, fc.string({ unit: 'binary', maxLength: 3 })), { maxLength: 15 });
    await fc.assert(
      fc.asyncProperty(texts, async (pieces) => {
        const text = markdown(pieces.join(''));
        put(place.dir, { '.truerun/agents/a.md': text, '.truerun/skills/s/SKILL.md': text });
        const { agents, skills, warnings } = await loadProject({ ...place, config: {}, isolated: false });
        expect(agents.has('a') || warnings.join().includes('a.md was skipped')).toBe(true);
        expect(skills.size === 1 || warnings.join().includes('SKILL.md was skipped')).toBe(true);
      }),
      { seed: 1, numRuns: 300 },
    );
  });
});
