// A small project with a planted bug, and scripted agents to work on it.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Script } from '../../src/model/providers/script/scenarios.ts';
import { sandbox } from '../support/sandbox.ts';
import { startRun } from '../support/truerun.ts';

export const BUGGY = {
  '.gitignore': 'node_modules/\n*.log\n',
  'package.json': JSON.stringify({ scripts: { test: 'sh run-tests.sh' } }),
  'run-tests.sh': 'PATH=node_modules/.bin:$PATH\nfor file in test/*.test.js; do node "$file" || exit 1; done\n',
  'add.js': 'module.exports = (a, b) => a - b;\n',
  'test/add.test.js': "require('node:assert').equal(require('../add.js')(2, 3), 5, 'two and three make five');\n",
};
export const CHECK = ['--check', 'sh run-tests.sh'];
export const FIX = "echo 'module.exports = (a, b) => a + b;' > add.js";
export const ANSWER = { text: 'Done.' };

/** A string is a turn that runs that command. */
export type Step = string | Script['turns'][number];
export type Project = ReturnType<typeof project>;

export function project(
  files: Record<string, string | Uint8Array> = BUGGY,
  { commit = true, isSandboxed = false } = {},
) {
  const box = sandbox(files);
  const tmp = join(box.root, 'tmp');
  mkdirSync(tmp);
  Object.assign(box.env, { TMPDIR: tmp, TRUERUN_SANDBOX: isSandboxed ? 'on' : 'off' });
  writeFileSync(
    join(box.home, '.gitconfig'),
    '[user]\nname = A\nemail = a@example.com\n[protocol "file"]\nallow = always\n',
  );
  const sh = (line: string, cwd = box.dir) =>
    execFileSync('bash', ['-ec', line], { cwd, env: box.env, encoding: 'utf8', stdio: 'pipe' });
  if (commit) sh('git init -q -b main; git add -A; git commit -qm start --allow-empty');
  const patch = join(box.root, 'out.patch');

  /** Runs an agent that takes these steps, and then keeps answering. */
  const start = (steps: Step[], flags: string[] = [], env = {}) => {
    const turns = steps.map((step) =>
      typeof step === 'string' ? { calls: [{ name: 'bash', input: { command: step } }] } : step,
    );
    const script = join(box.root, 'script.json');
    writeFileSync(script, JSON.stringify({ turns: [...turns, ANSWER] }));
    return startRun(['-m', `script/${script}`, '--allow', 'bash', '--patch', patch, ...flags, 'Fix it'], { box, env });
  };
  const run = async (...args: Parameters<typeof start>) => {
    const ran = await start(...args).ended();
    return {
      ...ran,
      reason: ran.result.terminalReason,
      error: ran.result.error?.message,
      changed: ran.result.changes?.map(({ status, path }) => `${status} ${path}`),
      checks: ran.all('check_complete'),
      /** What the model was told besides its task. */
      notes: readNotes(box.home, ran.result.sessionID),
    };
  };
  let clones = 0;
  /** Applies the patch to a clean clone, and gives the output of a command there. */
  const inPatchedClone = (line: string) => {
    const clone = join(box.root, `clone-${clones++}`);
    sh(`git clone -q --recurse-submodules . ${clone}`);
    return sh(`git apply ${patch}; ${line}`, clone);
  };
  return { ...box, tmp, sh, patch, start, run, inPatchedClone, readPatch: () => readFileSync(patch, 'latin1') };
}

function readNotes(home: string, sessionID: string | undefined): string[] {
  const file = join(home, `.local/share/truerun/sessions/${sessionID}.jsonl`);
  const lines = existsSync(file) ? readFileSync(file, 'utf8').trim().split('\n') : [];
  return lines
    .map((line) => JSON.parse(line))
    .flatMap(({ synthetic, message }) => (synthetic ? message.content[0].text : []));
}
