// Runs one of the config's `engines` for a request, as `truerun wrap` would.
import { Readable, Writable } from 'node:stream';
import type { WrappedProgram } from '../../../engines/wrapped/engine.ts';
import { Failure, STDERR_FOLLOWS } from '../../../protocol/failure.ts';
import type { Commit, Root } from '../../../runner/invoke.ts';
import { emptyPrompt } from '../../../runner/request.ts';
import { runWrapJob } from '../../../runner/wrap-job.ts';
import { printable } from '../../../util/text.ts';
import { refusal } from '../policy/server-policy.ts';
import type { Job } from './job.ts';

const PLACEHOLDER = '{message}';
/** Linux takes 128 KiB in one argument. */
const MAX_ARGUMENT_BYTES = 100_000;
const STDERR_KEPT_BYTES = 2000;

/** The program's stdout is discarded, since the run's events and result say what it did. */
export async function runEngineJob(root: Root, { spec, options }: Job, command: string[]): Promise<Commit | undefined> {
  const message = root.feed.secrets.mask(String(spec.message)).toWellFormed();
  if (!message.trim()) throw emptyPrompt();
  let stderrEnd = Buffer.alloc(0);
  const stderr = new Writable({
    write(chunk: Buffer, _encoding, done) {
      stderrEnd = Buffer.concat([stderrEnd, chunk.subarray(-STDERR_KEPT_BYTES)]).subarray(-STDERR_KEPT_BYTES);
      done();
    },
  });
  const program: WrappedProgram = command.slice(1).some((word) => word.includes(PLACEHOLDER))
    ? { command: insertMessage(command, message), stdio: { stderr } }
    : { command, stdio: { stdin: Readable.from([message]), stderr } };
  try {
    return await runWrapJob(root, spec, options, program);
  } catch (error) {
    const text = printable(root.feed.secrets.maskPart(stderrEnd.toString())).trim();
    const isUnexplained = error instanceof Failure && ['agent_failed', 'setup_failed'].includes(error.reason);
    if (isUnexplained && text) root.warn(`The program failed.${STDERR_FOLLOWS}${text}`);
    throw error;
  }
}

/** Puts the message in the arguments. A leading space keeps it from being read as a flag or as `@FILE`. */
export function insertMessage([program, ...args]: string[], message: string): string[] {
  if (message.includes('\0')) throw refusal('message has a NUL character, which no program can be given. Remove it.');
  if (Buffer.byteLength(message) > MAX_ARGUMENT_BYTES) {
    throw refusal(`message is over ${MAX_ARGUMENT_BYTES} bytes, the most that this engine can be given. Shorten it.`);
  }
  const inserted = args.map((word) => {
    const guard = word.startsWith(PLACEHOLDER) && /^[-@]/.test(message) ? ' ' : '';
    return guard + word.split(PLACEHOLDER).join(message);
  });
  return [program!, ...inserted];
}
