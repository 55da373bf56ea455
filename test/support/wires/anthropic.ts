// Anthropic's Messages API.
import {
  append,
  deltas,
  event,
  type Failure,
  finishWord,
  type Format,
  fragments,
  minus,
  textOf,
  type View,
} from './wire.ts';

const words = { stop: 'end_turn', 'tool-calls': 'tool_use', length: 'max_tokens', 'content-filter': 'refusal' };

const errorTypes: Record<number, string> = {
  400: 'invalid_request_error',
  401: 'authentication_error',
  402: 'billing_error',
  403: 'permission_error',
  404: 'not_found_error',
  413: 'request_too_large',
  429: 'rate_limit_error',
  504: 'timeout_error',
  529: 'overloaded_error',
};

// This wire has no code apart from the type, so a scripted code takes the type's place.
const errorBody = ({ message, code, type, status = 500 }: Failure) => ({
  type: 'error',
  error: { type: type ?? code ?? errorTypes[status] ?? 'api_error', message },
});

const blocksOf = (content: any): any[] => (typeof content === 'string' ? [{ type: 'text', text: content }] : content);

export const anthropic: Format = {
  envPrefix: 'ANTHROPIC',
  basePath: '/v1',
  route: /\/messages$/,
  legalId: /^[\w-]+$/,
  ping: event('ping'),
  errorBody,
  errorFrame: (failure) => event('error', errorBody(failure)),

  frames({ serial, model, text, reasoning, signature, calls, finish, usage, usageTwice }) {
    const counts = usage && {
      input_tokens: minus(minus(usage.input, usage.cacheRead), usage.cacheWrite),
      cache_read_input_tokens: usage.cacheRead,
      cache_creation_input_tokens: usage.cacheWrite,
      output_tokens: usage.output,
    };
    // The opening count of output is a placeholder, which the closing one replaces.
    const opening = counts && { ...counts, output_tokens: counts.output_tokens && 1 };
    const message = { id: `msg_${serial}`, type: 'message', role: 'assistant', model, content: [], stop_reason: null };
    const parts = [[event('message_start', { message: { ...message, usage: opening } })]];

    let index = 0;
    const delta = (type: string, field: string, pieces: string[]) =>
      deltas(pieces, (piece) => event('content_block_delta', { index, delta: { type, [field]: piece } }));
    const block = (content_block: object, ...middle: string[][]) => {
      parts.push([event('content_block_start', { index, content_block })], ...middle);
      parts.push([event('content_block_stop', { index: index++ })]);
    };
    if (reasoning.length) {
      const signed = delta('signature_delta', 'signature', [signature]);
      block({ type: 'thinking', thinking: '', signature: '' }, delta('thinking_delta', 'thinking', reasoning), signed);
    }
    if (text.length) block({ type: 'text', text: '' }, delta('text_delta', 'text', text));
    for (const { id, name, json } of calls) {
      block({ type: 'tool_use', id, name, input: {} }, delta('input_json_delta', 'partial_json', fragments(json)));
    }

    const content = ([] as string[]).concat(...parts);
    const closing = (stop_reason: string | null) =>
      event('message_delta', { delta: { stop_reason, stop_sequence: null }, usage: counts });
    if (usageTwice) content.push(closing(null));
    return { content, ending: finish ? [closing(finishWord(finish, words)), event('message_stop')] : [] };
  },

  view(body) {
    const tools = (body.tools ?? []).map((tool: any) => tool.name);
    const view: View = { system: textOf(body.system), tools, messages: [] };
    for (const { role, content } of body.messages) {
      const blocks = blocksOf(content);
      const all = (type: string) => blocks.filter((block) => block.type === type);
      const results = all('tool_result').map((block) => ({ id: block.tool_use_id, text: textOf(block.content) }));
      if (results.length) append(view, 'tool', { results });
      if (results.length === blocks.length) continue;
      const calls = all('tool_use').map(({ id, name, input }) => ({ id, name, input }));
      append(view, role, { text: textOf(all('text')), calls, signature: all('thinking')[0]?.signature });
    }
    return view;
  },

  objection(body) {
    for (const [i, { content }] of body.messages.entries()) {
      const blocks = blocksOf(content);
      if (blocks.length === 0) return `messages.${i}: a message must have content`;
      if (blocks.some((block) => block.type === 'text' && !block.text.trim())) {
        return `messages.${i}: a text block must hold more than white space`;
      }
      if (blocks.some((block, j) => block.type === 'tool_result' && j > 0 && blocks[j - 1].type !== 'tool_result')) {
        return `messages.${i}: tool results must come first`;
      }
    }
    return undefined;
  },
};
