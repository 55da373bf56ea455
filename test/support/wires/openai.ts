// OpenAI's Responses API.
import { errorBody } from './openai-compatible.ts';
import { append, event, finishWord, type Format, fragments, parse, plus, textOf, type View } from './wire.ts';

const reasons = { length: 'max_output_tokens', 'content-filter': 'content_filter' };

// An error event has no status, so a scripted one becomes the code that means the same.
const errorCodes: Record<number, string> = {
  401: 'authentication_error',
  403: 'permission_denied',
  429: 'rate_limit_exceeded',
  503: 'server_is_overloaded',
};

const itemsOf = (body: any): any[] =>
  typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : body.input;

export const openai: Format = {
  envPrefix: 'OPENAI',
  basePath: '/v1',
  route: /\/responses(\/compact)?$/,
  legalId: /^.{1,64}$/,
  ping: ': keep-alive\n\n',
  errorBody,

  errorFrame({ message, code, status }) {
    const usual = status && (errorCodes[status] ?? (status < 500 ? 'invalid_request_error' : 'server_error'));
    return event('error', { sequence_number: 0, code: code ?? usual ?? null, message, param: null });
  },

  // Usage exists only in the closing event, so this wire cannot send it twice.
  frames({ serial, model, text, reasoning, signature, calls, finish, error, usage }) {
    const content: string[] = [];
    const output: object[] = [];
    const frame = (type: string, fields: object) =>
      event(`response.${type}`, { sequence_number: content.length, ...fields });
    const send = (type: string, fields: object) => content.push(frame(type, fields));
    const sendDeltas = (type: string, at: object, pieces: string[]) => {
      const head = event(`response.${type}.delta`, at).slice(0, -'}\n\n'.length);
      for (const piece of pieces) {
        content.push(`${head},"sequence_number":${content.length},"delta":${JSON.stringify(piece)}}\n\n`);
      }
    };
    const open = <Item extends { id: string }>(item: Item) => {
      const output_index = output.length;
      send('output_item.added', { output_index, item });
      const close = (final: object) => {
        output.push({ ...item, ...final });
        send('output_item.done', { output_index, item: output.at(-1) });
      };
      return { at: { item_id: item.id, output_index }, close };
    };

    const response = { id: `resp_${serial}`, object: 'response', created_at: 1_700_000_000, model };
    send('created', { response: { ...response, status: 'in_progress', output: [] } });
    send('in_progress', { response: { ...response, status: 'in_progress', output: [] } });
    if (reasoning.length) {
      const item = open({ type: 'reasoning', id: `rs_${serial}`, summary: [] });
      const at = { ...item.at, summary_index: 0 };
      const part = { type: 'summary_text', text: reasoning.join('') };
      send('reasoning_summary_part.added', { ...at, part: { ...part, text: '' } });
      sendDeltas('reasoning_summary_text', at, reasoning);
      send('reasoning_summary_text.done', { ...at, text: part.text });
      send('reasoning_summary_part.done', { ...at, part });
      item.close({ summary: [part], encrypted_content: signature });
    }
    if (text.length) {
      const item = open({
        type: 'message',
        id: `msg_${serial}`,
        role: 'assistant',
        status: 'in_progress',
        content: [],
      });
      const at = { ...item.at, content_index: 0 };
      const part = { type: 'output_text', text: text.join(''), annotations: [] };
      send('content_part.added', { ...at, part: { ...part, text: '' } });
      sendDeltas('output_text', at, text);
      send('output_text.done', { ...at, text: part.text });
      send('content_part.done', { ...at, part });
      item.close({ status: 'completed', content: [part] });
    }
    for (const [i, { id, name, json, namespace, custom }] of calls.entries()) {
      const [type, field] = custom ? ['custom_tool_call', 'input'] : ['function_call', 'arguments'];
      const item = open({
        type,
        id: `fc_${serial}_${i}`,
        call_id: id,
        name,
        namespace,
        status: 'in_progress',
        [field]: '',
      });
      sendDeltas(`${type}_${field}`, item.at, fragments(json));
      send(`${type}_${field}.done`, { ...item.at, [field]: json });
      item.close({ status: 'completed', [field]: json });
    }
    if (!finish) return { content, ending: [] };

    const counts = usage && {
      input_tokens: usage.input,
      output_tokens: usage.output,
      total_tokens: plus(usage.input, usage.output),
      ...(usage.input !== undefined && {
        input_tokens_details: { cached_tokens: usage.cacheRead ?? 0, cache_write_tokens: usage.cacheWrite },
        output_tokens_details: { reasoning_tokens: usage.reasoning ?? 0 },
      }),
    };
    const end = (status: string, fields?: object) => ({
      content,
      ending: [frame(status, { response: { ...response, status, output, usage: counts, ...fields } })],
    });
    if (finish === 'stop' || finish === 'tool-calls') return end('completed');
    if (finish === 'error')
      return end('failed', { error: error ? { code: error.code, message: error.message } : null });
    const incomplete_details = finish === 'incomplete' ? null : { reason: finishWord(finish, reasons) };
    return end('incomplete', { incomplete_details });
  },

  view(body) {
    const tools = (body.tools ?? []).map((tool: any) => tool.name ?? tool.type);
    const view: View = { system: body.instructions ?? '', tools, messages: [] };
    for (const item of itemsOf(body)) {
      const { type, role, call_id: id, name } = item;
      if (role) append(view, role, { text: textOf(item.content) });
      else if (type === 'reasoning') append(view, 'assistant', { signature: item.encrypted_content });
      else if (type === 'function_call' || type === 'custom_tool_call')
        append(view, 'assistant', { calls: [{ id, name, input: item.input ?? parse(item.arguments) }] });
      else if (type?.endsWith('_call_output')) append(view, 'tool', { results: [{ id, text: textOf(item.output) }] });
    }
    return view;
  },

  // Like an account with no data retention, this server stores nothing that a client could refer to.
  objection(body) {
    const reference = itemsOf(body).find((item) => item.type === 'item_reference');
    return reference && `item ${reference.id} was not found: nothing is stored`;
  },
};
