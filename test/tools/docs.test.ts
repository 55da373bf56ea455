import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { backgroundTool } from '../../src/engines/native/background-tool.ts';
import { giveUpTool } from '../../src/engines/native/give-up.ts';
import { Inbox } from '../../src/engines/native/inbox.ts';
import { builtinTools } from '../../src/tools/registry.ts';

test('docs/tools.md lists every tool, with the name, type and need of each parameter', () => {
  const page = readFileSync(new URL('../../docs/tools.md', import.meta.url), 'utf8');
  const sections = page.split(/^### /m).slice(1);
  const documented = sections.map((section) => [
    section.split('\n')[0],
    [...section.matchAll(/^\| `(\w+)` +\| (\w+) +\| (yes)?/gm)].map(([, name, type, yes]) => [name, type, !!yes]),
  ]);
  const actual = [...builtinTools, backgroundTool(new Inbox()), giveUpTool].map(({ name, parameters }) => [
    name,
    Object.entries<any>(parameters.properties!).map(([key, { type }]) => [
      key,
      type,
      parameters.required!.includes(key),
    ]),
  ]);
  expect(Object.fromEntries(documented)).toEqual(Object.fromEntries(actual));
});
