// Ollama also imitates OpenAI's and Anthropic's APIs. There it always drops the messages that do not fit its window,
// and answers as if it had read them. So wherever we find Ollama, we use its own API instead. This file is loaded on
// every run, and the rest of the folder only for Ollama.
import type { LanguageModelV4 } from '@ai-sdk/provider';
import type { ServerDetector } from '../../model.ts';
import type { Provider, ProviderContext, ProviderSettings } from '../../provider.ts';

const PORT = '11434';

export const ollama: Provider = {
  npm: 'ai-sdk-ollama',
  ignoresNpm: true,
  system: 'ollama',
  variables: { apiKey: ['OLLAMA_API_KEY'], baseURL: ['OLLAMA_BASE_URL', 'OLLAMA_HOST'] },
  keyless: 'anonymous',
  baseURL: `http://127.0.0.1:${PORT}`,
  parseBaseURL: parseOllamaHost,
  create: async (modelID, settings, context) =>
    (await import('./adapter.ts')).createOllamaModel(modelID, settings, context),
  createDetector,
  dialect: {
    // Both can come with status 500.
    errors: { tooLarge: /input length exceeds the context length/, rejected: /missing data required for image input/ },
    usageFields: { outputTokens: 'eval_count' },
  },
};

/** OLLAMA_HOST is written `host`, `host:port`, `:port` or as a URL. */
export function parseOllamaHost(address: string): string {
  if (address.includes('://')) return address;
  const [, host = '', path = ''] = /^([^/]*)(.*)$/s.exec(address) ?? [];
  const bracketed = /^[\da-f]*:[\da-f]*:[\da-f:]*$/i.test(host) ? `[${host}]` : host.replace(/^:/, '127.0.0.1:');
  return `http://${bracketed}${/:\d+$/.test(bracketed) ? '' : `:${PORT}`}${path}`;
}

class OllamaAnswered extends Error {}

/** Ollama is suspected by its port, and known by the fingerprint on each chunk of a chat completion. */
function createDetector(modelID: string, settings: ProviderSettings, context: ProviderContext): ServerDetector {
  const isOllamaPort = !!settings.baseURL && URL.canParse(settings.baseURL) && new URL(settings.baseURL).port === PORT;
  let hasFingerprint = false;
  let adapter: LanguageModelV4 | undefined;
  return {
    inspectChunk(chunk) {
      if ((chunk as { system_fingerprint?: unknown } | null)?.system_fingerprint === 'fp_ollama')
        throw new OllamaAnswered();
    },
    recognizes(error) {
      const isOllama = error instanceof OllamaAnswered;
      hasFingerprint ||= isOllama;
      return isOllama;
    },
    async findAdapter(signal) {
      if (adapter || !(isOllamaPort || hasFingerprint)) return adapter;
      const { createModelIfOllama } = await import('./adapter.ts');
      adapter = await createModelIfOllama(modelID, settings, context, { isOllama: hasFingerprint, signal });
      return adapter;
    },
  };
}
