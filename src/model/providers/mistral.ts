import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { Dialect } from '../dialect.ts';

const MISTRAL_MODEL = /(mi|mini|magi|dev|code)stral|[mp]ixtral/i;

/** Mistral has no adapter here. Its models are reached through a compatible server, Ollama, OpenRouter or a cloud. */
export const mistralDialect: Dialect = {
  finishWords: { cut: ['model_length'] },
  // These models refuse a message from the user straight after a tool's result.
  adaptHistory(modelID, messages) {
    if (!MISTRAL_MODEL.test(modelID)) return messages;
    const filler: LanguageModelV4Message = { role: 'assistant', content: [{ type: 'text', text: 'Noted.' }] };
    return messages.flatMap((message, at) =>
      message.role === 'user' && messages[at - 1]?.role === 'tool' ? [filler, message] : message,
    );
  },
};
