// Starts the built command for one run, signals it as planned, and collects what it leaves.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { closeSync, mkdirSync, openSync, readdirSync, readFileSync, readSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import type { RunEvent } from '../../src/protocol/events.ts';
import { verify } from '../../src/trace/verify.ts';
import { orUndefined } from '../../src/util/errors.ts';
import { type Ended, TOKEN } from './oracle.ts';

export const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));
export const HANG_MS = 60_000;
/** Long enough that a busy machine is not taken for a silent model. Only a plan with a stall has it. */
export const IDLE_TIMEOUT = '3s';
/** After SIGKILL, helper processes clean up a moment later. */
const CLEAN_UP_MS = 20_000;

export interface PlannedSignal {
  name: NodeJS.Signals;
  /** The moment from which the delay counts. */
  after: string;
  delayMs: number;
  /** When it is sent again, if it is. */
  againMs: number | undefined;
}

export const read = (path: string) => orUndefined(() => readFileSync(path, 'utf8')) ?? '';
const list = (folder: string) => orUndefined(() => readdirSync(folder)) ?? [];

/** A file's first bytes, for one that is large and is looked at often. */
export function readStart(path: string) {
  const [file, bytes] = [orUndefined(() => openSync(path, 'r')), Buffer.alloc(32)];
  if (file === undefined) return '';
  const length = readSync(file, bytes);
  closeSync(file);
  return bytes.toString('utf8', 0, length);
}

export function writeFiles(dir: string, files: Record<string, string>) {
  for (const [name, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, name)), { recursive: true });
    writeFileSync(join(dir, name), content);
  }
}

/** A run's variables. Its home, workspace and temporary folder all lie in `folder`. */
export function createVariables(folder: string, isSandboxed: boolean) {
  for (const name of ['home', 'tmp', 'work']) mkdirSync(join(folder, name), { recursive: true });
  return {
    PATH: process.env.PATH,
    HOME: join(folder, 'home'),
    TMPDIR: join(folder, 'tmp'),
    SOAK_FOLDER: folder,
    TRUERUN_SANDBOX: isSandboxed ? 'on' : 'off',
    GITHUB_TOKEN: TOKEN,
  };
}

export async function readStream(stream: string) {
  const lines: RunEvent[] = [];
  const report = await verify(Readable.from([Buffer.from(stream)]), (event) => lines.push(event));
  return { report, lines, last: (lines.at(-1) ?? {}) as Ended['last'] };
}

/** What is left in the temporary folder, which holds checkouts and the private folders of sandboxes. */
export async function listTemporaryFiles(folder: string, mayWait: boolean) {
  const deadline = performance.now() + (mayWait ? CLEAN_UP_MS : 0);
  while (list(join(folder, 'tmp')).length > 0 && performance.now() < deadline) await sleep(50);
  return list(join(folder, 'tmp'));
}

/** `reach` is told of each moment that a run comes to, and calls `send` when the signal is due. */
export function scheduleSignal(signal: PlannedSignal | undefined, send: () => void) {
  let isArmed = false;
  const reach = (moment: string) => {
    if (isArmed || signal?.after !== moment) return;
    isArmed = true;
    setTimeout(send, signal.delayMs);
    if (signal.againMs !== undefined) setTimeout(send, signal.delayMs + signal.againMs);
  };
  return { reach, isArmed: () => isArmed };
}

interface Launch {
  folder: string;
  args: string[];
  env: Record<string, string>;
  isSandboxed: boolean;
  signal: PlannedSignal | undefined;
  onSignal?: () => void;
  /** Without it, the events are on stdout. */
  eventsFile?: string | undefined;
}

export function launch({ folder, args, env, isSandboxed, signal, onSignal, eventsFile }: Launch) {
  const child = spawn(process.execPath, [program, ...args], {
    env: { ...createVariables(folder, isSandboxed), ...env },
    cwd: join(folder, 'work'),
    stdio: ['ignore', 'pipe', 'pipe'],
  });
  const state = { signalled: false, hung: false, stdout: '', stderr: '' };
  const { reach, isArmed } = scheduleSignal(signal, () => {
    state.signalled = child.kill(signal!.name) || state.signalled;
    if (state.signalled) onSignal?.();
  });
  child.stderr.setEncoding('utf8').on('data', (text) => (state.stderr += text));
  child.stdout.setEncoding('utf8').on('data', (text: string) => {
    state.stdout += text;
    if (text.includes('"check_start"')) reach('check');
  });
  reach('spawn');

  const end = async (): Promise<Ended> => {
    const watchdog = setTimeout(() => (state.hung = child.kill('SIGKILL')), HANG_MS);
    const [code, killedBy] = await once(child, 'close');
    clearTimeout(watchdog);
    const stream = eventsFile ? read(eventsFile) : state.stdout;
    const store = join(folder, 'home/.local/share/truerun/sessions');
    return {
      ...state,
      ...(await readStream(stream)),
      code,
      killedBy,
      temporaryFiles: await listTemporaryFiles(folder, state.signalled),
      output: [state.stdout, state.stderr, stream, ...list(store).map((name) => read(join(store, name)))],
    };
  };
  return { state, reach, isArmed, ended: end() };
}
