// Gemini's streamGenerateContent, with alt=sse.
import {
  append,
  data,
  deltas,
  type Failure,
  finishWord,
  type Format,
  minus,
  parse,
  plus,
  textOf,
  type View,
} from './wire.ts';

const words = {
  stop: 'STOP',
  'tool-calls': 'STOP',
  length: 'MAX_TOKENS',
  'content-filter': 'SAFETY',
  error: 'MALFORMED_FUNCTION_CALL',
};

const statuses: Record<number, string> = {
  400: 'INVALID_ARGUMENT',
  401: 'UNAUTHENTICATED',
  403: 'PERMISSION_DENIED',
  404: 'NOT_FOUND',
  429: 'RESOURCE_EXHAUSTED',
  503: 'UNAVAILABLE',
  504: 'DEADLINE_EXCEEDED',
};

function errorBody({ message, code, type, status = 500 }: Failure) {
  const details = code && [{ '@type': 'type.googleapis.com/google.rpc.ErrorInfo', reason: code }];
  return { error: { code: status, message, status: type ?? statuses[status] ?? 'INTERNAL', details } };
}

export const google: Format = {
  envPrefix: 'GOOGLE_GENERATIVE_AI',
  basePath: '/v1beta',
  route: /\/models\/[^/]+:(streamG|g)enerateContent$/,
  legalId: /./,
  ping: ': keep-alive\n\n',
  errorBody,
  errorFrame: (failure) => data(errorBody(failure)),

  frames({ serial, model, text, reasoning, signature, calls, finish, error, usage, usageTwice }) {
    const chunk = (part: object, candidate?: object, usageMetadata?: object) =>
      data({
        candidates: [{ content: { role: 'model', parts: [part] }, index: 0, ...candidate }],
        usageMetadata,
        modelVersion: model,
        responseId: `resp_${serial}`,
      });
    // The signature rides on the first call, or on the closing part when there is no call.
    const thoughtSignature = reasoning.length ? signature : undefined;
    const counts = usage && {
      promptTokenCount: usage.input,
      cachedContentTokenCount: usage.cacheRead,
      candidatesTokenCount: minus(usage.output, usage.reasoning),
      thoughtsTokenCount: usage.reasoning,
      totalTokenCount: plus(usage.input, usage.output),
    };
    const content = [
      ...deltas(reasoning, (piece) => chunk({ text: piece, thought: true })),
      ...deltas(text, (piece) => chunk({ text: piece })),
      ...calls.map(({ id, name, json }, i) =>
        chunk({ functionCall: { id, name, args: parse(json) }, ...(i === 0 && { thoughtSignature }) }),
      ),
    ];
    if (counts && usageTwice) content.push(chunk({ text: '' }, undefined, counts));
    if (!finish) return { content, ending: [] };
    const closing = { text: '', ...(calls.length === 0 && { thoughtSignature }) };
    const candidate = { finishReason: finishWord(finish, words), finishMessage: error?.message };
    return { content, ending: [chunk(closing, candidate, counts)] };
  },

  view(body) {
    const tools = (body.tools ?? []).flatMap((tool: any) => tool.functionDeclarations ?? []);
    const system = textOf(body.systemInstruction?.parts);
    const view: View = { system, tools: tools.map((tool: any) => tool.name), messages: [] };
    // Ids are optional here: without them, calls and results pair up by order.
    let calls = 0;
    let results = 0;
    for (const { role, parts } of body.contents) {
      for (const { functionCall: call, functionResponse: result, thoughtSignature: signature } of parts) {
        if (call) {
          const id = call.id ?? `#${calls++}`;
          append(view, 'assistant', { calls: [{ id, name: call.name, input: call.args ?? {} }], signature });
        } else if (result) {
          const value = result.response.content ?? result.response.error ?? result.response;
          const text = typeof value === 'string' ? value : JSON.stringify(value);
          append(view, 'tool', { results: [{ id: result.id ?? `#${results++}`, text }] });
        }
      }
      const said = parts.filter((part: any) => part.text !== undefined && !part.thought);
      const signature = said.find((part: any) => part.thoughtSignature)?.thoughtSignature;
      if (said.length) append(view, role === 'model' ? 'assistant' : 'user', { text: textOf(said), signature });
    }
    return view;
  },

  objection: (body) =>
    body.contents.some((content: any) => content.parts.length === 0) ? 'contents.parts must not be empty' : undefined,
};
