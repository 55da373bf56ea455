import { isUtf8 } from 'node:buffer';
import type { ChildProcess } from 'node:child_process';
import { isAbsolute } from 'node:path';
import { z } from 'zod';
import type { Env } from '../util/env.ts';
import { Failure } from '../protocol/failure.ts';
import type { Secrets } from '../core/secrets.ts';
import { accessTo } from '../permissions/access.ts';
import { createQueue } from '../util/concurrency.ts';
import { statOf } from './files.ts';
import { isInside, realPath } from '../util/paths.ts';
import { maskTail, NOT_UTF8_NOTE } from './output.ts';
import { defineTool, type Tool, type ToolContext, type ToolResult } from './tool.ts';
import { fromWholeCharacter, MAX_BYTES, tail, withNote } from './truncate.ts';

const DEFAULT_TIMEOUT_MS = 120_000;
/** A longer timer would fire at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** Linux takes no longer argument. */
const MAX_COMMAND_BYTES = 128 * 1024 - 1;
/** How long output may follow the shell's exit, when a background process holds the pipe open. */
const DRAIN_MS = 100;

// A command has two pipes. Servers in the background never end, so other commands must not wait behind them.
const foregroundQueue = createQueue(2);
const backgroundQueue = createQueue(2);

/**
 * Node's pipes are sockets, on which `> /dev/stderr` fails. So both streams go, in order, through one real pipe. Its
 * reader may outlive the command, whose exit code therefore comes on descriptor 3.
 */
const launcher = (prefix: string): string => `shell=bash; command -v bash >/dev/null || shell=sh
{ (${prefix} $shell -c -- "$0" 2>&1 3>&-); echo $? >&3; } | { trap '' TERM; command -p cat 3>&-; }`;

export const bash: Tool = defineTool({
  name: 'bash',
  description:
    'Run a command in a new bash shell with no stdin. Gives the last 2000 lines or 50 KB of output. For files, prefer the other tools.',
  input: z.object({
    command: z
      .string()
      .refine((line) => line.trim() !== '' && !line.includes('\0'), 'It is empty, or holds a NUL character.')
      .refine(
        (line) => Buffer.byteLength(line) <= MAX_COMMAND_BYTES,
        'It is over 128 KiB. Write a script and run that.',
      ),
    description: z.string().optional().describe('Its purpose, in a few words'),
    timeout: z.number().optional().describe('In ms; default 120000'),
    workdir: z.string().optional().describe('Use this instead of cd'),
    background: z.boolean().optional().describe('Go on working; the result comes when it ends'),
  }),
  permission: 'bash',
  sideEffects: true,
  parallel: false,
  async access({ command, workdir = '.' }, dir) {
    const { accessOfLine } = await import('../permissions/shell.ts');
    const cwd = realPath(dir, workdir);
    // The folder is passed as it was written, so that a link on the way is judged by its name too.
    const written = isAbsolute(workdir) ? workdir : `${dir}/${workdir}`;
    return [...accessOfLine(command, written), ...(isInside(dir, cwd) ? [] : accessTo('external_directory', dir, cwd))];
  },
  async run({ command, timeout = 0, workdir = '.', background }, context) {
    const cwd = realPath(context.dir, workdir);
    if (!statOf(cwd).isDirectory()) throw new Failure('tool_error', `${workdir} is a file. Give a folder as workdir.`);
    const limit = Math.min(timeout > 0 ? timeout : background ? Infinity : DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
    const queue = background ? backgroundQueue : foregroundQueue;
    return queue(context.signal, () => runCommand(command, cwd, limit, context));
  },
});

async function runCommand(command: string, cwd: string, limit: number, context: ToolContext): Promise<ToolResult> {
  const {
    env,
    signal,
    secrets,
    workbench: { processes },
  } = context;
  const { prefix, carriers } = carried(env);
  const child = await processes.spawn('/bin/sh', ['-c', launcher(prefix), command], {
    cwd,
    env: { ...env, ...carriers },
    stdio: ['ignore', 'pipe', 'ignore', 'pipe'],
  });
  const readOutput = collect(child, secrets);
  const closed = new Promise<true>((resolve) => child.once('close', () => resolve(true)));
  const exit = await waitAtMost(limit, exitOf(child), signal);
  if (exit === undefined) await processes.stop(child);
  signal.throwIfAborted();
  const drained = await waitAtMost(DRAIN_MS, closed, signal);
  const output = readOutput(drained === true && exit !== undefined);
  if (exit === undefined) {
    const note = `Stopped after ${limit} ms. If it needs longer, raise timeout or set background.`;
    throw new Failure('tool_timeout', withNote(output, note));
  }
  return { output: exit ? withNote(output, `Exit code ${exit}`) : output || '[No output.]', metadata: { exit } };
}

/** dash drops a variable with a name such as `npm_config_@acme:registry`, so it crosses the launcher inside another. */
function carried(env: Env): { prefix: string; carriers: Env } {
  const odd = Object.entries(env).filter(([name]) => !/^[A-Za-z_]\w*$/.test(name));
  const carriers = Object.fromEntries(odd.map((pair, at) => [`TRUERUN_CARRIER_${at}`, pair.join('=')]));
  const names = Object.keys(carriers);
  const words = ['command -p env', ...names.map((name) => `-u ${name}`), '--', ...names.map((name) => `"$${name}"`)];
  return { prefix: odd.length > 0 ? words.join(' ') : '', carriers };
}

function exitOf(child: ChildProcess): Promise<number> {
  return new Promise((resolve) => {
    const report = child.stdio[3]!;
    report.once('data', (code: Buffer) => resolve(Number(code.toString())));
    // No code comes when the whole group is signalled, as by `kill 0`.
    const exited = new Promise<NodeJS.Signals | null>((done) => child.once('exit', (_code, name) => done(name)));
    report.once('close', () => {
      void exited.then((name) =>
        resolve(128 + process.getBuiltinModule('node:os').constants.signals[name ?? 'SIGKILL']),
      );
    });
  });
}

/**
 * Keeps the end of the output, in bounded memory however much there is, and returns a function that gives it masked.
 * Output that is not `finished` may stop in the middle of a key.
 */
function collect(child: ChildProcess, secrets: Secrets): (finished: boolean) => string {
  const chunks: Buffer[] = [];
  let held = 0;
  let total = 0;
  child.stdout!.on('data', (chunk: Buffer) => {
    chunks.push(chunk);
    held += chunk.length;
    total += chunk.length;
    if (held < 4 * MAX_BYTES) return;
    chunks.push(Buffer.concat(chunks.splice(0)).subarray(-2 * MAX_BYTES));
    held = 2 * MAX_BYTES;
  });
  return (finished) => {
    const dropped = held < total;
    const bytes = dropped ? fromWholeCharacter(Buffer.concat(chunks)) : Buffer.concat(chunks);
    const text = bytes.toString();
    const masked = dropped ? maskTail(text, secrets) : finished ? secrets.mask(text) : secrets.maskPart(text);
    const kept = tail(masked);
    const shown = kept.includes('\ufffd') && !isUtf8(bytes) ? withNote(kept, NOT_UTF8_NOTE) : kept;
    if (!dropped && kept.length === masked.length) return shown;
    return `[Only the end of ${total} bytes is shown. For the rest, send the output to a file and read that.]\n${shown}`;
  };
}

/** The promise's value, or undefined when the time is up or the call is aborted first. */
function waitAtMost<T>(ms: number, promise: Promise<T>, signal: AbortSignal): Promise<T | undefined> {
  return new Promise((resolve) => {
    const finish = (value?: T): void => {
      clearTimeout(timer);
      signal.removeEventListener('abort', giveUp);
      resolve(value);
    };
    // What has already arrived is read first: on a busy machine the timer may be late.
    const giveUp = (): void => void setImmediate(finish);
    const timer = setTimeout(giveUp, signal.aborted ? 0 : ms);
    signal.addEventListener('abort', giveUp);
    void promise.then(finish);
  });
}
