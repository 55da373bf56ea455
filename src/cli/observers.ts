import type { Env } from '../contract/env.ts';
import { EventsFile } from '../runner/events-file.ts';
import type { Inputs } from '../runner/overwrite.ts';
import type { Sink } from '../telemetry/feed.ts';
import { complain } from './outlet.ts';

export interface ObserverFlags extends Inputs {
  events?: string;
  printLogs?: boolean;
  logLevel?: string;
}

/** The readers of the feed that every front end of the command has. One set serves any number of invocations. */
export interface Observers {
  sinks: Sink[];
  /** Delivers what is left, within a bounded time. It never rejects: a loss is reported on stderr. */
  close(): Promise<void>;
}

export async function observe(flags: ObserverFlags, env: Env): Promise<Observers> {
  const inputs = { ...flags, descriptors: [0, 1, 2] };
  const file = flags.events === undefined ? undefined : new EventsFile(flags.events, inputs, env);
  return {
    sinks: file ? [file] : [],
    async close() {
      const loss = await file?.close();
      if (loss) complain(loss.message);
    },
  };
}
