import { expect, test } from 'vitest';
import { loadProject } from '../../src/project/load.ts';
import { startAcp } from '../support/acp-client.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, serveModel } from '../support/truerun.ts';
import { call, done } from '../support/turns.ts';
import { scratch } from './folder.ts';

const skill = (setting: string) => `---\ndescription: Ships it\n${setting}\n---\nRelease to $ARGUMENTS.\n`;
const files = {
  '.claude/skills/deploy/SKILL.md': skill('disable-model-invocation: true'),
  '.claude/skills/other/SKILL.md': '---\ndescription: Other\n---\nOther',
};

test("the model is not offered a skill that is the user's alone, and cannot load it", async () => {
  const { requests, all } = await play('openai-compatible', [call('skill', { name: 'deploy' }), done], [], {
    box: sandbox(files),
  });
  expect(JSON.stringify(requests)).not.toMatch(/Ships it|Release to/);
  expect(all('tool_catalog')[0]!.skills.map(({ name }) => name)).toEqual(['other']);
  expect(all('tool_use')[0]!.part.state.status).toBe('error');
});

test('the user loads it with --command', async () => {
  const { requests } = await play('openai-compatible', [done], ['--command', 'deploy'], { box: sandbox(files) });
  expect(requests[0]!.messages[0]!.text).toMatch(/skills\/deploy\n\nRelease to Do the task\./);
});

test("the user loads it with an editor's slash command", async () => {
  const server = await serveModel('openai-compatible', [done]);
  const acp = await startAcp({ box: sandbox(files), args: ['-m', server.model], env: server.env });
  const session = await acp.open();
  expect((await session.turn('/skills')).text).toContain('/deploy: Ships it');
  await session.turn('/deploy staging');
  expect(server.requests[0]!.messages[0]!.text).toContain('Release to staging.');
});

test.each([
  ['disable-model-invocation: "True"', false],
  ['disable_model_invocation: yes', false],
  ['disable-model-invocation: 1', false],
  ['disable-model-invocation: false', true],
])('whether a skill with %s is for the model: %s', async (setting, forModel) => {
  const place = scratch({ 'repo/.agents/skills/s/SKILL.md': skill(setting) });
  const { skills, commands } = await loadProject({ ...place, config: {}, isolated: false });
  expect([skills.has('s'), commands.has('s')]).toEqual([forModel, true]);
});

test("the files of a skill in the user's folder can be read once it is loaded", async () => {
  const box = sandbox();
  const folder = '../home/.config/truerun/skills/deploy';
  box.write(`${folder}/SKILL.md`, skill('disable-model-invocation: true'));
  box.write(`${folder}/steps.txt`, 'Tag first.');
  const turns = [call('read', { filePath: `${folder}/steps.txt` }), done];
  const { requests } = await play('openai-compatible', turns, ['--command', 'deploy'], { box });
  expect(requests[1]!.raw).toContain('Tag first.');
});
