import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { z } from 'zod';
import { Secrets } from '../../src/core/secrets.ts';
import { loadConfig } from '../../src/options/config/load.ts';
import { configSchema } from '../../src/options/config/schema.ts';
import { scratch } from '../project/folder.ts';

test('the published schema is the one that checks config', async () => {
  const schema = { ...z.toJSONSchema(configSchema, { io: 'input' }), allowComments: true, allowTrailingCommas: true };
  await expect(`${JSON.stringify(schema, null, 2)}\n`).toMatchFileSnapshot('../../docs/config.schema.json');
});

test("the manual's examples load", async () => {
  const manual = readFileSync(new URL('../../docs/configuration.md', import.meta.url), 'utf8');
  const examples = [...manual.matchAll(/```jsonc\n(.*?)```/gs)];
  expect(examples).not.toEqual([]);
  const { dir, env } = scratch();
  for (const [, example] of examples) {
    const variables = { ...env, GATEWAY_KEY: 'k', TRACKER_TOKEN: 't', TRUERUN_CONFIG_CONTENT: example };
    expect(await loadConfig({ dir, env: variables, secrets: new Secrets() })).not.toEqual({});
  }
});
