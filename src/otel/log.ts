// The log is one more view of the events. It holds no content, so it is safe to print and to export.
import { CONTENT_ATTRIBUTES } from '../core/attributes.ts';
import type { Sink } from '../core/feed.ts';
import { statusMessage } from '../core/verdict.ts';
import type { Attributes, EndEvent, EventOf, RunEvent, StartEvent } from '../protocol/events.ts';
import { isEnd, isStart } from '../trace/spans.ts';

/** Each level with its OpenTelemetry severity number. */
export const severities = { debug: 5, info: 9, warn: 13, error: 17 } as const;
export type LogLevel = keyof typeof severities;

export interface LogRecord {
  level: LogLevel;
  message: string;
  attributes?: Attributes;
}

const CONTENT = new Set<string>(Object.values(CONTENT_ATTRIBUTES));

function withoutContent(attributes: Attributes): Attributes {
  return Object.fromEntries(Object.entries(attributes).filter(([name]) => !CONTENT.has(name)));
}

const started =
  (level: LogLevel) =>
  ({ span }: StartEvent): LogRecord => ({ level, message: `${span.name} started`, attributes: span.attributes });

/** A failure below the root session is only a warning, since the run may still recover. */
const ended =
  (ifFailed: LogLevel) =>
  ({ span, durationMs }: EndEvent): LogRecord => ({
    level: span.status === 'OK' ? 'info' : ifFailed,
    message: `${span.name} ${span.status === 'OK' ? 'completed' : `failed: ${statusMessage(span.attributes)}`}`,
    attributes: { ...withoutContent(span.attributes), 'truerun.duration_ms': durationMs },
  });

const decided =
  (level: LogLevel, message: string) =>
  ({ tool, permission }: EventOf<'permission_granted' | 'permission_rejected'>): LogRecord => ({
    level,
    message,
    attributes: { 'gen_ai.tool.name': tool, 'truerun.permission': permission },
  });

/** The lines of any other span are logged as `started('debug')` and `ended('warn')`. */
const records: { [Type in RunEvent['type']]?: (event: EventOf<Type>) => LogRecord } = {
  invocation_start: started('info'),
  invocation_complete: ended('error'),
  session_complete: ended('error'),
  permission_granted: decided('debug', 'a tool call was permitted'),
  permission_rejected: decided('warn', 'a tool call was refused'),
  // A command chose the host's name, which makes it content.
  network_refused: () => ({ level: 'warn', message: 'the sandbox refused a connection' }),
  retry: ({ reason, attempt, delayMs, model }) => ({
    level: 'warn',
    message: `trying ${model} after ${reason}`,
    attributes: { 'error.type': reason, 'truerun.retry.attempt': attempt, 'truerun.retry.delay_ms': delayMs },
  }),
  skill_loaded: ({ name }) => ({ level: 'info', message: `loaded the skill ${name}` }),
  structured_output_rejected: () => ({ level: 'warn', message: 'a result did not fit the output schema' }),
  // Its words may quote a file or a server.
  warning: ({ seq }) => ({ level: 'warn', message: `a warning: its text is in event ${seq} of the stream` }),
};

/** What the log says of an event at this level, if anything. */
export function toLogRecord(event: RunEvent, least: LogLevel): LogRecord | undefined {
  const usual = isStart(event) ? started('debug') : isEnd(event) ? ended('warn') : undefined;
  const record = (records[event.type] ?? usual)?.(event as never);
  if (!record || severities[record.level] < severities[least]) return undefined;
  return { ...record, attributes: { ...record.attributes, 'truerun.invocation.id': event.invocationID } };
}

/** `--print-logs`: one line of JSON for each record. */
export async function logPrinter(least: LogLevel, destination: { write(line: string): void }): Promise<Sink> {
  const { pino } = await import('pino');
  const logger = pino({ level: least, base: null, formatters: { level: (level) => ({ level }) } }, destination);
  return {
    write(event) {
      const record = toLogRecord(event, least);
      if (!record) return;
      const ids = { trace_id: event.traceID, span_id: event.spanID };
      logger[record.level]({ event: event.type, ...ids, ...record.attributes }, '%s', record.message);
    },
  };
}
