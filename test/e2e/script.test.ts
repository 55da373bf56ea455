import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { providers } from '../../src/model/providers/index.ts';
import { scenarios } from '../../src/model/providers/script/scenarios.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess } from '../support/trial.ts';
import { run } from '../support/truerun.ts';

const page = readFileSync(new URL('../../docs/providers.md', import.meta.url), 'utf8');

test.for(Object.keys(scenarios))('script/%s ends as the docs say', async (name) => {
  const { dir, env } = sandbox();
  const { result } = await inProcess({
    model: `script/${name}`,
    dir,
    env,
    maxRetries: 1,
    ...(name === 'hang' && { idleTimeout: 50 }),
  });
  expect(page).toMatch(new RegExp(`^\\| \`${name}\` .*\\| \`${result.terminalReason}\` +\\|$`, 'm'));
});

test("the docs' own script runs", async () => {
  const [, script] = /### Script files.*?```json\n(.*?)```/s.exec(page)!;
  const box = sandbox({ 'review.json': script!, 'notes.txt': 'alpha' });
  const { result } = await run(['-m', 'script/review.json', 'Go'], { box });
  expect(result).toMatchObject({ text: 'The file says: 1\talpha', usage: { calls: 3 } });
});

test("the docs name every provider's variables", () => {
  const variables = Object.values(providers).flatMap((provider) => Object.values(provider.variables).flat());
  expect(variables.filter((name) => !page.includes(`\`${name}\``))).toEqual([]);
});
