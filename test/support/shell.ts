// For what only a shell can set up: pipes, redirections, closed descriptors and limits.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdirSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { orUndefined } from '../../src/util/errors.ts';
import { sandbox } from './sandbox.ts';
import { checked, type Launch, parseEvents, program } from './truerun.ts';

/** Runs a bash script with `truerun` on its PATH. A pipeline fails if any part of it does. */
export async function shell(script: string, { box = sandbox(), env }: Launch = {}) {
  const bin = join(box.root, 'bin');
  if (!existsSync(bin)) {
    mkdirSync(bin);
    symlinkSync(process.execPath, join(bin, 'node'));
    writeFileSync(join(bin, 'truerun'), `#!/bin/sh\nexec node '${program}' "$@"\n`, { mode: 0o755 });
  }
  const child = spawn('bash', ['-o', 'pipefail', '-c', script], {
    cwd: box.dir,
    env: { ...box.env, PATH: `${bin}:${box.env.PATH}`, ...env },
    stdio: ['ignore', 'pipe', 'pipe'],
    detached: true,
  });
  onTestFinished(() => void orUndefined(() => process.kill(-child.pid!, 'SIGKILL')));
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, 'close')]);
  /** The checked events in this file, or else on stdout. */
  const stream = (file?: string) => checked(parseEvents(file ? box.read(file) : stdout), code);
  return { stdout, stderr, code: code as number | null, box, stream };
}
