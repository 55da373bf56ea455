// The action's step that prepares a runner, against stand-ins for the programs that would change the machine.
import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync, symlinkSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';

const script = fileURLToPath(new URL('../../.ci/prepare-sandbox', import.meta.url));

/** Returns what it asked root to do. */
function prepare(programs: Record<string, string>) {
  const box = sandbox({ log: '' });
  const all = {
    uname: 'echo Linux',
    id: 'echo 1001',
    sysctl: 'echo 1',
    sudo: 'shift; echo "$1 $2" >> log; "$@"',
    'apt-get': '[ "$1" = update ] && : > updated || { [ -e updated ] && /bin/ln -s ../packaged bin/bwrap; }',
    apparmor_parser: '/bin/cat >> log',
    '../packaged': 'exit 1',
    ...programs,
  };
  for (const [name, line] of Object.entries(all)) {
    box.write(`bin/${name}`, `#!/bin/sh\n${line}\n`);
    chmodSync(join(box.dir, 'bin', name), 0o755);
  }
  symlinkSync(['/usr/bin/readlink', '/bin/readlink'].find(existsSync)!, join(box.dir, 'bin/readlink'));
  const { status } = spawnSync('/bin/bash', [script], { cwd: box.dir, env: { PATH: join(box.dir, 'bin') } });
  expect(status).toBe(0);
  return box.read('log').replaceAll(box.dir, '');
}

test('on a bare Ubuntu runner, bubblewrap is installed and given user namespaces', () => {
  expect(prepare({})).toMatch(
    /^apt-get install\napt-get update\napt-get install\napparmor_parser --replace\n.*profile bwrap "\/packaged".*userns,/s,
  );
});

test.each([
  ['bubblewrap works', { bwrap: 'exit 0' }],
  ['AppArmor is not the cause', { bwrap: 'exit 1', sysctl: 'exit 255' }],
  ['it is not Linux', { uname: 'echo Darwin' }],
  ['sudo is refused', { sudo: 'exit 1' }],
])('nothing is changed, and the job goes on, when %s', (_name, programs) => {
  expect(prepare(programs)).toBe('');
});
