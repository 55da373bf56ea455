import type { Sink } from '../../core/feed.ts';
import { LiveExport } from '../../otel/live.ts';
import type { LogLevel } from '../../otel/log.ts';
import { readExportRoutes } from '../../otel/settings.ts';
import type { EventsFile } from '../../runner/events-file.ts';
import type { NamedFiles } from '../../runner/output-paths.ts';
import type { Env } from '../../util/env.ts';
import { keepConsoleOffStdout, warner } from './diagnostics.ts';
import { complain, stderr, STDIO } from './outlet.ts';

export interface ObserverFlags extends NamedFiles {
  printLogs?: boolean;
  logLevel?: LogLevel;
}

/** The readers of the feed that every front end of the command has. One set serves any number of invocations. */
export interface Observers {
  sinks: Sink[];
  eventsFile: EventsFile | undefined;
  /** Delivers what is left, within a bounded time, and says whether the events file is whole. A loss is told on stderr. */
  close(): Promise<boolean>;
}

export async function observe(flags: ObserverFlags, env: Env): Promise<Observers> {
  const { events, printLogs, logLevel = 'info' } = flags;
  const inputs = { ...flags, descriptors: STDIO };
  const file =
    events === undefined
      ? undefined
      : new (await import('../../runner/events-file.ts')).EventsFile(events, inputs, env);
  const log = printLogs ? await logger(logLevel) : undefined;
  const live = exporter(logLevel, env);
  return {
    sinks: [file, log, live].filter((sink) => sink !== undefined),
    eventsFile: file,
    async close() {
      const [loss] = await Promise.all([file?.close(), live?.close()]);
      if (loss) complain(loss.message);
      return !loss;
    },
  };
}

async function logger(level: LogLevel): Promise<Sink> {
  const { logPrinter } = await import('../../otel/log.ts');
  const outlet = stderr();
  // A log that nobody reads any more is no reason to fail a run.
  return { ...(await logPrinter(level, outlet)), drained: () => outlet.settled() };
}

function exporter(logLevel: LogLevel, env: Env): LiveExport | undefined {
  const warn = warner(env);
  const routes = readExportRoutes(env, warn);
  if (routes.length === 0) return undefined;
  keepConsoleOffStdout();
  return new LiveExport({ env, routes, warn, logLevel });
}
