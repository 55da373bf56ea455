import { isAbsolute } from 'node:path';
import { z } from 'zod';
import { toTraceVariables } from '../core/trace-context.ts';
import { describeRefusal } from '../environment/refusals.ts';
import { startShell } from '../environment/shell.ts';
import { type Access, accessTo } from '../permissions/access.ts';
import { Failure } from '../protocol/failure.ts';
import { createQueue } from '../util/concurrency.ts';
import { isInside, realPath } from '../util/paths.ts';
import { statFileOrFolder } from './files.ts';
import { withNote } from './output.ts';
import { defineTool, type Tool, type ToolContext, type ToolResult } from './tool.ts';

const DEFAULT_TIMEOUT_MS = 120_000;
/** A longer timer would fire at once. */
const MAX_TIMEOUT_MS = 2 ** 31 - 1;
/** Linux takes no longer argument. */
const MAX_COMMAND_BYTES = 128 * 1024 - 1;
/** How long output may follow the shell's exit, when a background process holds the pipe open. */
const DRAIN_MS = 100;
const MAX_REFUSALS_TOLD = 5;

// A command has two pipes. Servers in the background never end, so other commands must not wait behind them.
const foregroundQueue = createQueue(2);
const backgroundQueue = createQueue(2);

export const bash: Tool = defineTool({
  name: 'bash',
  description:
    'Run a command in a new bash shell with no stdin. Long output is cut and saved for you, so do not pipe it to head or tail. For files, prefer the other tools.',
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
    background: z.boolean().optional().describe('For a server or a long job; the result comes when it ends'),
  }),
  permission: 'bash',
  kind: 'execute',
  subject: 'command',
  succeeded: ({ exit }) => exit === 0,
  // A command with no timeout may be a server, which never ends.
  background: ({ background, timeout }) => (background === true ? { awaited: Number(timeout) > 0 } : undefined),
  sideEffects: true,
  parallel: false,
  async access({ command, workdir = '.' }, dir, isSandboxed) {
    const { findShellAccess } = await import('../permissions/shell.ts');
    const cwd = realPath(dir, workdir);
    // The folder is passed as it was written, so that a link on the way is judged by its name too.
    const written = isAbsolute(workdir) ? workdir : `${dir}/${workdir}`;
    // In a sandbox, a path outside the workspace is not the host's, and the sandbox itself applies the rules to it.
    const isJudged = ({ permission, patterns }: Access): boolean =>
      !isSandboxed || permission === 'bash' || patterns.some((path) => isInside(dir, path));
    return [
      ...findShellAccess(command, written).filter(isJudged),
      { permission: 'bash', patterns: [], line: command },
      ...(isInside(dir, cwd) ? [] : accessTo('external_directory', dir, cwd)),
    ];
  },
  async run({ command, timeout = 0, workdir = '.', background }, context) {
    const cwd = realPath(context.dir, workdir);
    if (!statFileOrFolder(cwd).isDirectory())
      throw new Failure('tool_error', `${workdir} is a file. Give a folder as workdir.`);
    const limit = Math.min(timeout > 0 ? timeout : background ? Infinity : DEFAULT_TIMEOUT_MS, MAX_TIMEOUT_MS);
    const queue = background ? backgroundQueue : foregroundQueue;
    const refused: string[] = [];
    const stopWatching = context.environment.refusals.watch((refusal) => refused.push(describeRefusal(refusal)));
    try {
      const result = await queue(context.signal, () => runCommand(command, cwd, limit, context));
      return { ...result, output: refused.slice(0, MAX_REFUSALS_TOLD).reduce(withNote, result.output) };
    } finally {
      stopWatching();
    }
  },
});

async function runCommand(command: string, cwd: string, limit: number, context: ToolContext): Promise<ToolResult> {
  const { environment, traceContext, signal } = context;
  const { CommandOutput } = await import('./command-output.ts');
  const shell = await startShell(environment, command, cwd, toTraceVariables(traceContext));
  const printed = new CommandOutput(shell.output, context);
  const readOutput = printed.readIfHolding.bind(printed);
  context.shareOutput(readOutput);
  const exit = await waitAtMost(limit, shell.exitCode, signal);
  if (exit === undefined) await shell.stop();
  signal.throwIfAborted();
  const drained = await waitAtMost(
    DRAIN_MS,
    shell.closed.then(() => true),
    signal,
  );
  const output = await printed.read(drained === true && exit !== undefined);
  if (exit === undefined) {
    const note = `Stopped after ${limit} ms. If it needs longer, raise timeout or set background.`;
    throw new Failure('tool_timeout', withNote(output, note));
  }
  const leftover = { isRunning: shell.isRunning, stop: shell.stop, readOutput: drained ? undefined : readOutput };
  const notes = environment.explainFailure({ command, cwd, output });
  if (exit) for (const message of notes) context.emit({ type: 'warning', message });
  return {
    leftover,
    output: [...notes, ...(exit ? [`Exit code ${exit}`] : [])].reduce(withNote, output) || '[No output.]',
    metadata: { exit },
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
