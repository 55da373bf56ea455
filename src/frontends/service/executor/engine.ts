// Runs one of the config's `engines` for a request, as `truerun wrap` would.
import { Readable, Writable } from 'node:stream';
import type { WrappedProgram } from '../../../engines/wrapped/engine.ts';
import { Failure, STDERR_FOLLOWS } from '../../../protocol/failure.ts';
import type { Commit, Root } from '../../../runner/invoke.ts';
import { emptyPrompt } from '../../../runner/request.ts';
import { runWrapJob } from '../../../runner/wrap-job.ts';
import { printable } from '../../../util/text.ts';
import { insertMessage, takesMessageAsArgument } from '../requests/engine-message.ts';
import type { Job } from './job.ts';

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
  const program: WrappedProgram = takesMessageAsArgument(command)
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
