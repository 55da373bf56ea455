// OpenAI's two APIs: Responses, and chat completions.
import { fillUsage } from '../../../model/dialect.ts';
import {
  asFields,
  asFieldsList,
  asString,
  ATTACHMENT_BY_URL,
  type CallRequest,
  type Fields,
  findSoleTool,
  type GatewayWire,
  isRemote,
  readRole,
  readText,
  type RequestMessage,
} from './wire.ts';

/** The tools that the program runs itself, and those of OpenAI's that have no network unless they are given one. */
const OFFLINE_TOOL =
  /^(function|custom|namespace|(local_)?shell|apply_patch|computer\w*|tool_search|programmatic_tool_calling|code_interpreter|file_search|image_generation)$/;
/** These models search on every call. The suffix is OpenRouter's. */
const SEARCHING_MODEL = /-search-|:online$/;
const COMPACT = '/responses/compact';

export const responses: GatewayWire = {
  provider: 'openai',
  npm: '@ai-sdk/openai',
  route: /^\/responses(\/compact)?$/,
  countRoute: /^\/responses\/input_tokens$/,

  readRequest(body, path) {
    const items = typeof body.input === 'string' ? [{ role: 'user', content: body.input }] : asFieldsList(body.input);
    // Codex offers its tools in an item of the input.
    const offered = [body, ...items].flatMap(({ tools }) => asFieldsList(tools));
    const messages = items.flatMap(readItem);
    return {
      ...readCommon(body, offered, items),
      system: readText(body.instructions),
      messages,
      storedHistory: readStoredHistory(body),
      isSide: path === COMPACT,
    };
  },

  adaptReply(reply, path) {
    if (reply.usage) fillUsage(reply, 'input_tokens', 'output_tokens');
    // The output of a compaction is a new history, of which only the usage matters here.
    return path === COMPACT ? { ...reply, output: [] } : reply;
  },
};

export const chat: GatewayWire = {
  provider: 'openai',
  npm: '@ai-sdk/openai-compatible',
  route: /^\/chat\/completions$/,

  readRequest(body) {
    const items = asFieldsList(body.messages);
    const messages = items.map(({ role, content, tool_call_id: id }): RequestMessage => {
      if (role !== 'tool') return { role: readRole(role), text: readText(content), results: [] };
      return { role: 'user', text: '', results: [{ id: asString(id), content, isError: false }] };
    });
    const getsUsage = body.stream !== true || asFields(body.stream_options).include_usage === true;
    const missingUsageOption = getsUsage ? undefined : 'stream_options.include_usage';
    return { ...readCommon(body, asFieldsList(body.tools), items), system: '', messages, missingUsageOption };
  },
};

function readStoredHistory({ previous_response_id: reply, conversation }: Fields): CallRequest['storedHistory'] {
  if (typeof reply === 'string') return { id: reply, kind: 'reply' };
  const id = asString(conversation) ?? asString(asFields(conversation).id);
  return id === undefined ? undefined : { id, kind: 'conversation' };
}

function readItem(item: Fields): RequestMessage[] {
  const type = asString(item.type) ?? 'message';
  if (type === 'message') return [{ role: readRole(item.role), text: readText(item.content), results: [] }];
  if (type.endsWith('_call')) return [{ role: 'assistant', text: '', results: [] }];
  if (!type.endsWith('_output')) return [];
  const result = { id: asString(item.call_id), content: item.output, isError: item.status === 'failed' };
  return [{ role: 'user', text: '', results: [result] }];
}

function readCommon(body: Fields, listed: Fields[], items: Fields[]): Omit<CallRequest, 'system' | 'messages'> {
  const offered = listed.flatMap((tool) => [tool, ...asFieldsList(tool.tools)]);
  const tools = offered.flatMap((tool) => readName(tool) ?? asString(tool.type) ?? []);
  return {
    modelID: body.model,
    stream: body.stream === true,
    tools,
    forcedTool: body.tool_choice === 'required' ? findSoleTool(tools) : readName(asFields(body.tool_choice)),
    webUse: findWebUse(body, offered, items),
  };
}

function readName(tool: Fields): string | undefined {
  return asString(tool.name ?? asFields(tool.function ?? tool.custom).name);
}

function findWebUse(body: Fields, offered: Fields[], items: Fields[]): string | undefined {
  for (const tool of offered) {
    const type = asString(tool.type) ?? 'function';
    const places = asFieldsList([tool.environment, tool.container]);
    // A container that already exists may have been given a network.
    const isReused = asString(tool.container) || places.some(({ container_id: id }) => id);
    const isOnline = places.some(({ network_policy: policy }) => policy && asFields(policy).type !== 'disabled');
    if (!OFFLINE_TOOL.test(type) || isReused || isOnline) return type;
  }
  if (body.web_search_options) return 'web_search_options';
  if (asFieldsList(body.plugins).some(({ id }) => id === 'web')) return 'the web plug-in';
  if (SEARCHING_MODEL.test(asString(body.model) ?? '')) return 'a model that searches the web';
  const parts = items.flatMap(({ content, output }) => [...asFieldsList(content), ...asFieldsList(output)]);
  const isFetched = ({ image_url: image, file_url: file }: Fields): boolean =>
    [image, asFields(image).url, file].some(isRemote);
  return parts.some(isFetched) ? ATTACHMENT_BY_URL : undefined;
}
