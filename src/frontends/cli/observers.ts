import type { Sink } from '../../core/feed.ts';
import { LiveExport } from '../../otel/live.ts';
import type { LogLevel } from '../../otel/log.ts';
import { readExportRoutes } from '../../otel/settings.ts';
import type { EventsFile } from '../../runner/events-file.ts';
import type { NamedFiles } from '../../runner/output-paths.ts';
import type { Env } from '../../util/env.ts';
import { createWarningPrinter, keepConsoleOffStdout } from './diagnostics.ts';
import { printProblem, stderr, STDIO } from './stdio.ts';

export interface ObserverFlags extends NamedFiles {
  printLogs?: boolean;
  logLevel?: LogLevel;
}

/** The sinks that all commands share: the events file, the log and export. One set serves many invocations. */
export interface Observers {
  sinks: Sink[];
  eventsFile: EventsFile | undefined;
  exporter: LiveExport | undefined;
  /** Delivers what is left, within a bounded time. Returns false, with a message, if the events file is incomplete. */
  close(): Promise<boolean>;
}

export async function createObservers(flags: ObserverFlags, env: Env): Promise<Observers> {
  const { events, printLogs, logLevel = 'info' } = flags;
  const inputs = { ...flags, descriptors: STDIO };
  const file =
    events === undefined
      ? undefined
      : new (await import('../../runner/events-file.ts')).EventsFile(events, inputs, env);
  const log = printLogs ? await createLogSink(logLevel) : undefined;
  const live = createExportSink(logLevel, env);
  return {
    sinks: [file, log, live].filter((sink) => sink !== undefined),
    eventsFile: file,
    exporter: live,
    async close() {
      const [loss] = await Promise.all([file?.close(), live?.close()]);
      if (loss) printProblem(loss.message);
      return !loss;
    },
  };
}

async function createLogSink(level: LogLevel): Promise<Sink> {
  const { logPrinter } = await import('../../otel/log.ts');
  const stream = stderr();
  // A log that nobody reads any more is no reason to fail a run.
  return { ...(await logPrinter(level, stream)), drained: () => stream.settled() };
}

function createExportSink(logLevel: LogLevel, env: Env): LiveExport | undefined {
  const warn = createWarningPrinter(env);
  const routes = readExportRoutes(env, warn);
  if (routes.length === 0) return undefined;
  keepConsoleOffStdout();
  return new LiveExport({ env, routes, warn, logLevel });
}
