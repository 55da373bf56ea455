// Span names and attributes. The GenAI conventions are still moving, so their strings are kept in this one file.
import type { Attributes } from '../protocol/events.ts';
import type { Cost, Usage } from '../protocol/usage.ts';
import type { Facts, InvocationFacts, McpLink } from './facts.ts';

type Loose = Record<string, Attributes[string] | null | undefined>;

export const REASON_ATTRIBUTE = 'truerun.terminal_reason';
export const TENANT_ATTRIBUTE = 'truerun.tenant';
export const TRUNCATED_ATTRIBUTE = 'truerun.content.truncated';

/** The attributes that hold content. They are set only when the user turns capture on. */
export const CONTENT_ATTRIBUTES = {
  instructions: 'gen_ai.system_instructions',
  input: 'gen_ai.input.messages',
  output: 'gen_ai.output.messages',
  tools: 'gen_ai.tool.definitions',
  // These two are OpenInference's. Phoenix takes a trace's input and output from nowhere else.
  inputText: 'input.value',
  outputText: 'output.value',
  arguments: 'gen_ai.tool.call.arguments',
  result: 'gen_ai.tool.call.result',
  command: 'truerun.command.line',
  commandOutput: 'truerun.command.output',
  error: 'truerun.error.message',
} as const;

/** Phoenix would take a root span that has messages, and no GenAI operation, for a model call. */
export const CAPTURED_ROOT_ATTRIBUTES = { 'openinference.span.kind': 'CHAIN' } as const;

/** The conventions' words, where they differ from the AI SDK's. */
const FINISH_REASONS: Record<string, string> = { 'tool-calls': 'tool_call', 'content-filter': 'content_filter' };

export const toGenAIFinish = (finish: string): string => FINISH_REASONS[finish] ?? finish;

/** What is unknown is left out. */
function known(attributes: Loose): Attributes {
  const kept: Attributes = {};
  for (const [name, value] of Object.entries(attributes)) if (value != null) kept[name] = value;
  return kept;
}

/** The name and the attributes of the span that has these facts. */
export function describeSpan(facts: Facts, sessionID: string | undefined): { name: string; attributes: Attributes } {
  const genAI = (operation: string, subject: string, attributes: Loose): ReturnType<typeof describeSpan> => ({
    name: `${operation} ${subject}`,
    attributes: known({ 'gen_ai.operation.name': operation, 'gen_ai.conversation.id': sessionID, ...attributes }),
  });
  const own = (name: string, attributes: Loose): ReturnType<typeof describeSpan> => ({
    name,
    attributes: known({ 'gen_ai.conversation.id': sessionID, ...attributes }),
  });
  switch (facts.kind) {
    case 'invocation':
      return { name: `truerun ${facts.command}`, attributes: { ...facts.attributes, ...jobAttributes(facts) } };
    case 'session':
      return genAI('invoke_agent', facts.agent, { 'gen_ai.agent.name': facts.agent });
    case 'attempt':
      return genAI('chat', facts.modelID, {
        'gen_ai.provider.name': facts.system,
        'gen_ai.request.model': facts.modelID,
        'gen_ai.request.max_tokens': facts.maxTokens,
        'gen_ai.request.stream': facts.stream ?? true,
        'gen_ai.response.id': facts.responseID,
        'gen_ai.response.model': facts.responseModel,
        'gen_ai.response.finish_reasons': facts.finish ? [toGenAIFinish(facts.finish)] : undefined,
        'gen_ai.response.time_to_first_chunk': facts.secondsToFirstChunk,
        ...serverAttributes(facts.server),
        'mlflow.llm.cost': facts.cost && toMlflowCost(facts.cost),
        'truerun.finish.raw': facts.rawFinish,
        'truerun.side_call': facts.side,
      });
    case 'tool': {
      const name = facts.known ? facts.tool : 'unknown';
      return genAI('execute_tool', name, {
        'gen_ai.tool.name': name,
        'gen_ai.tool.type': 'function',
        'gen_ai.tool.call.id': facts.callID,
        ...(facts.mcp && { 'mcp.method.name': 'tools/call', ...mcpAttributes(facts.mcp) }),
      });
    }
    case 'compaction':
      return own('compact_context', { 'truerun.compaction.trigger': facts.trigger });
    case 'mcp':
      return own(`start_mcp_server ${facts.link.server}`, mcpAttributes(facts.link));
    case 'queue':
      return own('queue', {});
    case 'check':
      return own('check', {
        'truerun.check.round': facts.round,
        'truerun.check.variant': facts.variant,
        'process.exit.code': facts.exitCode,
      });
    case 'setup':
      return own('setup', { 'process.exit.code': facts.exitCode });
    case 'hook':
      return own(`hook ${facts.event}`, {
        'truerun.hook.event': facts.event,
        'truerun.hook.decision': facts.decision,
        'process.exit.code': facts.exitCode,
      });
  }
}

function serverAttributes(url: URL | undefined): Loose {
  return {
    'server.address': url?.hostname,
    'server.port': url && (Number(url.port) || (url.protocol === 'https:' ? 443 : 80)),
  };
}

function mcpAttributes({ server, url, protocolVersion, sessionID }: McpLink): Loose {
  return {
    'truerun.mcp.server': server,
    'mcp.protocol.version': protocolVersion,
    'mcp.session.id': sessionID,
    'network.transport': url ? 'tcp' : 'pipe',
    'network.protocol.name': url && 'http',
    ...serverAttributes(url),
  };
}

/** MLflow ignores `gen_ai.usage.cost`. Without this it uses its own list of prices, which lacks those from config. */
function toMlflowCost({ input, output, cache }: Cost): string {
  const read = input + cache.read + cache.write;
  return JSON.stringify({ input_cost: read, output_cost: output, total_cost: read + output });
}

/** The root's labels, and its checks and changes as counts, since commands and paths are content. */
export function jobAttributes(facts: InvocationFacts): Attributes {
  const { labels = {}, checks, changes, privateCheckout } = facts;
  return known({
    'truerun.agent.exit_code': facts.agentExitCode,
    ...Object.fromEntries(Object.entries(labels).map(([key, value]) => [`truerun.label.${key}`, value])),
    'truerun.checks.passed': checks?.filter(({ passed }) => passed).length,
    'truerun.checks.failed': checks?.filter(({ passed }) => !passed).length,
    'truerun.changes.files': changes?.length,
    'truerun.changes.lines_added': changes?.reduce((sum, { added }) => sum + (added ?? 0), 0),
    'truerun.changes.lines_removed': changes?.reduce((sum, { removed }) => sum + (removed ?? 0), 0),
    'truerun.private_checkout': privateCheckout,
  });
}

export function usageAttributes(usage: Usage): Attributes {
  return known({
    'truerun.usage.status': usage.status,
    'truerun.usage.input_tokens': usage.inputTokens,
    'truerun.usage.output_tokens': usage.outputTokens,
    'truerun.usage.cache_read_tokens': usage.cacheReadTokens,
    'truerun.usage.cache_write_tokens': usage.cacheWriteTokens,
    'truerun.usage.reasoning_tokens': usage.reasoningTokens,
    'truerun.usage.cost_usd': usage.costUSD,
    'truerun.usage.cost_status': usage.costStatus,
    'truerun.usage.calls': usage.calls,
    'truerun.usage.calls_without_usage': usage.callsWithoutUsage,
  });
}

/** For attempts only, so that a backend which sums these counts each token and dollar once. */
export function genAIUsageAttributes(usage: Usage): Attributes {
  return known({
    'gen_ai.usage.input_tokens': usage.inputTokens,
    'gen_ai.usage.output_tokens': usage.outputTokens,
    'gen_ai.usage.cache_read.input_tokens': usage.cacheReadTokens,
    'gen_ai.usage.cache_creation.input_tokens': usage.cacheWriteTokens,
    'gen_ai.usage.reasoning.output_tokens': usage.reasoningTokens,
    'gen_ai.usage.cost': usage.costUSD,
  });
}
