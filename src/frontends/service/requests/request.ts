// What a caller may ask for. The checks and the OpenAPI document are both made from this.
import { z } from 'zod';
import { jsonName } from '../../../options/option-types.ts';
import { type HttpOption, OPTION_LIST, type RunInput } from '../../../options/spec.ts';
import { MIB } from '../../../util/bytes.ts';

export const MAX_BODY_BYTES: number = 8 * MIB;

const MAX_URL_LENGTH = 2048;

export type RequestLimits = Pick<RunInput, HttpOption<'limit'>>;

/** The options that the table marks for HTTP, as JSON can give them, and the fields that have no flag. */
export interface RunRequest extends Pick<RunInput, HttpOption<'field' | 'limit'>> {
  message?: string;
  model?: string;
  deny?: string[];
  repo?: string;
  ref?: string;
  engine?: string;
  labels?: Record<string, string>;
  callback?: string;
  approvals?: boolean;
}

/** What narrows a run besides its limits and denials. It travels with the run, so that a worker needs no tenants. */
export interface TenantPolicy {
  /** The tenant's folder, as a real path relative to the root. Without it the tenant has only repositories. */
  dir?: string;
  /** The only models that the run may use, whoever names them. */
  models?: string[];
  /** The list that `repo` was found in, for `matchRepo`. */
  repos: string[];
}

/** A request that was accepted. Its limits are the lowest that apply, and its `repo` is what `matchRepo` returned. */
export interface AcceptedRequest extends RunRequest {
  /** A real path, relative to the root. It is `.` for a run that has a `repo`. */
  dir: string;
  /** Whether the server saw files in its root. A worker that sees none in its own has then lost its volume. */
  rootHasFiles?: boolean;
  /** The `--deny` flags of the server that took it, and the tenant's denials. */
  serverDeny: string[];
  /** Present for each run of a tenant, and for a run of the operator that has a `repo`. */
  tenantPolicy?: TenantPolicy;
  /** The request as the caller gave it, less the message, which is stored once. Runs that 1.0 stored have none. */
  asked?: Omit<RunRequest, 'message'>;
}

/** Where a field means more here than the flag's help says. */
const DESCRIPTIONS: Partial<Record<keyof RunRequest, string>> = {
  message: "The task, or a command's arguments",
  dir: "A folder at or beneath the server's --dir",
  sessionId: 'Created if new, else continued',
  deny: 'Rules, as for --deny',
  setup: 'Commands that run before the agent',
  check: 'Commands that must exit 0 on the final files',
  title: 'Names the run and its session',
};

const fields = OPTION_LIST.filter(([, { http }]) => http).map(([name, { type }]) => {
  const description = DESCRIPTIONS[name as keyof RunRequest];
  return [name, description ? type.json().describe(description) : type.json()];
});

const serviceFields = {
  repo: jsonName().describe('A repository to work on, in a private checkout'),
  ref: jsonName().describe("A branch, tag or commit of repo. By default it is the repository's HEAD"),
  engine: jsonName().describe('The name of a configured program, which does the work in place of our agent'),
  labels: z.record(z.string(), z.string()).describe('They tag the run, its events, its trace and its usage'),
  callback: z.string().max(MAX_URL_LENGTH).describe('A URL that is sent the run when it ends or waits for approval'),
  approvals: z.boolean().describe('A call that a rule asks about waits for an answer'),
};

export const requestSchema: z.ZodType<RunRequest> = (
  z.strictObject({ ...Object.fromEntries(fields), ...serviceFields }).partial() as z.ZodType<RunRequest>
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
  const labels = request.labels && Object.entries(request.labels).toSorted(([a], [b]) => (a < b ? -1 : 1));
  const ordered = { ...request, labels };
  return JSON.stringify(Object.fromEntries([...names].map((name) => [name, ordered[name]])));
}
