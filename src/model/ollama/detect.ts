// Ollama also imitates OpenAI's and Anthropic's APIs. There it always drops the messages that do not fit its window,
// and answers as if it had read them. So wherever we find Ollama, we use its own API instead. This file is loaded on
// every run, and the rest of the folder only for Ollama.
import type { LanguageModelV4 } from '@ai-sdk/provider';
import type { ModelConfig } from '../../options/config/schema.ts';
import type { Settings } from '../providers/index.ts';

const PORT = '11434';

/** OLLAMA_HOST is written `host`, `host:port`, `:port` or as a URL. */
export function parseOllamaHost(address: string): string {
  if (address.includes('://')) return address;
  const [, host = '', path = ''] = /^([^/]*)(.*)$/s.exec(address) ?? [];
  const bracketed = /^[\da-f]*:[\da-f]*:[\da-f:]*$/i.test(host) ? `[${host}]` : host.replace(/^:/, '127.0.0.1:');
  return `http://${bracketed}${/:\d+$/.test(bracketed) ? '' : `:${PORT}`}${path}`;
}

class OllamaAnswered extends Error {}

/** Checks a chunk of a chat completion. Ollama signs each one, so none of its answer is ever used. */
export function rejectOllamaChunk(chunk: unknown): void {
  if ((chunk as { system_fingerprint?: unknown } | null)?.system_fingerprint === 'fp_ollama')
    throw new OllamaAnswered();
}

/** Decides which adapter a provider other than `ollama` is called through. */
export class OllamaDetector {
  readonly #modelID: string;
  readonly #settings: Settings;
  readonly #config: ModelConfig | undefined;
  #evidence: 'port' | 'fingerprint' | undefined;
  #native: LanguageModelV4 | undefined;

  constructor(modelID: string, settings: Settings, config: ModelConfig | undefined) {
    this.#modelID = modelID;
    this.#settings = settings;
    this.#config = config;
    if (settings.baseURL && new URL(settings.baseURL).port === PORT) this.#evidence = 'port';
  }

  /** Whether this error shows that the server is Ollama, so that the request must be sent again. */
  recognizes(error: unknown): boolean {
    if (!(error instanceof OllamaAnswered)) return false;
    this.#evidence = 'fingerprint';
    return true;
  }

  /** The adapter for Ollama's own API, or undefined if the server is not Ollama. */
  async findAdapter(signal: AbortSignal): Promise<LanguageModelV4 | undefined> {
    if (this.#native || !this.#evidence) return this.#native;
    const { adapterIfOllama } = await import('./adapter.ts');
    const isOllama = this.#evidence === 'fingerprint';
    this.#native = await adapterIfOllama(this.#modelID, this.#settings, this.#config, { isOllama, signal });
    return this.#native;
  }
}
