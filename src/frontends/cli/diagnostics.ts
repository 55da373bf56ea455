// Warnings about telemetry export. They go to stderr, so that no OTEL_* setting changes the event stream.
import { Writable } from 'node:stream';
import { Secrets } from '../../core/secrets.ts';
import { registerSecrets } from '../../environment/credentials.ts';
import type { Warn } from '../../otel/settings.ts';
import type { Env } from '../../util/env.ts';
import { oneLine } from '../../util/text.ts';
import { stderr } from './stdio.ts';

/** Past this many different warnings, more would only fill a server's memory and its log. */
const MAX_WARNINGS = 100;

/** One printable line with no key in it: a collector's refusal may quote the header that it refused. */
export function toMaskedLine(message: string, env: Env): string {
  const secrets = new Secrets();
  registerSecrets(env, secrets);
  return oneLine(secrets.mask(message), 1000);
}

/** Returns a function that prints each distinct warning once. */
export function createWarningPrinter(env: Env): Warn {
  const printed = new Set<string>();
  return (message, again) => {
    if (!again) {
      if (printed.has(message) || printed.size === MAX_WARNINGS) return;
      printed.add(message);
    }
    stderr().write(`truerun: warning: ${toMaskedLine(message, env)}\n`);
  };
}

/**
 * The console exporters and OTEL_LOG_LEVEL print to stdout. The API saves the console's methods as it loads, so it is
 * the stream beneath them that has to change.
 */
export function keepConsoleOffStdout(): void {
  const stream = new Writable({
    write(text: Buffer, _encoding, done) {
      stderr().write(text.toString());
      done();
    },
  });
  Object.defineProperty(console, '_stdout', { value: stream });
}
