// One run against a model server, in this process or as the built command. A trial cleans up after itself, so many
// can go on at once.
import { execFile } from 'node:child_process';
import { readdirSync } from 'node:fs';
import { run, type RunEvent, type RunOptions } from '../../src/index.ts';
import { modelServer, type Turns, type Wire } from './model-server.ts';
import { sandbox } from './sandbox.ts';
import { checked, parseEvents, program } from './truerun.ts';

export type Trial = Awaited<ReturnType<typeof trial>>;

export interface Setting extends RunOptions {
  /** Runs the built command, with the options as flags. An abort of `signal` is then SIGINT. */
  subprocess?: boolean;
  /** The config of the wire's provider. */
  provider?: object;
}

export async function inProcess(options: RunOptions, onEvent?: (event: RunEvent) => void) {
  const events: RunEvent[] = [];
  for await (const event of run({ message: 'Do the task', ...options })) {
    events.push(event);
    onEvent?.(event);
  }
  return checked(events);
}

function asCommand({ env, signal, message = 'Do the task', ...options }: RunOptions) {
  const flags = Object.entries(options).flatMap(([name, value]) => {
    const flag = `--${name.replace(/[A-Z]/g, (letter) => `-${letter.toLowerCase()}`)}`;
    return value === true ? flag : [value].flat().flatMap((item) => [flag, `${item as string}`]);
  });
  const args = [program, 'run', '--format', 'json', '--no-stdin', ...flags, message];
  return new Promise<[string, number | null]>((resolve) => {
    const child = execFile(process.execPath, args, { env, timeout: 50_000 }, (_error, stdout) =>
      resolve([stdout, child.exitCode]),
    );
    signal?.addEventListener('abort', () => child.kill('SIGINT'));
  }).then(([stdout, code]) => checked(parseEvents(stdout), code));
}

/** The workspace holds `a.txt`, `b.txt` and `schema.json`, and `created` lists what the run added. */
export async function trial(wire: Wire, turns: Turns, { subprocess, provider, ...setting }: Setting = {}) {
  let remove!: () => void;
  const files = { 'a.txt': 'alpha', 'b.txt': 'beta', 'schema.json': '{"type":"object"}' };
  const box = sandbox(files, (cleanUp) => (remove = cleanUp as () => void));
  const server = await modelServer(wire, turns);
  try {
    const config = provider && { TRUERUN_CONFIG_CONTENT: JSON.stringify({ provider: { [wire]: provider } }) };
    const env = { ...box.env, ...server.env, ...config, ...setting.env };
    const ran = await (subprocess ? asCommand : inProcess)({ model: server.model, dir: box.dir, ...setting, env });
    const created = readdirSync(box.dir).filter((name) => !(name in files));
    return { ...ran, server, requests: server.requests, created };
  } finally {
    await server.close();
    remove();
  }
}

export const read = (filePath = 'a.txt') => ({ name: 'read', input: { filePath } });
export const write = { name: 'write', input: { filePath: 'new.txt', content: 'new' } };
export const task = (prompt: string) => ({
  name: 'task',
  input: { description: 'Help', prompt, subagent_type: 'general' },
});
