// What a caller may ask for. The checks and the OpenAPI document are both made from this.
import { z } from 'zod';
import { MIB } from '../../util/bytes.ts';
import { orUndefined } from '../../util/errors.ts';

export const MAX_BODY_BYTES: number = 8 * MIB;
const MAX_SCHEMA_LENGTH = 128 * 1024;
const MAX_DENY_RULES = 100;
const MAX_NAME = 1024;

const name = z.string().min(1).max(MAX_NAME);
const duration = z.union([name, z.number()]).describe('Such as "90s" or "10m", or a number of milliseconds');
/** What nests too deep to be written out again is refused with what is too long. */
const isSmall = (value: object): boolean =>
  orUndefined(() => JSON.stringify(value).length <= MAX_SCHEMA_LENGTH) ?? false;

export const limitsSchema = z
  .strictObject({
    timeout: duration,
    idleTimeout: duration,
    maxTurns: z.int().min(1),
    maxTotalTokens: z.int().min(1),
    maxCost: z.number().positive().describe('US dollars'),
    maxRetries: z.int().min(0),
    maxRepeats: z.int().min(0),
  })
  .partial();

export const requestSchema = z
  .strictObject({
    message: z.string().describe("The task, or a command's arguments"),
    model: name.describe('One that the server offers'),
    dir: name.describe("A folder at or beneath the server's --dir"),
    agent: name,
    command: name,
    sessionId: name.describe('Created if new, else continued'),
    outputSchema: z
      .looseObject({ type: z.literal('object') })
      .refine(isSmall, `must be under ${MAX_SCHEMA_LENGTH} characters`),
    outputSchemaRetries: z.int().min(0).max(10),
    deny: z.array(name).max(MAX_DENY_RULES).describe('Rules, as for --deny'),
    ...limitsSchema.shape,
  })
  .partial()
  .refine(({ message, command }) => command !== undefined || !!message?.trim(), {
    path: ['message'],
    message: 'is needed, unless a command is named',
  })
  .meta({ id: 'Request' });

export type Limits = z.infer<typeof limitsSchema>;
export type RunRequest = z.infer<typeof requestSchema>;
