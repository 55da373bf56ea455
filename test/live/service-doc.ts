// Runs the examples of docs/service.md, as they are written but for the ports.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { program } from '../support/truerun.ts';

const doc = readFileSync(new URL('../../docs/service.md', import.meta.url), 'utf8');
const blocksAfter = (heading: string) =>
  [...doc.slice(doc.indexOf(heading)).matchAll(/^```\w+\n(.*?)^```/gms)].map(([, code]) => code);
export const [opening] = blocksAfter('# The HTTP service');
const [alone, session, output] = blocksAfter('## Try it');
const [scaled] = blocksAfter('## Scaling out');

/** With a queue's URL, it is the example that scales out which starts the service. */
export async function checkExamples(queue?: string) {
  const box = sandbox();
  writeFileSync(join(box.home, 'truerun'), `#!/bin/sh\nexec '${process.execPath}' '${program}' "$@"`, { mode: 0o755 });
  const env = { ...box.env, PATH: `${box.home}:${box.env.PATH}`, TRUERUN_TOKEN: /TOKEN=(\S+)/.exec(alone)![1] };
  const startup = queue ? scaled.replaceAll('redis://127.0.0.1:6379', queue) : alone;
  const shell = spawn('bash', ['-c', startup.replace('4747', '0')], { cwd: box.dir, env, detached: true });
  const closed = once(shell, 'close');
  onTestFinished(async () => {
    process.kill(-shell.pid!, 'SIGKILL');
    await closed;
  });
  let stderr = '';
  shell.stderr.on('data', (text) => (stderr += text));
  await expect.poll(() => stderr).toContain('Listening');
  const port = /:(\d+) for runs/.exec(stderr)![1];
  const { stdout } = await promisify(execFile)('bash', ['-ec', session.replace('4747', port)], { cwd: box.dir, env });
  expect(stdout).toBe(output);
}
