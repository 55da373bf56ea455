// The keys of config that only the HTTP service reads.
import { z } from 'zod';
import { errorMessage } from '../../util/errors.ts';
import { type HttpOption, OPTION_LIST } from '../spec.ts';

/** The tenant that is shown for runs which have none. No tenant may take this name. */
export const OPERATOR = 'operator';

const word = z.string().min(1, 'must not be empty');
const words = z.array(word);
/** A name is used in folder names, queue keys and metric labels. */
const name = z.string().regex(/^[a-z\d][\w-]{0,62}$/i, 'must be a name of 1 to 63 letters, digits, _ and -');

/** Durations are in milliseconds. */
export type Limits = Partial<Record<HttpOption<'limit'>, number>>;

const limitFields = OPTION_LIST.filter(([, { http }]) => http === 'limit').map(([limit, { type }]) => [
  limit,
  type
    .json()
    .transform((value, context) => {
      try {
        return type.parse(value as never, '');
      } catch (error) {
        context.addIssue(errorMessage(error).trim().slice(0, -1));
        return z.NEVER;
      }
    })
    .optional(),
]);

const destinations = {
  repos: words.optional().describe('The repositories that it may name: URLs or local paths, with * for any text'),
  callbacks: words.optional().describe('The URLs that it may give as a callback, with * for any text'),
  callbackSecret: word.optional().describe('Signs its callbacks: whsec_ and then at least 16 random bytes in base64'),
};

const budget = z
  .strictObject({
    cost: z.number().nonnegative().optional().describe('US dollars'),
    tokens: z.int().nonnegative().optional(),
    per: z.enum(['day', 'month']).describe('A calendar period, in UTC'),
  })
  .refine(({ cost, tokens }) => (cost ?? tokens) !== undefined, 'needs a cost, tokens, or both');

const tenant = z.strictObject({
  token: word.describe('What it sends as Authorization: Bearer TOKEN'),
  dir: word.optional().describe('Its folder, beneath --dir. Without one, each of its requests needs a repo'),
  ...destinations,
  budget: budget.optional(),
  concurrency: z.int().positive().optional().describe('How many of its runs may execute at once'),
  deny: words.optional().describe('Rules, as for --deny, that are added to each of its runs'),
  models: words.min(1).optional().describe("The only ones of the server's models that it may use"),
  engines: words.optional().describe("The only ones of the server's engines that it may use"),
  limits: (z.strictObject(Object.fromEntries(limitFields)) as z.ZodType<Limits>)
    .optional()
    .describe("Limits for each of its runs, where they are lower than the server's"),
});

const engine = z.strictObject({
  command: z.array(z.string()).min(1, 'must name a program').describe('The program and its arguments, with {message}'),
});

export const serviceKeys = {
  tenants: z
    .record(
      name.refine((given) => given.toLowerCase() !== OPERATOR, 'is the name of TRUERUN_TOKEN. Choose another'),
      tenant,
    )
    .describe('The teams that share the service'),
  operator: z.strictObject(destinations).describe('Repositories and callbacks for requests that use TRUERUN_TOKEN'),
  engines: z.record(name, engine).describe('Other agents that a request to the service may name'),
};

export type TenantConfig = z.output<typeof tenant>;
