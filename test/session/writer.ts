// A process that uses a stored session: `writer.ts FOLDER MODE`. It prints each step once the step is done.
import { writeSync } from 'node:fs';
import type { Failure } from '../../src/protocol/failure.ts';
import type { SessionEntry } from '../../src/session/session.ts';
import { SessionStore } from '../../src/session/store.ts';

const [folder, mode] = process.argv.slice(2);
const store = new SessionStore(folder);
const say = (text: string) => writeSync(1, `${text}\n`);
const entry = (id: string, size: number): SessionEntry => ({
  type: 'summary',
  id,
  text: 'é'.repeat(size),
  keepFrom: null,
});

if (mode === 'race') {
  say('ready');
  process.stdin.on('data', (id) => {
    try {
      store.open(String(id));
      say('won');
    } catch (error) {
      say((error as Failure).reason);
    }
  });
} else if (mode === 'fill') {
  process.on('SIGXFSZ', () => {});
  const session = store.open('s');
  try {
    session.append(entry('large', 1e6));
  } catch (error) {
    say(`${(error as Failure).reason} ${(error as Failure).message}`);
  }
  session.append(entry('small', 1));
} else {
  const session = store.open('s');
  for (;;) {
    session.append(entry(String(session.entries.length), 50_000));
    say(String(session.entries.length));
  }
}
