// Turns the user's choice of model into one that is ready to call.
import type { JSONObject } from '@ai-sdk/provider';
import { isSecretName } from '../core/secrets.ts';
import type { request } from '../net/http.ts';
import type { Config, ModelConfig, ProviderConfig } from '../options/config/schema.ts';
import type { ModelChoice } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import { withTimeout } from '../util/abort.ts';
import type { Env } from '../util/env.ts';
import { getLearned, type Learned } from './learned.ts';
import type { Model, ServerDetector } from './model.ts';
import { describeModel } from './prices.ts';
import type { Provider, ProviderContext, ProviderSettings } from './provider.ts';
import { defaultProvider, dialects, findBuiltInProvider, providers } from './providers/index.ts';
import { ModelTransport } from './transport.ts';

/** How long a model object may take to produce its headers, for which it may have to fetch a token. */
const MAX_HEADERS_MS = 3000;

/** The last adapter that was made for a model, with the settings that it holds as JSON. It goes when `Learned` does. */
const sharedAdapters = new WeakMap<
  Learned,
  { settings: string; adapter: Model['adapter']; transport: ModelTransport }
>();

/**
 * Fails before any request is made: `invalid_input` for a bad name or setting, and `auth` for a missing key. With
 * `replay`, the model sends nothing, and reads the responses that this function gives it.
 */
export async function resolveModel(
  choice: ModelChoice,
  config: Config,
  env: Env,
  replay?: typeof request,
): Promise<Model> {
  if (typeof choice !== 'string') return resolveModelObject(choice, config);
  const { providerID, modelKey, configured, modelConfig, modelID } = lookUpModel(choice, config);
  if (!replay) refuseDisabled(providerID, modelKey, config);
  const facts = await describeModel(providerID, modelID, modelConfig);
  const family = chooseFamily(modelID, modelConfig);
  const general = findProvider(providerID, configured);
  const provider = { ...general, ...general.forModel?.(family) };
  const given = readSettings(provider, configured, env);
  const learned = getLearned(choice, given.baseURL, given.resourceName, provider.npm, modelConfig);
  const sharedAs = provider.sharesAdapter && !replay ? JSON.stringify(given) : undefined;
  const earlier = sharedAdapters.get(learned);
  const shared = earlier?.settings === sharedAs ? earlier : undefined;
  const transport = shared?.transport ?? new ModelTransport(dialects, replay, provider.wire);
  const settings: ProviderSettings = {
    ...given,
    name: providerID,
    // Adapters declare that they need all of `fetch`, but use only the part that `ModelTransport.fetch` describes.
    fetch: transport.fetch.bind(transport) as unknown as typeof fetch,
  };
  const keySource = checkKey(provider, settings, env);
  const server = parseServerURL(settings);

  const context: ProviderContext = {
    env,
    family,
    modelConfig,
    transport,
    inspectChunk(chunk) {
      for (const detector of detectors) detector.inspectChunk(chunk);
    },
  };
  const detectors: ServerDetector[] = Object.values(providers)
    .filter(({ system }) => !replay && system !== provider.system)
    .flatMap((other) => other.createDetector?.(modelID, settings, context) ?? []);
  const adapter = shared?.adapter ?? (await provider.create(modelID, settings, context));
  if (sharedAs) sharedAdapters.set(learned, { settings: sharedAs, adapter, transport });
  const namespace = provider.namespace ?? providerID.replace(/\..*/, '');
  return {
    name: choice,
    providerID,
    modelID,
    family,
    wire: provider.wire,
    learned,
    adapter,
    transport,
    detectors,
    system: provider.system,
    server,
    keySource,
    keyCheck: describeKeyCheck(provider, settings),
    usesIdentity: provider.keyless === 'identity' && !settings.apiKey,
    normalFinish: configured?.normal_finish,
    options: async (asked) => ({
      [namespace]: { ...(await provider.options?.(family, asked)), ...(modelConfig?.options as JSONObject) },
    }),
    cacheMarks: provider.cacheMarks,
    maxOutputTokens: modelConfig?.limit?.output,
    answerLimit: async (reasoning) => provider.answerLimit?.(family, reasoning, modelConfig?.limit?.output),
    ...facts,
    readBilledCost: provider.readBilledCost,
  };
}

/** The provider's and the model's names as spans and metrics give them. It needs no key, and throws for a bad name. */
export function identifyModel(name: string, config: Config): Pick<Model, 'system' | 'modelID'> {
  const { providerID, configured, modelID } = lookUpModel(name, config);
  return { system: findProvider(providerID, configured).system, modelID };
}

/** The parts of `PROVIDER/MODEL`, and what config says of each. */
interface ModelEntry {
  providerID: string;
  modelKey: string;
  modelID: string;
  configured: ProviderConfig | undefined;
  modelConfig: ModelConfig | undefined;
}

function lookUpModel(name: string, config: Config): ModelEntry {
  const [, providerID, modelKey] = /^([^/]+)\/(.+)$/.exec(name) ?? [];
  if (!providerID || !modelKey) {
    throw new Failure('invalid_input', `"${name}" is not PROVIDER/MODEL. Try -m anthropic/claude-sonnet-5-5.`);
  }
  const configured = getOwn(config.provider, providerID);
  const modelConfig = getOwn(configured?.models, modelKey);
  return { providerID, modelKey, modelID: modelConfig?.id ?? modelKey, configured, modelConfig };
}

/** A built-in provider's settings, from config and the environment. It throws if its key or base URL is damaged. */
export function resolveSettings(providerID: string, config: Config, env: Env): Partial<ProviderSettings> {
  const provider = providers[providerID]!;
  const settings = { ...readSettings(provider, getOwn(config.provider, providerID), env), name: providerID };
  if (settings.apiKey ?? settings.authToken) checkKey(provider, settings, env);
  parseServerURL(settings);
  return settings;
}

/** A family such as `claude` or `claude-sonnet` has no version, and adapters take it for a new model if it is spelt like one. */
function chooseFamily(modelID: string, { family }: ModelConfig = {}): string {
  if (!family || modelID.includes(family)) return modelID;
  return /^(claude|anthropic)$/i.test(family) ? 'claude-latest' : family;
}

function getOwn<T>(table: Record<string, T> | undefined, key: string): T | undefined {
  return table && Object.hasOwn(table, key) ? table[key] : undefined;
}

function findProvider(id: string, configured: ProviderConfig | undefined): Provider {
  const builtIn = findBuiltInProvider(id);
  if (builtIn && (!configured?.npm || configured.npm === builtIn.npm || builtIn.ignoresNpm)) return builtIn;
  if (!configured) {
    const names = Object.keys(providers).join(', ');
    throw new Failure('invalid_input', `There is no provider "${id}". Use one of ${names}, or define it in config.`);
  }
  const adapters = Object.values(providers).filter((provider) => provider.npm);
  const adapter = adapters.find(({ npm }) => npm === (configured.npm ?? defaultProvider.npm));
  if (!adapter) {
    const names = adapters.map(({ npm }) => npm).join(', ');
    throw new Failure('invalid_input', `provider.${id}.npm must be one of ${names}.`);
  }
  if (adapter.needsBaseURL && !configured.options?.baseURL) {
    throw new Failure('invalid_input', `Set provider.${id}.options.baseURL in config.`);
  }
  // A provider of the user's own borrows an adapter, but never the key that was meant for the adapter's maker.
  return { ...adapter, variables: builtIn?.variables ?? {} };
}

function readSettings(provider: Provider, configured: ProviderConfig | undefined, env: Env): Partial<ProviderSettings> {
  const fromEnv = Object.entries(provider.variables).map(([setting, variables]) => [
    setting,
    variables.map((variable) => env[variable]?.trim()).find(Boolean),
  ]);
  const settings: Partial<ProviderSettings> = { ...Object.fromEntries(fromEnv), ...configured?.options };
  // An adapter refuses a key and a token together. The key is used, unless only the token comes from config.
  if (configured?.options?.authToken && !configured.options.apiKey) delete settings.apiKey;
  if (settings.apiKey) delete settings.authToken;
  const baseURL = settings.baseURL ?? provider.baseURL;
  return { ...settings, baseURL: baseURL && (provider.parseBaseURL?.(baseURL) ?? baseURL) };
}

/** Throws if the key is missing or damaged, and returns the name of the place where the user gives it. */
function checkKey(provider: Provider, settings: Omit<ProviderSettings, 'fetch'>, env: Env): string | undefined {
  const { keyless, variables, identityVariables } = provider;
  if (keyless === 'always') return undefined;
  const setting = settings.authToken ? 'authToken' : 'apiKey';
  const { name, [setting]: key } = settings;
  const keySource = variables[setting]?.[0] ?? `provider.${name}.options.${setting}`;
  if (!key && (!keyless || identityVariables?.every((variable) => !env[variable]))) {
    const identity = identityVariables ? `, or one of ${identityVariables.join(', ')} for a cloud identity` : '';
    throw new Failure('auth', `No key for ${name}. Set ${keySource}${identity}.`);
  }
  if (/[^ -~]/.test(key ?? '')) {
    throw new Failure('auth', `${keySource} holds a character that no key has. Copy the key again.`);
  }
  return keySource;
}

function parseServerURL({ name, baseURL }: Omit<ProviderSettings, 'fetch'>): URL | undefined {
  if (!baseURL) return undefined;
  if (/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL)) return new URL(baseURL);
  throw new Failure('invalid_input', `The base URL of ${name} is not a URL. Write it like https://example.com/v1.`);
}

function refuseDisabled(providerID: string, model: string, config: Config): void {
  const { whitelist, blacklist } = getOwn(config.provider, providerID) ?? {};
  const [key] =
    Object.entries({
      enabled_providers: config.enabled_providers?.includes(providerID) === false,
      disabled_providers: config.disabled_providers?.includes(providerID),
      [`provider.${providerID}.whitelist`]: whitelist?.includes(model) === false,
      [`provider.${providerID}.blacklist`]: blacklist?.includes(model),
    }).find(([, excludes]) => excludes) ?? [];
  if (key)
    throw new Failure('invalid_input', `${key} in config rules out ${providerID}/${model}. Choose another model.`);
}

/** Prepares an AI SDK model that a library user made. */
async function resolveModelObject(model: Exclude<ModelChoice, string>, config: Config): Promise<Model> {
  const { wrapLanguageModel } = await import('ai');
  const providerID = model.provider.replace(/\..*/, '');
  const modelID = model.modelId;
  const modelConfig = getOwn(getOwn(config.provider, providerID)?.models, modelID);
  const facts = await describeModel(providerID, modelID, modelConfig);
  // Wrapping brings a model of an older specification up to the current one.
  const adapter = wrapLanguageModel({ model, middleware: {} });
  const { system = providerID, readBilledCost } = findBuiltInProvider(providerID) ?? {};
  const keys = await findKeys(model);
  return {
    name: `${providerID}/${modelID}`,
    providerID,
    modelID,
    family: chooseFamily(modelID, modelConfig),
    learned: { workarounds: new Set() },
    system,
    adapter,
    keys,
    ...facts,
    readBilledCost,
  };
}

/** The AI SDK has no interface for a model's key, but its adapters keep their request headers in `config.headers`. */
async function findKeys(model: object): Promise<string[]> {
  const { headers } = Object((model as { config?: unknown }).config) as { headers?: unknown };
  const readHeaders = async (): Promise<unknown> => (typeof headers === 'function' ? headers() : headers);
  // Whatever keeps the headers from us, such as a missing key, is reported when the model is called.
  const found = await withTimeout(MAX_HEADERS_MS, new Error(), new AbortController().signal, readHeaders).catch(
    () => {},
  );
  return Object.entries(found ?? {}).flatMap(([name, value]) =>
    isSecretName(name) && typeof value === 'string' ? value : [],
  );
}

function describeKeyCheck({ keyCheck }: Provider, settings: ProviderSettings): Model['keyCheck'] {
  const { apiKey, authToken, baseURL, headers } = settings;
  if (!keyCheck || !baseURL) return undefined;
  const key = apiKey ? { [keyCheck.header]: `${keyCheck.prefix ?? ''}${apiKey}` } : {};
  return {
    url: `${baseURL.replace(/\/$/, '')}/${keyCheck.path}`,
    headers: { ...keyCheck.headers, ...key, ...(authToken && { authorization: `Bearer ${authToken}` }), ...headers },
  };
}
