import type { LanguageModelV4Message } from '@ai-sdk/provider';
import type { Reply } from '../model/reply.ts';

type Part = Exclude<LanguageModelV4Message['content'], string>[number] | Reply['parts'][number];

/** Messages as the GenAI conventions write them, for content capture. Files are named, not copied. */
export function conventionalMessages(messages: { role: string; content: string | Part[] }[], finish?: string): unknown {
  return messages.map(({ role, content }) => ({
    role,
    parts: typeof content === 'string' ? [{ type: 'text', content }] : content.map(conventionalPart),
    finish_reason: finish,
  }));
}

function conventionalPart(part: Part): object {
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
