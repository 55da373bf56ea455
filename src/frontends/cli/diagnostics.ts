// What export has to say about itself. It goes to stderr, and never into the stream, which no OTEL_* setting changes.
import { Writable } from 'node:stream';
import { Secrets } from '../../core/secrets.ts';
import { registerSecrets } from '../../environment/credentials.ts';
import type { Warn } from '../../otel/settings.ts';
import type { Env } from '../../util/env.ts';
import { oneLine } from '../../util/text.ts';
import { stderr } from './outlet.ts';

/** Past this many different warnings, more would only fill a server's memory and its log. */
const MAX_WARNINGS = 100;

/** One printable line with no key in it: a collector's refusal may quote the header that it refused. */
export function safeLine(message: string, env: Env): string {
  const secrets = new Secrets();
  registerSecrets(env, secrets);
  return oneLine(secrets.mask(message), 1000);
}

export function warner(env: Env): Warn {
  const told = new Set<string>();
  return (message, again) => {
    if (!again) {
      if (told.has(message) || told.size === MAX_WARNINGS) return;
      told.add(message);
    }
    stderr().write(`truerun: warning: ${safeLine(message, env)}\n`);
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
