import { appendFileSync, closeSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import { problemOf } from '../config/files.ts';
import type { Sink } from '../telemetry/feed.ts';

/** `--events`: each line is in the file before the run goes on, so a killed run leaves all that it had said. */
export function eventsFile(path: string): Sink & { close(): void } {
  let file: number | undefined;
  return {
    write(_event, line) {
      try {
        if (file === undefined) mkdirSync(dirname(path), { recursive: true });
        appendFileSync((file ??= openSync(path, 'w')), line);
      } catch (error) {
        throw new Error(`cannot write ${path}: ${problemOf(error)}. Give --events another place.`, { cause: error });
      }
    },
    close() {
      if (file !== undefined) closeSync(file);
    },
  };
}
