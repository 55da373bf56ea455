import type { JSONObject } from '@ai-sdk/provider';
import type { Config, ProviderConfig } from '../options/config/schema.ts';
import type { ModelChoice } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import type { Env } from '../util/env.ts';
import type { Model } from './model.ts';
import { OllamaDetector } from './ollama/detect.ts';
import { describeModel } from './prices.ts';
import { type Provider, providers, type Settings } from './providers/index.ts';
import { modelFetch } from './transport.ts';

/** Fails before any request is made: `invalid_input` for a bad name or setting, and `auth` for a missing key. */
export async function resolveModel(choice: ModelChoice, config: Config, env: Env): Promise<Model> {
  if (typeof choice !== 'string') return fromObject(choice, config);
  const [, providerID, modelID] = /^([^/]+)\/(.+)$/.exec(choice) ?? [];
  if (!providerID || !modelID) {
    throw new Failure('invalid_input', `"${choice}" is not PROVIDER/MODEL. Try -m anthropic/claude-sonnet-5-5.`);
  }
  const configured = own(config.provider, providerID);
  const modelConfig = own(configured?.models, modelID);
  const { contextWindow, costOf } = await describeModel(providerID, modelID, modelConfig);
  const known = { name: choice, providerID, modelID, contextWindow, costOf };
  if (providerID === 'script') {
    const { scriptModel } = await import('./script.ts');
    return { ...known, system: 'script', adapter: scriptModel(modelID) };
  }

  const row = providerOf(providerID, configured);
  const provider = modelID.includes('claude') ? { ...row, ...row.forClaude } : row;
  const settings = settingsOf(providerID, provider, configured, env);
  const keySource = provider.variables.apiKey?.[0] ?? `provider.${providerID}.options.apiKey`;
  const signs = provider.identityVariables;
  if (!settings.apiKey && (!provider.keyless || signs?.every((variable) => !env[variable]))) {
    const identity = signs ? `, or one of ${signs.join(', ')} for a cloud identity` : '';
    throw new Failure('auth', `No key for ${providerID}. Set ${keySource}${identity}.`);
  }
  if (/[^ -~]/.test(settings.apiKey ?? '')) {
    throw new Failure('auth', `${keySource} holds a character that no key has. Copy the key again.`);
  }
  const namespace = provider.namespace ?? providerID.replace(/\..*/, '');
  return {
    ...known,
    keySource,
    usesIdentity: provider.keyless === 'identity' && !settings.apiKey,
    system: provider.system,
    server: serverOf(settings),
    normalFinish: configured?.normal_finish,
    options: async (wish) => ({
      [namespace]: { ...(await provider.options?.(modelID, wish)), ...(modelConfig?.options as JSONObject) },
    }),
    cacheMarks: provider.cacheMarks,
    maxOutputTokens: modelConfig?.limit?.output,
    answerLimit: async (wish) => provider.answerLimit?.(modelID, wish, modelConfig?.limit?.output),
    adapter: await provider.create(modelID, settings, env, modelConfig),
    ollamaDetector: provider.system === 'ollama' ? undefined : new OllamaDetector(modelID, settings, modelConfig),
  };
}

function own<T>(table: Record<string, T> | undefined, key: string): T | undefined {
  return table && Object.hasOwn(table, key) ? table[key] : undefined;
}

function providerOf(id: string, configured: ProviderConfig | undefined): Provider {
  const builtIn = own(providers, id);
  // Ollama is always called through its own API, whichever adapter a config names for it.
  if (builtIn && (!configured?.npm || configured.npm === builtIn.npm || id === 'ollama')) return builtIn;
  if (!configured) {
    const names = [...Object.keys(providers), 'script'].join(', ');
    throw new Failure('invalid_input', `There is no provider "${id}". Use one of ${names}, or define it in config.`);
  }
  const adapters = Object.values(providers).filter((provider) => provider.npm);
  const adapter = adapters.find(({ npm }) => npm === (configured.npm ?? '@ai-sdk/openai-compatible'));
  if (!adapter) {
    const names = adapters.map(({ npm }) => npm).join(', ');
    throw new Failure('invalid_input', `provider.${id}.npm must be one of ${names}.`);
  }
  if (!configured.options?.baseURL && adapter.create === providers['openai-compatible']?.create) {
    throw new Failure('invalid_input', `Set provider.${id}.options.baseURL in config.`);
  }
  // A provider of the user's own borrows an adapter, but never the key that was meant for the adapter's maker.
  return { ...adapter, variables: builtIn?.variables ?? {} };
}

function settingsOf(name: string, provider: Provider, configured: ProviderConfig | undefined, env: Env): Settings {
  const fromEnv = Object.entries(provider.variables).map(([setting, variables]) => [
    setting,
    variables.map((variable) => env[variable]?.trim()).find(Boolean),
  ]);
  const settings = { ...Object.fromEntries(fromEnv), ...configured?.options, name, fetch: modelFetch } as Settings;
  const baseURL = settings.baseURL ?? provider.baseURL;
  return { ...settings, baseURL: baseURL && (provider.parseBaseURL?.(baseURL) ?? baseURL) };
}

function serverOf({ name, baseURL }: Settings): URL | undefined {
  if (!baseURL) return undefined;
  if (/^https?:\/\//i.test(baseURL) && URL.canParse(baseURL)) return new URL(baseURL);
  throw new Failure('invalid_input', `The base URL of ${name} is not a URL. Write it like https://example.com/v1.`);
}

async function fromObject(model: Exclude<ModelChoice, string>, config: Config): Promise<Model> {
  const { wrapLanguageModel } = await import('ai');
  const providerID = model.provider.replace(/\..*/, '');
  const modelID = model.modelId;
  const modelConfig = own(own(config.provider, providerID)?.models, modelID);
  const { contextWindow, costOf } = await describeModel(providerID, modelID, modelConfig);
  // Wrapping brings a model of an older specification up to the current one.
  const adapter = wrapLanguageModel({ model, middleware: {} });
  const system = own(providers, providerID)?.system ?? providerID;
  return { name: `${providerID}/${modelID}`, providerID, modelID, system, adapter, contextWindow, costOf };
}
