// The variables that a command in the sandbox gets.
import type { Policy } from '../../permissions/policy.ts';
import { judgeVariable } from '../../permissions/sandbox-access.ts';
import type { Env } from '../../util/env.ts';
import { findCredential } from '../credentials.ts';

/** Each names a file or a service through which a step changes the later steps of its CI job. */
const STEERS_CI = /^(GITHUB_(ENV|PATH|OUTPUT|STATE|STEP_SUMMARY)|ACTIONS_.*_(URL|TOKEN)|BASH_ENV|CI_JOB_JWT.*)$/;
/** Each leads to a socket or a folder of the host that the sandbox does not have. */
const LEADS_TO_HOST =
  /^(SSH_AUTH_SOCK|SSH_AGENT_PID|GPG_AGENT_INFO|DBUS_SESSION_BUS_ADDRESS|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY|XDG_RUNTIME_DIR|TMUX|TMPDIR|TMP|TEMP)$/;
/** These pass settings to git, such as a header with a token or a command with a password, under names that do not say so. */
const GIT_SETTINGS = /^GIT_(CONFIG_(COUNT|KEY_\d+|VALUE_\d+|PARAMETERS)|ASKPASS|SSH_COMMAND)$/;

/** `withoutKeys` is `all` less truerun's own keys. Only a rule with the exact name of one lets it in. */
export function filterVariables(all: Env, withoutKeys: Env, policy: Policy): Env {
  const isGiven = (name: string, value: string): boolean => {
    const ruling = judgeVariable(policy, name);
    if (ruling === 'named') return true;
    if (ruling === 'denied' || !(name in withoutKeys)) return false;
    if ([STEERS_CI, LEADS_TO_HOST, GIT_SETTINGS].some((names) => names.test(name))) return false;
    return ruling === 'matched' || !findCredential(name, value);
  };
  return Object.fromEntries(Object.entries(all).filter(([name, value]) => value !== undefined && isGiven(name, value)));
}
