// Runs shell lines through the built program with the sandbox on, as each kind of user and on each kind of bubblewrap.
import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { findBubblewrap } from '../../src/environment/sandbox/probe.ts';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { play } from '../support/truerun.ts';
import { bash, done } from '../support/turns.ts';

const NOBODY = 65534;
const isRoot = process.getuid?.() === 0;

export interface Machine {
  name: string;
  uid?: number;
  withoutOverlays?: boolean;
}

export const MACHINES: Machine[] = [
  { name: isRoot ? 'as root' : 'as this user' },
  { name: 'without overlays', withoutOverlays: true },
  ...(isRoot
    ? [
        { name: 'as an ordinary user', uid: NOBODY },
        { name: 'as an ordinary user without overlays', uid: NOBODY, withoutOverlays: true },
      ]
    : []),
];

/** Answers as bubblewrap 0.9 does when it is asked for an overlay, and otherwise runs the real one. */
const oldBubblewrap = (real: string) => `#!/bin/sh
file=$(mktemp); cat <&4 >"$file"; exec 4<"$file"
grep -q -e --overlay-src "$file"; found=$?; rm "$file"
[ $found = 0 ] && { echo 'bwrap: Unknown option --overlay-src' >&2; exit 1; }
exec ${real} "$@"`;

export function workspace(files: Record<string, string> = {}, { uid, withoutOverlays }: Partial<Machine> = {}) {
  const box = sandbox(files);
  delete box.env.TRUERUN_SANDBOX;
  box.env.TMPDIR = join(box.root, 'tmp');
  mkdirSync(box.env.TMPDIR);
  /** Writes a file outside the workspace, by its path from the test's root folder. */
  const plant = (name: string, text: string, mode = 0o644) => {
    mkdirSync(dirname(join(box.root, name)), { recursive: true });
    writeFileSync(join(box.root, name), text, { mode });
  };
  if (withoutOverlays) {
    plant('old/bwrap', oldBubblewrap(findBubblewrap(process.env, box.dir)), 0o755);
    box.env.PATH = `${box.root}/old:${box.env.PATH}`;
  }
  plant('home/.gitconfig', '[user]\nname = Test\nemail = test@example.com\n[safe]\ndirectory = *\n');
  /** Runs a line on the host, in the workspace. */
  const host = (line: string) =>
    execFileSync('sh', ['-ec', line], { cwd: box.dir, env: box.env, encoding: 'utf8', stdio: 'pipe' });
  const launch = (env = {}) => {
    if (uid) host(`chown -hR ${uid}:${uid} ${box.root}`);
    return { box, env, uid };
  };
  /** Plays the turns, where a text is a shell line, and gives the result of each call as `outputs`. */
  const run = async (turns: (string | Turn)[], flags: string[] = [], env = {}) => {
    const played = [...turns.map((turn) => (typeof turn === 'string' ? bash(turn) : turn)), done];
    const ran = await play('anthropic', played, ['--allow', 'bash', ...flags], launch(env));
    const outputs = ran
      .all('tool_use')
      .map(({ part: { state } }) => String(state.status === 'error' ? state.error : state.output));
    return { ...ran, outputs };
  };
  return { ...box, plant, host, launch, run };
}
