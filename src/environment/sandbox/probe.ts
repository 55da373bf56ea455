// Finds bubblewrap, proves that it works, and explains why a machine cannot give a sandbox.
import { execFile, type ExecFileException } from 'node:child_process';
import { existsSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { Failure } from '../../protocol/failure.ts';
import type { Env } from '../../util/env.ts';
import { orUndefined } from '../../util/errors.ts';
import { findProgram } from '../programs.ts';
import { SYSTEM_PATHS } from './toolchains.ts';

/** The facts that tell the causes of a failed start apart. */
export interface Machine {
  platform: NodeJS.Platform;
  isContainer: boolean;
  /** The value of a kernel setting such as `user.max_user_namespaces`, if the kernel has it. */
  sysctl: (name: string) => string | undefined;
}

const INSTALL =
  'Install it with `apt-get install bubblewrap`, `dnf install bubblewrap` or `apk add bubblewrap`, as root.';
const CONTAINER_FIX =
  'Start the container with `--security-opt seccomp=unconfined --security-opt apparmor=unconfined --security-opt systempaths=unconfined`.';
/** bubblewrap's words for a namespace that the system refused, or gave with no rights in it. */
const NAMESPACE_REFUSED = /namespace|[ug]id map|setgroups|RTM_NEW|Failed to make \/ slave|pivot_root/i;
const PROC_REFUSED = /mount proc/i;

const PROBE_TIMEOUT_MS = 30_000;

const ISOLATION = [
  '--unshare-pid',
  '--unshare-net',
  '--unshare-ipc',
  '--unshare-uts',
  '--unshare-cgroup-try',
  '--die-with-parent',
  '--new-session',
  '--cap-drop',
  'ALL',
  '--chdir',
  '/',
];

/** The programs that have given a sandbox, so that a service tries each only once. */
const proven = new Set<string>();

/** The arguments that cut a sandbox off from the host, other than its mounts. */
export function listIsolationArguments(workspace: string): string[] {
  // A user namespace makes root an ordinary user. In another user's checkout, as in a container, it must still write.
  const isForeign = process.getuid?.() === 0 && statSync(workspace).uid !== 0;
  const identity = isForeign ? ['--cap-add', 'CAP_DAC_OVERRIDE', '--cap-add', 'CAP_FOWNER'] : ['--unshare-user-try'];
  return [...ISOLATION, ...identity];
}

/** Starts an empty sandbox with the namespaces of a real one. Throws `setup_failed` if this machine cannot. */
export async function probeMachine(env: Env, workspace: string): Promise<void> {
  const program = findBubblewrap(env, workspace);
  if (proven.has(program)) return;
  const mounts = [...SYSTEM_PATHS.flatMap((path) => ['--ro-bind-try', path, path]), '--dev', '/dev', '--proc', '/proc'];
  const args = [...listIsolationArguments(workspace), ...mounts, '/bin/sh', '-c', ':'];
  try {
    await promisify(execFile)(program, args, { cwd: '/', env: {}, timeout: PROBE_TIMEOUT_MS });
  } catch (error) {
    throw explainStartFailure((error as ExecFileException).stderr ?? '');
  }
  proven.add(program);
}

/** The real path of the first `bwrap` on PATH that the workspace could not have planted. */
export function findBubblewrap(env: Env, workspace: string, platform: NodeJS.Platform = process.platform): string {
  if (platform !== 'linux') throw notLinux();
  const found = findProgram('bwrap', env, workspace);
  if (found) return found;
  throw noSandbox('not_installed', 'bubblewrap (bwrap) is not installed, or is not on PATH.', INSTALL);
}

/** Turns what bubblewrap printed when it could not start into the cause and both fixes. The code names the cause. */
export function explainStartFailure(stderr: string, machine: Machine = describeMachine()): Failure {
  if (machine.platform !== 'linux') return notLinux();
  const said = stderr.trim() ? ` (${stderr.trim().split('\n').at(-1)})` : '';
  if (/spawn .*ENOENT/.test(stderr)) return noSandbox('not_installed', `bubblewrap is not installed${said}.`, INSTALL);
  if (PROC_REFUSED.test(stderr)) {
    return noSandbox('container_proc', `this container does not let it mount /proc${said}.`, CONTAINER_FIX);
  }
  if (NAMESPACE_REFUSED.test(stderr)) return explainRefusedNamespace(said, machine);
  return noSandbox('unknown', `bubblewrap did not start${said}.`, 'Check this machine with `truerun doctor`.');
}

function explainRefusedNamespace(said: string, { isContainer, sysctl }: Machine): Failure {
  const where = isContainer ? " on the container's host" : '';
  const inContainer = isContainer ? ` ${CONTAINER_FIX}` : '';
  for (const [name, value] of [
    ['user.max_user_namespaces', 15000],
    ['kernel.unprivileged_userns_clone', 1],
  ] as const) {
    if (sysctl(name) !== '0') continue;
    const fix = `Run \`sudo sysctl -w ${name}=${value}\`${where}.${inContainer}`;
    return noSandbox('sysctl', `the kernel has user namespaces turned off${said}.`, fix);
  }
  const isRestricted = sysctl('kernel.apparmor_restrict_unprivileged_userns') === '1';
  const lift = `\`sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0\`${where}`;
  if (isContainer) {
    const fix = isRestricted ? `${CONTAINER_FIX} Also run ${lift}.` : CONTAINER_FIX;
    return noSandbox('container', `this container refuses user namespaces${said}.`, fix);
  }
  if (isRestricted) {
    const fix = `Give bwrap an AppArmor profile that allows \`userns\`, as docs/sandbox-setup.md shows, or run ${lift}.`;
    return noSandbox('apparmor', `AppArmor refuses user namespaces, as Ubuntu's does by default${said}.`, fix);
  }
  const fix = 'Let this user create them. A chroot, a seccomp filter or another sandbox around truerun may forbid it.';
  return noSandbox('namespaces', `this machine refuses user namespaces${said}.`, fix);
}

function describeMachine(): Machine {
  const { container, KUBERNETES_SERVICE_HOST } = process.env;
  return {
    platform: process.platform,
    isContainer: !!(container || KUBERNETES_SERVICE_HOST) || ['/.dockerenv', '/run/.containerenv'].some(existsSync),
    sysctl: (name) => orUndefined(() => readFileSync(join('/proc/sys', ...name.split('.')), 'utf8').trim()),
  };
}

function notLinux(): Failure {
  return noSandbox('not_linux', 'it needs Linux.', 'Run truerun in a Linux container or virtual machine.');
}

function noSandbox(code: string, cause: string, fix: string): Failure {
  const otherFix = 'Or pass --sandbox off, which lets commands do all that you can.';
  return new Failure('setup_failed', `The sandbox cannot start: ${cause} ${fix} ${otherFix}`, `sandbox_${code}`);
}
