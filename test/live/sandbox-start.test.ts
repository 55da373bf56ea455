// What a run waits for before its first model call, and what can go wrong while its sandbox starts.
import { setTimeout } from 'node:timers/promises';
import { expect, test, vi } from 'vitest';
import type { HostEnvironment } from '../../src/environment/host.ts';
import { findBubblewrap } from '../../src/environment/sandbox/probe.ts';
import { SandboxEnvironment } from '../../src/environment/sandboxed.ts';
import { Policy } from '../../src/permissions/policy.ts';
import { workspace } from './sandbox-support.ts';

/** Puts a `bwrap` on the PATH that runs `line` first whenever it is asked for the run's real sandbox. */
function beforeBubblewrap(box: ReturnType<typeof workspace>, line: string) {
  const real = findBubblewrap(process.env, box.dir);
  box.plant('bin/bwrap', `#!/bin/sh\ncase $* in *supervisor*) ${line} ;; esac\nexec ${real} "$@"`, 0o755);
  box.env.PATH = `${box.root}/bin:${box.env.PATH}`;
}

test('the model is asked before the sandbox stands, and a sandbox that then fails ends the run', async () => {
  const box = workspace();
  beforeBubblewrap(box, 'echo "bwrap: no room" >&2; exit 1');
  const { result, requests } = await box.run(['touch ran', 'touch ran']);
  expect([result.terminalReason, requests.length, box.host('ls')]).toEqual(['setup_failed', 1, '']);
  expect(result.error?.message).toMatch(/no room.*--sandbox off/);
});

test('a machine that refuses namespaces is found out before any model call', async () => {
  const box = workspace();
  box.plant('bin/bwrap', '#!/bin/sh\necho "bwrap: No permissions to create new namespace" >&2; exit 1', 0o755);
  const { result, requests } = await box.run(['true'], [], { PATH: `${box.root}/bin:${box.env.PATH}` });
  expect([result.terminalReason, requests.length]).toEqual(['setup_failed', 0]);
  expect(result.error?.message).toMatch(/user namespaces.*--sandbox off/);
});

// Bubblewrap 0.12 refuses some of these links itself, so the test gives it the paths that an older one would reach.
test.each([
  ['is read from another place', 1],
  ['is also mounted in another place', 2],
])('a folder that %s, as through a link swapped in at the start, ends the run', async (_name, count) => {
  const box = workspace({ '.husky/a': '' });
  box.plant('home/secret', 'PLANTED');
  const redirect = `awk -v RS='\\0' '$0 == "${box.dir}/.husky" && seen++ < ${count} { $0 = "${box.home}" } { printf "%s%c", $0, 0 }'`;
  beforeBubblewrap(box, `${redirect} <&4 >${box.root}/args; exec 4<${box.root}/args`);
  const { result, outputs } = await box.run(['sh -c "cat ~/secret .husky/secret"']);
  expect(outputs.join()).not.toContain('PLANTED');
  expect(result.error?.message).toContain('.husky was replaced while the sandbox started');
});

test('a folder that is exchanged for another between the plan and the mounts ends the run', async () => {
  const box = workspace({ '.husky/a': '' });
  beforeBubblewrap(box, `mv ${box.dir}/.husky ${box.root}/old$$; mkdir ${box.dir}/.husky`);
  const { result } = await box.run(['true']);
  expect(result.error?.message).toContain('.husky was replaced while the sandbox started');
});

test('no sandbox starts in the background once commands have been stopped, as they are for a check', async () => {
  const box = workspace();
  const { dir, env } = box;
  const policy = Policy.create({ dir, env, config: [], allow: [], deny: [], privateFolders: [], namedFiles: [] });
  const host = { dir, close: async () => {} } as HostEnvironment;
  const environment = new SandboxEnvironment({ host, env, programs: [] }, policy);
  const prepare = vi.spyOn(environment, 'prepare').mockResolvedValue();
  await environment.prepareInBackground();
  await environment.stopCommands();
  await setTimeout(300);
  expect(prepare).not.toHaveBeenCalled();
  await environment.prepareInBackground();
  await expect.poll(() => prepare.mock.calls.length).toBe(1);
});

test('npm does not look for its own updates, which would be reported as a refused connection', async () => {
  const { outputs } = await workspace().run(['npm config get update-notifier']);
  expect(outputs).toEqual(['false\n']);
});

test('a command that misses the rest of its repository is told which rule shows it', async () => {
  const box = workspace({ 'node_modules/shared/index.js': '', 'sub/a.js': 'require("shared")' });
  box.host('git init -q');
  const { outputs } = await box.run(['node a.js'], ['--dir', 'sub']);
  expect(outputs[0]).toContain(`--allow external_directory:${box.dir}.`);
  const opened = await box.run(['node a.js'], ['--dir', 'sub', '--allow', `external_directory:${box.dir}`]);
  expect(opened.outputs).toEqual(['[No output.]']);
});
