// Runs the built `truerun wrap` around a small scripted program.
import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { Turns, Wire } from './model-server.ts';
import { sandbox } from './sandbox.ts';
import { checked, type Launch, parseEvents, serveModel, start } from './truerun.ts';

const script = fileURLToPath(new URL('wrapped-program.mjs', import.meta.url));

/** The command that takes these steps. wrapped-program.mjs describes them. */
export const scripted = (steps: object[]) => [process.execPath, script, JSON.stringify(steps)];

/** The same program under the name of a known agent. It ignores its arguments. */
export function fakeAgent(name: string, steps: object[]) {
  const { dir, write } = sandbox();
  write(
    name,
    `#!/bin/sh\nexec ${scripted(steps)
      .map((word) => `'${word}'`)
      .join(' ')}\n`,
  );
  chmodSync(join(dir, name), 0o755);
  return [join(dir, name), '-p', 'Do the task'];
}

/** What the program saw of each reply. */
const repliesIn = (output: string): { status: number; text: string; complete: boolean; headers: any }[] =>
  output.split('\n').flatMap((line) => (line.startsWith('{"status"') ? JSON.parse(line) : []));

/** Starts `truerun wrap --format json`, with the sandbox off unless `env` turns it on. */
export function startWrap(flags: string[], command: string[], launch: Launch = {}) {
  const env = { TRUERUN_SANDBOX: 'off', ...launch.env };
  const started = start(['wrap', '--format', 'json', ...flags, '--', ...command], { ...launch, env });
  const ended = async () => {
    const output = await started.done;
    const stream = checked(parseEvents(output.stdout), output.code);
    return { ...output, ...stream, box: started.box, replies: repliesIn(output.stderr) };
  };
  return { ...started, ended };
}

/** One run of the scripted program against a model server. A step that is `{}` is one plain call. */
export async function playWrapped(
  wire: Wire,
  turns: Turns,
  steps: object[],
  flags: string[] = [],
  launch: Launch = {},
) {
  const server = await serveModel(wire, turns, { checkHistory: false });
  const calls = steps.map((step) =>
    ['exit', 'sleep', 'shell'].some((name) => name in step) ? step : { wire, ...step },
  );
  const ran = await startWrap(flags, scripted(calls), { ...launch, env: { ...server.env, ...launch.env } }).ended();
  return { ...ran, server, requests: server.requests };
}
