import { StringDecoder } from 'node:string_decoder';
import { z } from 'zod';
import { eventSchema, type RunEvent } from '../protocol/events.ts';
import { Failure } from '../protocol/failure.ts';
import { MIB } from '../util/bytes.ts';
import { errorMessage } from '../util/errors.ts';
import { tryParseJSON } from '../util/json.ts';
import { formatCount, oneLine } from '../util/text.ts';

/** The longest line that is read, in characters. */
export const MAX_LINE: number = 128 * MIB;

/** Matches two events that lost the newline between them. That is damage, and not an unfinished last line. */
const RUN_TOGETHER = /\}\s*\{"\w/;

/** The path of a file, or its pieces. */
export type StreamSource = string | AsyncIterable<Uint8Array | string>;

/** An event and the number of its line. */
export interface NumberedEvent {
  event: RunEvent;
  /** From 1. */
  line: number;
}

const schemas = new Map(eventSchema.options.map((schema) => [schema.shape.type.value as unknown, schema]));
/** A compiled schema is several times as fast, but compiling it pays off only in a long stream. */
const COMPILE_FROM_LINE = 1000;
let compiled: typeof eventSchema | undefined;
const { shape } = eventSchema.options[0];

/** What schema 1 promises of a line whose type was added after this version. */
const futureEvent = eventSchema.options[0]
  .omit({ span: true, resource: true, traceFlags: true })
  .extend({ type: shape.invocationID });

/**
 * The events of a saved stream. A line of an unknown type is given with its envelope alone. A line that is no event
 * throws `DamagedLineError`, unless it is the last and its writer never finished it: then `onTorn` is told, and the stream ends.
 * With `onDamaged`, that is given the error instead, and reading goes on at the next line.
 */
export async function* readEvents(
  source: StreamSource,
  onTorn?: (line: number) => void,
  onDamaged?: (damage: DamagedLineError) => void,
): AsyncGenerator<NumberedEvent, void> {
  // It is much faster than a streaming TextDecoder. A BOM goes with `trim`.
  const decoder = new StringDecoder();
  let line = 1;
  let pending = '';
  const parse = (value: unknown, text: string): RunEvent | undefined => {
    try {
      return parseEvent(value, text, line);
    } catch (error) {
      if (!onDamaged || !(error instanceof DamagedLineError)) throw error;
      onDamaged(error);
      return undefined;
    }
  };
  for await (const chunk of typeof source === 'string' ? fileChunks(source) : source) {
    const pieces = decoder.write(chunk).split('\n');
    for (const [index, piece] of pieces.entries()) {
      if (index > 0) {
        const text = pending.trim();
        const event = text && parse(tryParseJSON(text), text);
        if (event) yield { event, line };
        pending = '';
        line++;
      }
      if (pending.length + piece.length > MAX_LINE) {
        throw new DamagedLineError(line, `it is longer than the limit of ${formatCount(MAX_LINE)} characters.`);
      }
      pending += piece;
    }
  }
  const text = (pending + decoder.end()).trim();
  const value = tryParseJSON(text);
  if (value === undefined && text.startsWith('{') && !RUN_TOGETHER.test(text)) return onTorn?.(line);
  const event = text && parse(value, text);
  if (event) yield { event, line };
}

export async function* fileChunks(path: string): AsyncGenerator<Uint8Array> {
  const { createReadStream } = await import('node:fs');
  try {
    yield* createReadStream(path, { highWaterMark: 256 * 1024 });
  } catch (error) {
    const fix = 'Name a file written by --events or --format json, or - for stdin.';
    throw new Failure('invalid_input', `Cannot read the stream ${path} (${errorMessage(error)}). ${fix}`);
  }
}

function parseEvent(value: unknown, text: string, line: number): RunEvent {
  if (line >= COMPILE_FROM_LINE && z.validate((compiled ??= z.compile(eventSchema)), value)) return value;
  if (typeof value !== 'object' || value === null || !('type' in value)) {
    const fix = 'A stream is UTF-8 with one JSON event on each line, as --events and --format json write it.';
    throw new DamagedLineError(
      line,
      `it is not ${value === undefined ? 'JSON' : 'an event'}: "${oneLine(text, 60)}". ${fix}`,
    );
  }
  const known = schemas.get(value.type);
  const { data, error } = (known ?? futureEvent).safeParse(value);
  if (!error) return (known ? value : data) as RunEvent;
  const { path, message } = error.issues[0]!;
  throw new DamagedLineError(line, oneLine(`it is not an event of schema 1: ${path.join('.')}: ${message}.`, 400));
}

/** EX_DATAERR: the stream is damaged or contradicts itself. */
export const DAMAGED_EXIT_CODE = 65;

/** Thrown for a line of a saved stream that cannot be read, or that contradicts the stream. */
export class DamagedLineError extends Failure {
  readonly line: number;

  constructor(line: number, fault: string) {
    super('invalid_input', `line ${line}: ${fault}`);
    this.line = line;
  }
}
