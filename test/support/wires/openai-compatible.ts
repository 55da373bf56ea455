// Chat completions, as OpenAI and the servers that imitate it send them.
import {
  append,
  data,
  deltas,
  type Failure,
  finishWord,
  type Format,
  fragments,
  parse,
  plus,
  textOf,
  type View,
} from './wire.ts';

const words = { 'tool-calls': 'tool_calls', 'content-filter': 'content_filter' };

const errorTypes: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_error',
  429: 'rate_limit_error',
};

export function errorBody({ message, code, type, status }: Failure) {
  const usual = status && (errorTypes[status] ?? (status < 500 ? 'invalid_request_error' : 'server_error'));
  return { error: { message, type: type ?? usual, param: null, code: code ?? null } };
}

export const openaiCompatible: Format = {
  envPrefix: 'OPENAI_COMPATIBLE',
  basePath: '/v1',
  route: /\/chat\/completions$/,
  legalId: /^.{1,40}$/,
  ping: ': keep-alive\n\n',
  done: 'data: [DONE]\n\n',
  errorBody,
  // Inside a stream, servers give the status as a numeric code.
  errorFrame: (failure) => data({ error: { ...errorBody(failure).error, code: failure.code ?? failure.status } }),
  replayed: (reply) => reply.reasoning.join(''),

  frames({ serial, model, text, reasoning, calls, finish, usage, usageTwice }) {
    const envelope = { id: `chatcmpl-${serial}`, object: 'chat.completion.chunk', created: 1_700_000_000, model };
    const chunk = (delta: object, finish_reason: string | null = null) =>
      data({ ...envelope, choices: [{ index: 0, delta, finish_reason }] });
    const content = [
      chunk({ role: 'assistant', content: '' }),
      ...deltas(reasoning, (piece) => chunk({ reasoning_content: piece })),
      ...deltas(text, (piece) => chunk({ content: piece })),
      ...calls.flatMap(({ id, name, json, index }) => [
        chunk({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' } }] }),
        ...fragments(json).map((piece) => chunk({ tool_calls: [{ index, function: { arguments: piece } }] })),
      ]),
    ];
    const ending = finish ? [chunk({}, finishWord(finish, words))] : [];
    if (usage) {
      const { input, output, cacheRead, cacheWrite, reasoning: thought } = usage;
      const cache = { cached_tokens: cacheRead, cache_write_tokens: cacheWrite };
      const counts = {
        prompt_tokens: input,
        completion_tokens: output,
        total_tokens: plus(input, output),
        prompt_tokens_details: (cacheRead ?? cacheWrite) === undefined ? undefined : cache,
        completion_tokens_details: thought === undefined ? undefined : { reasoning_tokens: thought },
      };
      const frame = data({ ...envelope, choices: [], usage: counts });
      if (usageTwice) content.push(frame);
      if (finish) ending.push(frame);
    }
    return { content, ending };
  },

  view(body) {
    const view: View = { system: '', tools: (body.tools ?? []).map((tool: any) => tool.function.name), messages: [] };
    for (const { role, content, tool_call_id, tool_calls, reasoning_content } of body.messages) {
      const text = textOf(content);
      const calls = tool_calls?.map(({ id, function: fn }: any) => ({ id, name: fn.name, input: parse(fn.arguments) }));
      if (role === 'tool') append(view, role, { results: [{ id: tool_call_id, text }] });
      else append(view, role, { text, calls, signature: reasoning_content });
    }
    return view;
  },
};
