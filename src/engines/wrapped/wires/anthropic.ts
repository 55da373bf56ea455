import { fillUsage } from '../../../model/dialect.ts';
import {
  asFields,
  asFieldsList,
  asString,
  ATTACHMENT_BY_URL,
  type Fields,
  findSoleTool,
  type GatewayWire,
  readRole,
  readText,
  type RequestMessage,
} from './wire.ts';

/** The tools that the program runs itself, and those of Anthropic's that have no network. */
const OFFLINE_TOOL = /^(custom$|(bash|text_editor|computer|memory|tool_search_tool|code_execution|advisor)_)/;

export const anthropic: GatewayWire = {
  provider: 'anthropic',
  npm: '@ai-sdk/anthropic',
  route: /^\/messages$/,
  countRoute: /^\/messages\/count_tokens$/,

  readRequest(body) {
    const offered = asFieldsList(body.tools);
    const tools = offered.flatMap(({ name }) => asString(name) ?? []);
    const choice = asFields(body.tool_choice);
    const webTool = offered.map(({ type }) => asString(type) ?? 'custom').find((type) => !OFFLINE_TOOL.test(type));
    return {
      modelID: body.model,
      stream: body.stream === true,
      system: readText(body.system),
      messages: asFieldsList(body.messages).map(readMessage),
      tools,
      forcedTool: choice.type === 'any' ? findSoleTool(tools) : asString(choice.name),
      webUse:
        webTool ??
        (asFieldsList(body.mcp_servers).length > 0 ? 'mcp_servers' : undefined) ??
        (hasURLSource(body.messages) ? ATTACHMENT_BY_URL : undefined),
    };
  },

  adaptReply(reply) {
    fillUsage(reply, 'input_tokens', 'output_tokens');
    return reply;
  },
};

function readMessage({ role, content }: Fields): RequestMessage {
  const results = asFieldsList(content)
    .filter(({ type }) => type === 'tool_result')
    .map((block) => ({ id: asString(block.tool_use_id), content: block.content, isError: block.is_error === true }));
  return { role: readRole(role), text: readText(content), results };
}

function hasURLSource(blocks: unknown): boolean {
  return asFieldsList(blocks).some(({ source, content }) => {
    const { type, content: inner } = asFields(source);
    return type === 'url' || hasURLSource(content) || hasURLSource(inner);
  });
}
