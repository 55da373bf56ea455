// Runs one of the user's commands, a check or a step of set-up, inside its span.
import type { Readable } from 'node:stream';
import { setTimeout as sleep } from 'node:timers/promises';
import type { CheckFacts, SetupFacts } from '../core/facts.ts';
import type { Scope } from '../core/scope.ts';
import type { Secrets } from '../core/secrets.ts';
import { toTraceVariables } from '../core/trace-context.ts';
import type { Environment } from '../environment/environment.ts';
import { describeRefusal } from '../environment/refusals.ts';
import { startShell } from '../environment/shell.ts';
import { withNote } from '../tools/output.ts';
import { unlessAborted } from '../util/abort.ts';
import { MIB } from '../util/bytes.ts';
import { excerptOutput } from './excerpt.ts';

/** Of longer output, this much of the start and of the end is searched for what is useful. */
const MAX_HELD = 2 * MIB;
/** How long output may follow the shell's exit, when a background process holds the pipe open. */
const DRAIN_MS = 200;

export interface FailedCommand {
  /** A sentence that names the command and says how it ended. */
  message: string;
  output: string;
}

/** Fills in the span's exit code and output. If the span is aborted, it stops the command and throws the cause. */
export async function runCommand(span: Scope<CheckFacts | SetupFacts>, environment: Environment): Promise<void> {
  const { facts, signal } = span;
  // A run whose stream can no longer be written must change nothing more.
  await span.waitForSinks();
  span.root.facts.sideEffects = true;
  const notes: string[] = [];
  const stopWatching = environment.refusals.watch((refusal) => notes.push(describeRefusal(refusal)));
  try {
    const shell = await startShell(environment, facts.command, environment.dir, toTraceVariables(span.traceContext));
    const readOutput = collect(shell.output, span.feed.secrets);
    const exitCode = await unlessAborted(signal, () => shell.exitCode).catch(() => shell.stop());
    await Promise.race([shell.closed, sleep(DRAIN_MS, undefined, { ref: false })]);
    const output = readOutput();
    if (exitCode) notes.push(...environment.explainFailure({ command: facts.command, cwd: environment.dir, output }));
    facts.output = notes.reduce(withNote, output);
    facts.exitCode = exitCode ?? null;
  } finally {
    stopWatching();
  }
  signal.throwIfAborted();
}

/** Holds the output in bounded memory, and returns a function that gives its useful part, masked. */
function collect(output: Readable, secrets: Secrets): () => string {
  const masker = secrets.stream();
  let [start, end, wasCut] = ['', '', false];
  output.setEncoding('utf8').on('data', (piece: string) => {
    const text = masker.push(piece);
    if (start.length < MAX_HELD) start += text;
    else end += text;
    if (end.length > 2 * MAX_HELD) [end, wasCut] = [end.slice(-MAX_HELD), true];
  });
  return () =>
    excerptOutput(`${start}${wasCut ? '\n[Much more is left out.]\n' : ''}${end}${masker.end()}`).toWellFormed();
}
