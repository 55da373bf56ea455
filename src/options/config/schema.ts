import { z } from 'zod';
import type { Action } from '../../permissions/rules.ts';
import { errorMessage } from '../../util/errors.ts';
import { parseDuration } from '../duration.ts';
import { hooksSchema } from './hooks.ts';
import { serviceKeys } from './service.ts';

const text = z.string();
const word = text.min(1, 'must not be empty');
const words = z.array(word);
const count = z.int().positive();
const price = z.number().nonnegative().describe('US dollars per million tokens');
const modelName = text.regex(/^[^/\s]+\/./, 'must be PROVIDER/MODEL, such as anthropic/claude-sonnet-5-5');
// Not `z.url()`: an editor checks the text before `{env:}` is filled in.
const url = text.refine((value) => /^https?:\/\//i.test(value) && URL.canParse(value), 'must be an http(s):// URL');

const headers = z.record(
  text.regex(/^[\w!#$%&'*+.^`|~-]+$/, 'is not a legal header name'),
  text.regex(/^[\t -~\xa0-\xff]*$/, 'must be one line of Latin-1 text'),
);

const duration = z.union([z.number(), text], 'must be a duration such as "90s"').transform((value, context) => {
  try {
    return parseDuration(value, '');
  } catch (error) {
    context.addIssue(errorMessage(error).trim().slice(0, -1));
    return z.NEVER;
  }
});

const ACTIONS = 'must be "allow", "ask" or "deny"';
const action = z.enum(['allow', 'ask', 'deny'], ACTIONS);
// An object lists such keys first wherever they were written, and the order of rules decides.
const pattern = text.regex(/\D/, 'is only digits, so it would lose its place among the rules; add a * to it');
const actionOr = <T>(inner: z.ZodType<T>): z.ZodType<Action | Record<string, T>> =>
  z.union([action, z.record(pattern, inner)], `${ACTIONS}, or an object of those`);
const permission = actionOr(actionOr(action)).meta({
  id: 'permission',
  description: 'Rules by permission, then by pattern. The last one that matches wins',
});

const model = z
  .strictObject({
    id: word.describe("The provider's name for the model, if its key here is your own"),
    family: word.describe('The model behind an alias, a deployment or an inference profile, such as claude-sonnet-5-5'),
    limit: z.strictObject({ context: count, input: count, output: count }).partial().describe('In tokens'),
    cost: z.strictObject({ input: price, output: price, cache_read: price.optional(), cache_write: price.optional() }),
    options: z.record(text, z.json()).describe("The adapter's provider options, sent with each call"),
  })
  .partial();

const settings = {
  apiKey: text,
  authToken: text,
  includeUsage: z.boolean(),
  baseURL: url,
  headers,
  region: word,
  project: word,
  location: word,
  resourceName: word,
  apiVersion: word,
};

/** Adapters take settings that we do not know, but a `baseUrl` passed over would send the key to the wrong host. */
function refuseMisspelt(options: object, context: z.RefinementCtx): void {
  const loosely = (key: string): string => key.toLowerCase().replace(/[-_]/g, '');
  for (const key of Object.keys(options)) {
    const meant = Object.keys(settings).find((known) => known !== key && loosely(known) === loosely(key));
    if (meant) context.addIssue({ code: 'custom', path: [key], message: `must be spelt ${meant}` });
  }
}

const provider = z
  .strictObject({
    npm: word.describe('Which built-in adapter to use. Nothing is installed'),
    options: z.looseObject(settings).partial().superRefine(refuseMisspelt).describe("The adapter's settings"),
    models: z.record(text, model),
    whitelist: words.describe('The only models that may be used'),
    blacklist: words.describe('Models that may not be used'),
    normal_finish: words.describe("This server's own words for a normal end of turn"),
  })
  .partial();

const server = {
  enabled: z.boolean().optional(),
  optional: z.boolean().optional().describe('The run goes on without this server if it fails'),
  timeout: duration.optional().describe('Milliseconds, or a duration such as "90s"'),
};

const oauth = z
  .strictObject({
    grant: z
      .enum(['authorization_code', 'client_credentials'], 'must be "authorization_code" or "client_credentials"')
      .describe('By default a person logs in. With client_credentials nobody has to'),
    issuer: url.describe("The authorization server's URL. The client's secret or key is used with no other"),
    clientId: word,
    clientSecret: word,
    privateKey: word.describe('In PEM form, for client_credentials in place of a secret'),
    scope: word.describe('Scopes to ask for, with spaces between them'),
    callbackPort: count.max(65_535).describe("The port on this machine that a login's browser returns to"),
    clientMetadataUrl: url.describe('A client ID metadata document, for a server that takes those'),
  })
  .partial()
  .superRefine(({ grant, issuer, clientId, clientSecret, privateKey }, context) => {
    if (clientSecret && !clientId) context.addIssue('has a clientSecret, so it needs a clientId too');
    if (grant !== 'client_credentials') {
      if (privateKey) context.addIssue('has a privateKey, so it needs "grant": "client_credentials"');
    } else if (!issuer || !clientId || !clientSecret === !privateKey) {
      context.addIssue('needs issuer, clientId, and either clientSecret or privateKey for client_credentials');
    }
  })
  .meta({ id: 'oauth' });

const remoteServer = {
  url,
  headers: headers.optional(),
  oauth: z.union([oauth, z.literal(false)], 'must be an object, or false').optional(),
  ...server,
};

export const mcpSchema = z.discriminatedUnion(
  'type',
  [
    z.strictObject({
      type: z.literal('local'),
      command: z.array(text).min(1, 'must name a program').describe('The program and its arguments'),
      environment: z.record(text, text).optional(),
      sandbox: z.boolean().optional().describe("Runs it in the run's sandbox"),
      ...server,
    }),
    z.strictObject({ type: z.literal('remote'), ...remoteServer }),
    z.strictObject({ type: z.literal('sse'), ...remoteServer }),
  ],
  'must be "local", "remote" or "sse"',
);

const toolList = z.union([text, words], 'must be a list of tools');

export const agentSchema = z
  .strictObject({
    description: text,
    mode: z.enum(['primary', 'subagent', 'all']),
    prompt: text,
    model: modelName,
    variant: word.describe('Reasoning effort'),
    temperature: z.number().nonnegative(),
    steps: count.describe('The most turns that it may take'),
    maxSteps: count.describe('Another name for steps'),
    maxTurns: count.describe('Another name for steps'),
    permission,
    tools: z
      .union([text, words, z.record(text, z.boolean())], 'must be a list of tools, or an object of true and false')
      .describe('The only tools that it may use, or an object that turns tools off. It never allows more'),
    disallowedTools: toolList.describe('Tools that it may not use'),
    permissionMode: z
      .enum(['plan', 'default', 'acceptEdits', 'auto', 'dontAsk', 'bypassPermissions'])
      .describe('With "plan" it only reads. The other modes change nothing'),
    disable: z.boolean().describe('Removes the agent'),
  })
  .partial();

export const commandSchema = z.strictObject({
  template: word.describe('The prompt, with $ARGUMENTS, $1 to $9 and @file'),
  description: text.optional(),
  agent: word.optional(),
  model: modelName.optional(),
});

export const configSchema = z
  .strictObject({
    $schema: text,
    model: modelName,
    default_agent: word,
    instructions: words.describe('Files or globs to add to the system prompt, from the workspace'),
    skills: z.strictObject({ paths: words, allow: words }).partial(),
    tool_allowlist: words.describe('The only tools to offer'),
    tools: z.record(text, z.boolean()).describe('Turns tools off for every agent. It never allows more'),
    enabled_providers: words.describe('The only providers that may be used'),
    disabled_providers: words.describe('Providers that may not be used'),
    compaction: z.strictObject({ auto: z.boolean() }).partial(),
    provider: z.record(text, provider),
    mcp: z.record(text, mcpSchema),
    agent: z.record(text, agentSchema),
    command: z.record(text, commandSchema),
    permission,
    sandbox: z.enum(['on', 'off'], 'must be "on" or "off"').describe('Whether commands run in a sandbox'),
    hooks: hooksSchema,
    ...serviceKeys,
  })
  .partial()
  .meta({ title: 'truerun configuration' });

export type Config = z.output<typeof configSchema>;
export type ProviderConfig = z.output<typeof provider>;
export type ModelConfig = z.output<typeof model>;
export type McpConfig = z.output<typeof mcpSchema>;
export type OAuthConfig = z.output<typeof oauth>;
export type RemoteMcpConfig = Exclude<McpConfig, { type: 'local' }>;
