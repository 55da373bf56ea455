// Version 2: a prompt is answered when it is inserted, and its outcome comes in the idle state.
import * as acp from '@agentclientprotocol/sdk/experimental/v2/unstable';
import { version } from '../../util/version.ts';
import { type CallProgress, type Client, type Setting, textBlock, type Update } from './client.ts';
import type { Ending } from './ending.ts';
import { FAILURE_RECORD_CLEARED, FAILURE_RECORDS_OFFER, wantsFailureRecords } from './jetbrains.ts';
import type { WithSessions } from './session-manager.ts';
import type { LiveSession } from './session.ts';
import { createSharedHandlers } from './shared-handlers.ts';
import { formatPatch } from './tool-calls.ts';

const mcp = { stdio: {}, http: {} };

export function createV2Agent(withSessions: WithSessions): acp.AgentApp {
  let client: Client;
  const shared = createSharedHandlers(withSessions, toConfigOption);
  const checkMcpServers = <T extends { mcpServers?: acp.McpServer[] }>(params: T): T => {
    acp.assertSupportedMcpServers(params.mcpServers, mcp);
    return params;
  };
  return acp
    .agent({ name: 'truerun' })
    .onRequest('initialize', ({ params, client: peer }) => {
      client = createClient(peer, wantsFailureRecords(params.capabilities?._meta));
      return {
        protocolVersion: 2,
        info: { name: 'truerun', version },
        capabilities: { session: { prompt: { image: {}, embeddedContext: {} }, mcp, delete: {}, fork: {} } },
        _meta: client.wantsFailureRecords ? FAILURE_RECORDS_OFFER : undefined,
      };
    })
    .onRequest('session/new', ({ params }) =>
      withSessions(async (manager) => opened(await manager.create(client, checkMcpServers(params)))),
    )
    .onRequest('session/fork', ({ params }) =>
      withSessions(async (manager) => opened(await manager.fork(client, checkMcpServers(params)))),
    )
    .onRequest('session/resume', ({ params, client: peer }) =>
      withSessions(async (manager) => {
        const { sessionId, replayFrom } = params;
        if (replayFrom && replayFrom.type !== 'start') {
          throw acp.RequestError.invalidParams(undefined, 'replayFrom must be {"type":"start"}, or be left out');
        }
        const session = await manager.resume(client, checkMcpServers(params), !!replayFrom);
        if (replayFrom)
          void peer
            .notify('session/update', { sessionId, update: { sessionUpdate: 'replay_complete' } })
            .catch(() => {});
        session.channel.reportState();
        return describe(session);
      }),
    )
    .onRequest('session/prompt', ({ params, signal }) =>
      withSessions((manager) => insert(manager.session(params.sessionId), params, signal)),
    )
    .onRequest('session/set_config_option', shared.setConfigOption)
    .onRequest('session/list', shared.list)
    .onRequest('session/close', shared.close)
    .onRequest('session/delete', shared.delete)
    .onNotification('session/cancel', shared.cancel);
}

async function insert(
  session: LiveSession,
  params: acp.PromptRequest,
  signal: AbortSignal,
): Promise<acp.PromptResponse> {
  const { keys, waiting } = session.queue;
  const key = params.idempotencyKey;
  if (key && keys.has(key)) return { messageId: keys.get(key)! };
  const prompt = (key && waiting.find((earlier) => earlier.key === key)) || session.submit(params, signal);
  const refusal = await prompt.refusal;
  if (!refusal) return { messageId: prompt.id };
  const { error } = refusal;
  throw error ? new acp.RequestError(error.code, error.message) : acp.RequestError.requestCancelled();
}

function opened(session: LiveSession): acp.NewSessionResponse {
  return { sessionId: session.channel.sessionId, ...describe(session) };
}

function describe({ settings, commands }: LiveSession): acp.ResumeSessionResponse {
  return {
    configOptions: settings.list().map(toConfigOption),
    availableCommands: commands.map(({ name, description, hint }) => {
      return { type: 'command', name, description, input: hint ? { type: 'text', hint } : undefined };
    }),
  };
}

function toConfigOption({ id, ...setting }: Setting): acp.SessionConfigOption {
  return { configId: id, category: id, type: 'select', ...setting };
}

function createClient(peer: acp.AgentContext, failureRecords: boolean): Client {
  return {
    wantsFailureRecords: failureRecords,
    getsErrorResponses: false,
    showsChildSessions: true,
    acceptsUnpromptedWork: true,
    send: (sessionId, update) => peer.notify('session/update', { sessionId, update: render(update) }),
    async ask(sessionId, { call, title, options }, signal) {
      const params = { sessionId, title, subject: { type: 'tool_call' as const, toolCall: call }, options };
      const { outcome } = await peer.request('session/request_permission', params, { cancellationSignal: signal });
      return outcome.outcome === 'selected' && outcome.optionId;
    },
  };
}

function render(update: Update): acp.SessionUpdate {
  switch (update.sessionUpdate) {
    case 'user':
      return { sessionUpdate: 'user_message', messageId: update.messageId, content: update.content };
    case 'whole': {
      const { messageId, content, thought } = update;
      return thought
        ? { sessionUpdate: 'agent_thought', messageId, content }
        : { sessionUpdate: 'agent_message', messageId, content };
    }
    case 'call':
      return { sessionUpdate: 'tool_call_update', ...update.call, ...renderProgress(update.progress) };
    case 'progress':
      return { sessionUpdate: 'tool_call_update', ...renderProgress(update.progress) };
    case 'state': {
      const background = update.background.map((toolCallId) => ({ type: 'tool_call' as const, toolCallId }));
      return { sessionUpdate: 'state_update', state: update.state, ...update.ending, background } as acp.SessionUpdate;
    }
    case 'child':
      return {
        sessionUpdate: 'subagent_update',
        sessionId: update.sessionId,
        title: update.title,
        state: childState(update.ending),
      };
    case 'context':
      return { ...update, sessionUpdate: 'usage_update' };
    case 'recovered':
      return { sessionUpdate: 'session_info_update', _meta: FAILURE_RECORD_CLEARED };
    case 'settings':
      return { sessionUpdate: 'config_option_update', configOptions: update.settings.map(toConfigOption) };
    default:
      return update as acp.SessionUpdate;
  }
}

function childState(ending: Ending | undefined): acp.StateUpdate {
  return ending ? ({ state: 'idle', ...ending } as acp.StateUpdate) : { state: 'running' };
}

function renderProgress({ toolCallId, status, text, change, child }: CallProgress): acp.ToolCallUpdate {
  const content: acp.ToolCallContent[] = child ? [{ type: 'session', sessionId: child }] : [];
  if (change) {
    const { path, oldText } = change;
    const changes: acp.DiffChange[] = [oldText === null ? { operation: 'add', path } : { operation: 'modify', path }];
    content.push({ type: 'diff', changes, patch: { format: 'git_patch', text: formatPatch(change) } });
  } else if (text) content.push({ type: 'content', content: textBlock(text) });
  return { toolCallId, status, content: content.length > 0 ? content : undefined };
}
