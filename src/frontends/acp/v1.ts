// Version 1: a prompt is answered when its work ends. It has no stop reason for a failure, so that is an error.
import * as acp from '@agentclientprotocol/sdk/unstable';
import { reasons } from '../../protocol/reasons.ts';
import { fenced } from '../../util/text.ts';
import { version } from '../../util/version.ts';
import { type CallProgress, type Client, type Setting, textBlock, type Update } from './client.ts';
import { FAILURE_RECORDS_OFFER, wantsFailureRecords } from './jetbrains.ts';
import type { Prompt } from './prompts.ts';
import type { WithSessions } from './session-manager.ts';
import type { LiveSession } from './session.ts';
import { createSharedHandlers } from './shared-handlers.ts';

const DISCARDED = '\n\n*(This attempt failed, and its text was discarded.)*\n\n';

export function createV1Agent(withSessions: WithSessions): acp.AgentApp {
  let client: Client;
  const shared = createSharedHandlers(withSessions, toConfigOption);
  const describe = (session: LiveSession, peer: acp.AgentContext): acp.LoadSessionResponse => {
    // A client drops updates for a session that it has not yet been told of.
    setImmediate(() => void offerCommands(session, peer).catch(() => {}));
    const settings = session.settings.list();
    const [{ currentValue, options }] = settings as [Setting];
    const availableModes = options.map(({ value, ...mode }) => ({ id: value, ...mode }));
    return { configOptions: settings.map(toConfigOption), modes: { currentModeId: currentValue, availableModes } };
  };
  const opened = (session: LiveSession, peer: acp.AgentContext): acp.NewSessionResponse => {
    return { sessionId: session.channel.sessionId, ...describe(session, peer) };
  };
  return acp
    .agent({ name: 'truerun' })
    .onRequest('initialize', ({ params, client: peer }) => {
      client = createClient(peer, params.clientCapabilities ?? {});
      return {
        protocolVersion: 1,
        agentInfo: { name: 'truerun', version },
        agentCapabilities: {
          loadSession: true,
          promptCapabilities: { image: true, embeddedContext: true },
          mcpCapabilities: { http: true },
          sessionCapabilities: { list: {}, resume: {}, close: {}, delete: {}, fork: {} },
        },
        authMethods: [],
        _meta: client.wantsFailureRecords ? FAILURE_RECORDS_OFFER : undefined,
      };
    })
    .onRequest('session/new', ({ params, client: peer }) =>
      withSessions(async (manager) => opened(await manager.create(client, params), peer)),
    )
    .onRequest('session/fork', ({ params, client: peer }) =>
      withSessions(async (manager) => opened(await manager.fork(client, params), peer)),
    )
    .onRequest('session/load', ({ params, client: peer }) =>
      withSessions(async (manager) => describe(await manager.resume(client, params, true), peer)),
    )
    .onRequest('session/resume', ({ params, client: peer }) =>
      withSessions(async (manager) => describe(await manager.resume(client, params, false), peer)),
    )
    .onRequest('session/prompt', ({ params, signal }) =>
      withSessions((manager) => respond(manager.session(params.sessionId).submit(params, signal))),
    )
    .onRequest('session/set_mode', ({ params }) =>
      withSessions((manager) => manager.session(params.sessionId).switchMode(params.modeId)),
    )
    .onRequest('session/set_config_option', shared.setConfigOption)
    .onRequest('session/list', shared.list)
    .onRequest('session/close', shared.close)
    .onRequest('session/delete', shared.delete)
    .onNotification('session/cancel', shared.cancel);
}

async function respond(prompt: Prompt): Promise<acp.PromptResponse> {
  const { stopReason, error, usage = null, _meta } = await prompt.ended;
  if (stopReason !== 'error') return { stopReason, usage, _meta };
  // To an AIR client the record is the verdict. It expects an error only for quota, and where there is no record.
  const recorded = _meta?.jetbrains && error!.code !== reasons.quota.rpc && !(await prompt.refusal);
  if (recorded) return { stopReason: 'end_turn', usage, _meta };
  throw new acp.RequestError(error!.code, error!.message, { usage, _meta });
}

async function offerCommands({ channel, commands }: LiveSession, peer: acp.AgentContext): Promise<void> {
  if (channel.closed) return;
  const availableCommands = commands.map(({ name, description, hint }) => ({
    name,
    description,
    input: hint ? { hint } : undefined,
  }));
  const update = { sessionUpdate: 'available_commands_update', availableCommands } as const;
  await peer.notify('session/update', { sessionId: channel.sessionId, update });
}

function toConfigOption(setting: Setting): acp.SessionConfigOption {
  return { category: setting.id, type: 'select', ...setting };
}

function createClient(peer: acp.AgentContext, capabilities: acp.ClientCapabilities): Client {
  return {
    wantsFailureRecords: wantsFailureRecords(capabilities._meta),
    getsErrorResponses: true,
    showsChildSessions: !!capabilities.subagents,
    acceptsUnpromptedWork: false,
    send: (sessionId, given) =>
      Promise.all(render(given, capabilities).map((update) => peer.notify('session/update', { sessionId, update }))),
    async ask(sessionId, { call, title, options }, signal) {
      // The request has no title of its own, and the call's may be cut short or not say what is asked for.
      const content =
        title === call.title ? undefined : [{ type: 'content' as const, content: textBlock(fenced(title)) }];
      const params: acp.RequestPermissionRequest = { sessionId, toolCall: { ...call, content }, options };
      const { outcome } = await peer.request('session/request_permission', params, { cancellationSignal: signal });
      return outcome.outcome === 'selected' && outcome.optionId;
    },
  };
}

function render(update: Update, { session, subagents }: acp.ClientCapabilities): acp.SessionUpdate[] {
  switch (update.sessionUpdate) {
    case 'state':
    case 'recovered':
      return [];
    // A v1 client shows its own prompt.
    case 'user': {
      const blocks = update.replayed ? (update.content as acp.ContentBlock[]) : [];
      return blocks.map((content) => ({ sessionUpdate: 'user_message_chunk', messageId: update.messageId, content }));
    }
    // A v1 client cannot remove text that it has shown.
    case 'whole': {
      const { messageId, content: blocks, thought } = update;
      const sessionUpdate = thought ? 'agent_thought_chunk' : 'agent_message_chunk';
      const added = blocks.length > 0 || thought ? blocks : [textBlock(DISCARDED)];
      return added.map((content) => ({ sessionUpdate, messageId, content }));
    }
    case 'call':
      return [{ sessionUpdate: 'tool_call', ...update.call, ...renderProgress(update.progress, !!subagents) }];
    case 'progress':
      return [{ sessionUpdate: 'tool_call_update', ...renderProgress(update.progress, !!subagents) }];
    case 'child': {
      const { sessionId, title, ending } = update;
      return [
        {
          sessionUpdate: 'subagent_update',
          sessionId,
          title,
          state: ending ? { state: 'idle', ...ending } : { state: 'running' },
        },
      ];
    }
    case 'context':
      return update.size ? [{ ...update, size: update.size, sessionUpdate: 'usage_update' }] : [];
    case 'settings':
      return [
        { sessionUpdate: 'current_mode_update', currentModeId: update.settings[0]!.currentValue },
        { sessionUpdate: 'config_option_update', configOptions: update.settings.map(toConfigOption) },
      ];
    case 'notice':
      return session?.notices ? [update] : [];
    case 'compaction_update':
      return session?.compaction ? [update] : [];
    default:
      return [update];
  }
}

function renderProgress(
  { toolCallId, status, text, change, child }: CallProgress,
  children: boolean,
): Pick<acp.ToolCall, 'toolCallId' | 'status' | 'content'> {
  const content: acp.ToolCallContent[] = child && children ? [{ type: 'session', sessionId: child }] : [];
  if (change) content.push({ type: 'diff', path: change.path, oldText: change.oldText, newText: change.newText });
  else if (text) content.push({ type: 'content', content: textBlock(text) });
  return {
    toolCallId,
    status: status === 'cancelled' ? 'failed' : status,
    content: content.length > 0 ? content : undefined,
  };
}
