import type { RunEvent } from '../protocol/events.ts';
import { Damage } from './damage.ts';
import { readEvents, type StreamSource } from './read.ts';
import { type Report, Verifier } from './verifier.ts';

export { type Report, Verifier };

/**
 * Whether a saved stream is whole and agrees with itself, and how its run ended. It rejects only when the source
 * cannot be read. `each` is given every event that can be read, so that one pass can serve another purpose too.
 */
export async function verify(
  source: StreamSource,
  each?: (event: RunEvent, line: number) => void,
  verifier: Verifier = new Verifier(),
): Promise<Report> {
  try {
    for await (const { event, line } of readEvents(source, (torn) => verifier.torn(torn))) {
      verifier.add(event, line);
      each?.(event, line);
    }
  } catch (error) {
    if (!(error instanceof Damage)) throw error;
    verifier.damaged(error);
  }
  return verifier.finish();
}
