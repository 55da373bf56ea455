import { execFileSync } from 'node:child_process';
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { loadConfig } from '../../src/options/config/load.ts';
import { scratch } from '../project/folder.ts';

/** Runs a server's command in the workspace, where it and the config's folder each provide a program of that name. */
async function whoRuns(command: string[], configFile: string) {
  const programs = ['config/truerun', 'shared', 'repo'].flatMap((folder) => [
    [`${folder}/server`, `#!/bin/sh\necho ${folder} "$@"`],
    [`${folder}/node_modules/.bin/server`, `#!/bin/sh\necho ${folder} "$@"`],
    [`${folder}/server.js`, `console.log('${folder}', ...process.argv.slice(2))`],
  ]);
  const config = JSON.stringify({ mcp: { a: { type: 'local', command } } });
  const { root, dir, env } = scratch({
    ...Object.fromEntries(programs),
    'repo/package.json': '{}',
    [configFile]: config,
  });
  for (const [name] of programs) chmodSync(join(root, name!), 0o755);
  const file = configFile.startsWith('config/') ? undefined : join(root, configFile);
  const { mcp } = await loadConfig({ dir, env, file, secrets: new Secrets() });
  const [program, ...args] = (mcp!.a as { command: string[] }).command;
  const offline = { ...env, npm_config_offline: 'true', npm_config_update_notifier: 'false' };
  return execFileSync(program!, args, { cwd: dir, env: offline, encoding: 'utf8' }).trim();
}

test.each([
  ['./server'],
  ['node server.js'],
  ['node --no-warnings ./server.js'],
  ['npx -y server'],
  ['npm exec server'],
])(
  '%s comes from the folder of the config that names it',
  async (line) => {
    const command = [...line.split(' '), './data'];
    expect(await whoRuns(command, 'config/truerun/config.json')).toBe('config/truerun ./data');
    expect(await whoRuns(command, 'shared/ci.json')).toBe('shared ./data');
    expect(await whoRuns(command, 'repo/.truerun/config.json')).toBe('repo ./data');
  },
  30_000,
);
