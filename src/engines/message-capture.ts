// Messages and tools in the form of the GenAI conventions, for content capture.
import type {
  LanguageModelV4FunctionTool,
  LanguageModelV4Message,
  LanguageModelV4ToolResultOutput,
} from '@ai-sdk/provider';
import { toGenAIFinish } from '../core/attributes.ts';
import type { GenAIMessage } from '../core/facts.ts';
import type { ModelResponse } from '../model/response.ts';

type Part = Exclude<LanguageModelV4Message['content'], string>[number] | ModelResponse['parts'][number];

/** The content of a file is left out. Each tool result is a message of its own, since Phoenix shows only one in each. */
export function toGenAIMessages(
  messages: { role: string; content: string | Part[] }[],
  finish?: string,
): GenAIMessage[] {
  return messages.flatMap(({ role, content }) => {
    const parts = typeof content === 'string' ? [{ type: 'text', content }] : content.map(toGenAIPart);
    const results = parts.filter(({ type }) => type === 'tool_call_response');
    const rest = parts.filter(({ type }) => type !== 'tool_call_response');
    const own = { role, parts: rest, finish_reason: finish && toGenAIFinish(finish) };
    return [...results.map((result) => ({ role: 'tool', parts: [result] })), ...(rest[0] || !results[0] ? [own] : [])];
  });
}

function toGenAIPart(part: Part): GenAIMessage['parts'][number] {
  switch (part.type) {
    case 'text':
    case 'reasoning':
      return { type: part.type, content: part.text };
    case 'tool-call':
      return { type: 'tool_call', id: part.toolCallId, name: part.toolName, arguments: part.input };
    case 'tool-result':
      return { type: 'tool_call_response', id: part.toolCallId, response: readOutput(part.output) };
    default:
      return { type: part.type };
  }
}

function readOutput(output: LanguageModelV4ToolResultOutput): unknown {
  if (output.type === 'execution-denied') return output.reason ?? '';
  if (output.type !== 'content') return output.value;
  return output.value.map((part) => (part.type === 'text' ? part.text : `[${part.type}]`)).join('\n');
}

export function toGenAITools(
  tools: (Pick<LanguageModelV4FunctionTool, 'name'> & Partial<LanguageModelV4FunctionTool>)[],
): object[] {
  return tools.map(({ name, description, inputSchema }) => ({
    type: 'function',
    name,
    description,
    parameters: inputSchema,
  }));
}
