import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { ModelResponse } from '../model/response.ts';

type Part = Exclude<LanguageModelV4Message['content'], string>[number] | ModelResponse['parts'][number];

/** Converts messages to the form of the GenAI conventions, for content capture. The content of a file is left out. */
export function toGenAIMessages(messages: { role: string; content: string | Part[] }[], finish?: string): unknown {
  return messages.map(({ role, content }) => ({
    role,
    parts: typeof content === 'string' ? [{ type: 'text', content }] : content.map(toGenAIPart),
    finish_reason: finish,
  }));
}

function toGenAIPart(part: Part): object {
  switch (part.type) {
    case 'text':
    case 'reasoning':
      return { type: part.type, content: part.text };
    case 'tool-call':
      return { type: 'tool_call', id: part.toolCallId, name: part.toolName, arguments: part.input };
    case 'tool-result':
      return { type: 'tool_call_response', id: part.toolCallId, response: 'value' in part.output && part.output.value };
    default:
      return { type: part.type };
  }
}
