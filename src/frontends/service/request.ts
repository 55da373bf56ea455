// What a caller may ask for. The checks and the OpenAPI document are both made from this.
import { z } from 'zod';
import { type HttpOption, OPTION_LIST, type RunInput } from '../../options/spec.ts';
import { MIB } from '../../util/bytes.ts';

export const MAX_BODY_BYTES: number = 8 * MIB;

export type RequestLimits = Pick<RunInput, HttpOption<'limit'>>;

/** The options that the table marks for HTTP, as JSON can give them. */
export interface RunRequest extends Pick<RunInput, HttpOption<'field' | 'limit'>> {
  message?: string;
  model?: string;
  deny?: string[];
}

/** Where a field means more here than the flag's help says. */
const DESCRIPTIONS: Partial<Record<keyof RunRequest, string>> = {
  message: "The task, or a command's arguments",
  dir: "A folder at or beneath the server's --dir",
  sessionId: 'Created if new, else continued',
  deny: 'Rules, as for --deny',
};

const fields = OPTION_LIST.filter(([, { http }]) => http).map(([name, { type }]) => {
  const description = DESCRIPTIONS[name as keyof RunRequest];
  return [name, (description ? type.json().describe(description) : type.json()).optional()];
});

export const requestSchema: z.ZodType<RunRequest> = (
  z.strictObject(Object.fromEntries(fields)) as z.ZodType<RunRequest>
)
  .refine(({ message, command }) => command !== undefined || !!message?.trim(), {
    path: ['message'],
    message: 'is needed, unless a command is named',
  })
  .meta({ id: 'Request' });

/** Stored digests were made with these fields in this order. Any other field follows them, by name. */
const DIGEST_ORDER =
  `message model dir agent command sessionId outputSchema outputSchemaRetries deny timeout idleTimeout
  maxTurns maxTotalTokens maxCost maxRetries maxRepeats`.split(/\s+/);

/** One text for a request, however its fields were ordered, to compare a repeated Idempotency-Key by. */
export function canonicalRequest(request: RunRequest): string {
  const names = new Set([...DIGEST_ORDER, ...Object.keys(request).toSorted()]) as Set<keyof RunRequest>;
  return JSON.stringify(Object.fromEntries([...names].map((name) => [name, request[name]])));
}
