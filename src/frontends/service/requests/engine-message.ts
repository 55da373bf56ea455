// How a request's message goes into the arguments of an engine's command.
import { refusal } from '../policy/server-policy.ts';

const PLACEHOLDER = '{message}';
/** Linux takes 128 KiB in one argument. */
const MAX_ARGUMENT_BYTES = 100_000;

/** A command that does not gets the message on its stdin. */
export function takesMessageAsArgument(command: string[]): boolean {
  return command.slice(1).some((word) => word.includes(PLACEHOLDER));
}

/** Throws `invalid_input` for a message that cannot be an argument. */
export function checkArgument(message: string): void {
  if (message.includes('\0')) throw refusal('message has a NUL character, which no program can be given. Remove it.');
  if (Buffer.byteLength(message) > MAX_ARGUMENT_BYTES) {
    throw refusal(`message is over ${MAX_ARGUMENT_BYTES} bytes, the most that this engine can be given. Shorten it.`);
  }
}

/** Puts the message in the arguments. A leading space keeps it from being read as a flag or as `@FILE`. */
export function insertMessage([program, ...args]: string[], message: string): string[] {
  checkArgument(message);
  const inserted = args.map((word) => {
    const guard = word.startsWith(PLACEHOLDER) && /^[-@]/.test(message) ? ' ' : '';
    return guard + word.split(PLACEHOLDER).join(message);
  });
  return [program!, ...inserted];
}
