import { rmSync } from 'node:fs';
import { expect, test } from 'vitest';
import { loadProject } from '../../src/project/load.ts';
import { findSkillHolding, skill as tool } from '../../src/tools/skill.ts';
import type { ToolContext } from '../../src/tools/tool.ts';
import { put, scratch } from './folder.ts';

async function setUp() {
  const place = scratch({
    'repo/.env': 'SECRET',
    'repo/.claude/skills/pdf/SKILL.md': '---\ndescription: |\n  Fills\n  forms\n---\nRun fill.py\n',
  });
  const { skills } = await loadProject({ ...place, config: {}, isolated: false });
  const events: unknown[] = [];
  const context = { project: { skills }, emit: (event) => void events.push(event) } as ToolContext;
  const call = (name: string) => tool.run(tool.parse({ name }), context);
  return { skills, events, call, folder: `${place.dir}/.claude/skills/pdf` };
}

test('a skill is listed in brief, and its body comes on demand', async () => {
  const { skills, events, call, folder } = await setUp();
  expect(tool.listing!({ skills })).toEqual(['- pdf: Fills forms']);
  expect(await tool.access({ name: 'pdf' }, '/')).toEqual([{ permission: 'skill', patterns: ['pdf'] }]);
  expect((await call('pdf')).output).toContain(`${folder}\n\nRun fill.py`);
  expect(events).toEqual([{ type: 'skill_loaded', name: 'pdf', location: `${folder}/SKILL.md` }]);
  await expect(call('nope')).rejects.toMatchObject({ reason: 'tool_invalid_input' });
});

test('a skill that became a link is not followed', async () => {
  const { call, folder } = await setUp();
  rmSync(`${folder}/SKILL.md`);
  put(folder, { 'SKILL.md': { link: '../../../.env' } });
  await expect(call('pdf')).rejects.toThrow('became a link');
});

test('a file belongs to the skill whose folder holds it', async () => {
  const { skills, folder } = await setUp();
  expect(findSkillHolding(skills, `${folder}/scripts/fill.py`)?.name).toBe('pdf');
  expect(findSkillHolding(skills, `${folder}-tools/fill.py`)).toBeUndefined();
});
