// The methods that are the same in both versions of the protocol. Each version's SDK has its own types to register them with.
import type { Setting } from './client.ts';
import type { SessionManager, WithSessions } from './session-manager.ts';

type Handler<Params, Result> = (message: { params: Params }) => Promise<Result>;
type InSession = { sessionId: string };

interface SharedHandlers<Option> {
  setConfigOption: Handler<InSession & { configId: string; value: unknown }, { configOptions: Option[] }>;
  list: Handler<Parameters<SessionManager['list']>[0], ReturnType<SessionManager['list']>>;
  close: Handler<InSession, void>;
  delete: Handler<InSession, void>;
  cancel: Handler<InSession, void>;
}

export function createSharedHandlers<Option>(
  withSessions: WithSessions,
  toConfigOption: (setting: Setting) => Option,
): SharedHandlers<Option> {
  return {
    setConfigOption: ({ params }) =>
      withSessions(async (manager) => {
        const session = manager.session(params.sessionId);
        await session.choose(params.configId, params.value);
        return { configOptions: session.settings.list().map(toConfigOption) };
      }),
    list: ({ params }) => withSessions((manager) => manager.list(params)),
    close: ({ params }) => withSessions((manager) => manager.close(params.sessionId)),
    delete: ({ params }) => withSessions((manager) => manager.delete(params.sessionId)),
    cancel: ({ params }) => withSessions((manager) => manager.cancel(params.sessionId)),
  };
}
