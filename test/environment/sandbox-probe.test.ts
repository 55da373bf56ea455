import { mkdirSync, mkdtempSync, realpathSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { explainStartFailure, findBubblewrap } from '../../src/environment/sandbox/probe.ts';

test('the first bwrap on PATH that the workspace cannot have planted is used', () => {
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'probe-')));
  onTestFinished(() => rmSync(root, { recursive: true }));
  const at = (path: string) => join(root, path);
  for (const folder of ['work/bin', 'work/links', 'into', 'plain', 'folder/bwrap', 'other', 'first', 'second']) {
    mkdirSync(at(folder), { recursive: true });
  }
  for (const folder of ['work/bin', 'other', 'first', 'second'])
    writeFileSync(at(`${folder}/bwrap`), '', { mode: 0o755 });
  writeFileSync(at('plain/bwrap'), '');
  symlinkSync(at('work/bin/bwrap'), at('into/bwrap'));
  symlinkSync(at('other/bwrap'), at('work/links/bwrap'));
  const unusable = ['', '.', 'bin', ...['work/bin', 'work/links', 'into', 'plain', 'folder', 'missing'].map(at)];
  const find = (folders: string[]) => findBubblewrap({ PATH: folders.join(':') }, at('work'), 'linux');

  expect(find([...unusable, at('first'), at('second')])).toBe(at('first/bwrap'));
  expect(() => find(unusable)).toThrow(/apt-get install bubblewrap.*--sandbox off/);
  expect(() => findBubblewrap({ PATH: at('first') }, at('work'), 'darwin')).toThrow(/needs Linux.*--sandbox off/);
});

const NO_PERMISSION =
  'bwrap: No permissions to create new namespace, likely because the kernel does not allow non-privileged user namespaces.';
const APPARMOR = { 'kernel.apparmor_restrict_unprivileged_userns': '1' };

test.each([
  ['apparmor', 'bwrap: setting up uid map: Permission denied', false, APPARMOR, 'AppArmor profile'],
  ['apparmor', 'bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted', false, APPARMOR, 'AppArmor profile'],
  ['container', NO_PERMISSION, true, {}, 'seccomp=unconfined'],
  ['container', 'bwrap: Failed to make / slave: Permission denied', true, APPARMOR, "on the container's host"],
  ['container_proc', "bwrap: Can't mount proc on /newroot/proc: Operation not permitted", true, {}, 'systempaths'],
  ['sysctl', NO_PERMISSION, false, { 'kernel.unprivileged_userns_clone': '0' }, 'unprivileged_userns_clone=1'],
  ['sysctl', 'bwrap: Creating new namespace failed', false, { 'user.max_user_namespaces': '0' }, 'namespaces=15000'],
  ['namespaces', NO_PERMISSION, false, {}, 'seccomp filter'],
  ['not_installed', 'spawn /usr/bin/bwrap ENOENT', false, {}, 'apt-get install'],
  ['unknown', 'bwrap: Unknown option --frob', true, APPARMOR, 'truerun doctor'],
])('a failed start names its cause and both fixes: %s, %s', (code, stderr, isContainer, settings, fix) => {
  const sysctl = (name: string) => (settings as Record<string, string>)[name];
  const failure = explainStartFailure(`${stderr}\n`, { platform: 'linux', isContainer, sysctl });
  expect(failure).toMatchObject({ reason: 'setup_failed', code: `sandbox_${code}` });
  for (const part of [stderr, fix, '--sandbox off']) expect(failure.message).toContain(part);
});
