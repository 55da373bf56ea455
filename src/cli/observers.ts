import type { Env } from '../contract/env.ts';
import { eventsFile } from '../runner/events-file.ts';
import type { Sink } from '../telemetry/feed.ts';

export interface ObserverFlags {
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

export async function observe(flags: ObserverFlags, _env: Env): Promise<Observers> {
  return { sinks: flags.events ? [eventsFile(flags.events)] : [], close: async () => {} };
}
