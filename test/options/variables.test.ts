import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { loadConfig } from '../../src/options/config/load.ts';
import { loadProject } from '../../src/project/load.ts';
import { type Files, scratch } from '../project/folder.ts';

function load(variables: object, files: Files = {}) {
  const { dir, env } = scratch(files);
  return loadConfig({ dir, env: { ...env, ...variables }, secrets: new Secrets() });
}

test.each([
  [{ TRUERUN_PERMISSION: '{"read": "allow", "edit": "no"}' }, {}, 'TRUERUN_PERMISSION:1:19: permission.edit must be'],
  [{ TRUERUN_PERMISSION: 'deny' }, {}, 'TRUERUN_PERMISSION:1:1:'],
  [{ TRUERUN_CONFIG_DIR: 'ci' }, {}, 'TRUERUN_CONFIG_DIR is not read'],
  [{}, { 'config/truerun': { link: 'gone' } }, 'Cannot read the config folder'],
])('config that cannot be applied is refused: %j %j', async (variables, files, message) => {
  const failure = { reason: 'invalid_input', message: expect.stringContaining(message) };
  await expect(load(variables, files)).rejects.toMatchObject(failure);
});

test('TRUERUN_DISABLE_AUTOCOMPACT turns compaction off', async () => {
  expect(await load({ TRUERUN_DISABLE_AUTOCOMPACT: '1' })).toEqual({ compaction: { auto: false } });
});

test('a variable or a config file that has no effect gets a warning', async () => {
  const place = scratch({ 'repo/truerun.json': '{}', 'repo/.claude/skills/s/SKILL.md': '---\ndescription: d\n---\n' });
  const env = { ...place.env, AICTRL_PERMISSION: '{}', TRUERUN_MODELS_PATH: 'm', TRUERUN_DISABLE_EXTERNAL_SKILLS: '1' };
  const { warnings, skills } = await loadProject({ ...place, env, config: {}, isolated: false });
  expect(warnings.map((warning) => warning.split(' is not read')[0])).toEqual([
    'AICTRL_PERMISSION',
    'TRUERUN_MODELS_PATH',
    'truerun.json',
  ]);
  expect(skills.size).toBe(0);
});
