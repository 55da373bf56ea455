import { delimiter, isAbsolute } from 'node:path';
import { Client, type FetchLike, ProtocolError, SdkHttpError, type Tool } from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Secrets } from '../../core/secrets.ts';
import { toTraceVariables, type TraceContext } from '../../core/trace-context.ts';
import type { Environment, RunningProcess } from '../../environment/environment.ts';
import type { McpConfig } from '../../options/config/schema.ts';
import { STDERR_FOLLOWS } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { clip } from '../../util/text.ts';
import { version } from '../../util/version.ts';
import { answerElicitation } from './elicitation.ts';
import type { LoginContext } from './oauth/token-source.ts';
import { RemoteTransport, SseTransport, STREAM_ENDED } from './remote.ts';
import type { ServerResult } from './result.ts';
import { ProcessTransport } from './stdio.ts';

/** What a server needs from the run. */
export interface ServerContext extends LoginContext {
  environment: Environment;
  /** For a local server's process. */
  traceContext?: TraceContext;
}

export interface ConnectionOptions extends ServerContext {
  /** Asks first for the revisions of the protocol that have no `initialize`. */
  probing: boolean;
  /** Makes the requests to a remote server. */
  fetch: FetchLike;
  onToolsChanged: () => void;
  /** Takes what the user should hear, as the rest of a sentence that starts with the server's name. */
  onNotice: (notice: string) => void;
}

const MAX_INSTRUCTIONS_LENGTH = 4000;
const MAX_TOOLS = 10_000;
const MAX_LISTING_LENGTH = 64 * MIB;
const MAX_ERROR_LENGTH = 2000;
/** Our own deadlines end a request through its signal, so the library's must never come first. */
const timeout = 2 ** 31 - 1;

// Looser than the library's, with which one odd tool would cost a server all of its tools.
const listing = z.object({
  name: z.string(),
  title: z.string().optional().catch(undefined),
  description: z.string().optional().catch(undefined),
  inputSchema: z.record(z.string(), z.unknown()).catch({}),
  annotations: z.object({ readOnlyHint: z.boolean() }).optional().catch(undefined),
  execution: z.object({ taskSupport: z.string() }).optional().catch(undefined),
});
const page = z.object({ tools: z.array(listing), nextCursor: z.string().nullish() });
const anyResult = z.looseObject({});

/** A tool as its server lists it. */
export type ListedTool = z.output<typeof listing>;

/** One connection to a server: one process, or one HTTP session. A restart makes a new one. */
export class McpConnection {
  readonly #client: Client;
  readonly #transport: ProcessTransport | RemoteTransport | SseTransport;
  readonly #secrets: Secrets;

  constructor(config: McpConfig, options: ConnectionOptions) {
    const { secrets, probing, fetch, onToolsChanged, onNotice } = options;
    this.#secrets = secrets;
    this.#client = new Client(
      { name: 'truerun', version },
      {
        versionNegotiation: { mode: probing ? 'auto' : 'legacy' },
        capabilities: { elicitation: { form: {} } },
        listChanged: { tools: { autoRefresh: false, debounceMs: 0, onChanged: onToolsChanged } },
      },
    );
    // The option above subscribes where the protocol needs that, but ignores a server that did not announce changes.
    this.#client.setNotificationHandler('notifications/tools/list_changed', onToolsChanged);
    this.#client.setRequestHandler('elicitation/create', (request) => {
      const { answer, notice } = answerElicitation(request, secrets);
      onNotice(notice);
      return answer;
    });
    this.#transport =
      config.type === 'local'
        ? new ProcessTransport(() => startServer(config, options))
        : new (config.type === 'sse' ? SseTransport : RemoteTransport)(config, fetch);
  }

  get instructions(): string {
    return clip(this.#secrets.mask(this.#client.getInstructions() ?? '').trim(), MAX_INSTRUCTIONS_LENGTH);
  }

  get protocolVersion(): string | undefined {
    return this.#client.getNegotiatedProtocolVersion();
  }

  get sessionID(): string | undefined {
    return this.#transport instanceof RemoteTransport ? this.#transport.sessionId : undefined;
  }

  get died(): boolean {
    return this.#transport.ending !== undefined;
  }

  open(signal: AbortSignal): Promise<void> {
    return this.#client.connect(this.#transport, { signal, timeout });
  }

  async list(signal: AbortSignal): Promise<ListedTool[]> {
    if (!this.#client.getServerCapabilities()?.tools) return [];
    const tools = new Map<string, ListedTool>();
    const cursors = new Set<string | undefined>([undefined]);
    let length = 0;
    // A set visits what is added to it on the way, and each cursor only once.
    for (const cursor of cursors) {
      const found = await this.#client
        .request({ method: 'tools/list', params: { cursor } }, page, { signal, timeout })
        .catch((error: unknown) => {
          // An empty cursor is a cursor like any other, but some servers send one to mean the end.
          if (cursor === '' && (error instanceof ProtocolError || error instanceof SdkHttpError)) return undefined;
          throw error;
        });
      if (!found) break;
      for (const tool of found.tools) tools.set(tool.name, tool);
      if (Math.max(tools.size, cursors.size) > MAX_TOOLS)
        throw new Error(`it lists more than ${MAX_TOOLS} tools or pages`);
      if ((length += JSON.stringify(found).length) > MAX_LISTING_LENGTH)
        throw new Error(`its list of tools is larger than ${MAX_LISTING_LENGTH / MIB} MiB`);
      if (typeof found.nextCursor === 'string') cursors.add(found.nextCursor);
    }
    return [...tools.values()];
  }

  call(
    tool: ListedTool,
    input: Record<string, unknown>,
    { baggage, ...trace }: TraceContext,
    signal: AbortSignal,
  ): Promise<ServerResult> {
    const { name, inputSchema } = tool;
    // Baggage is the caller's own data, and a remote server may be anyone's.
    const isLocal = this.#transport instanceof ProcessTransport;
    const params = { name, arguments: input, _meta: { ...trace, ...(isLocal && { baggage }) } };
    if (tool.execution?.taskSupport === 'required') return this.#runTask(params, signal);
    if (this.#client.getProtocolEra() !== 'modern') {
      return this.#client.request({ method: 'tools/call', params }, anyResult, { signal, timeout });
    }
    // The newer protocol repeats arguments in headers, which only `callTool` does.
    // With no output schema to check, a result reaches the model even if it breaks the server's own promise.
    return this.#client.callTool(params, { signal, timeout, toolDefinition: { name, inputSchema } as Tool });
  }

  /** Whether the error means that this connection is of no further use. */
  brokenBy(error: unknown): boolean {
    if (this.died || this.#transport instanceof ProcessTransport) return this.died;
    // A server that has forgotten the session should say 404, and many say 400.
    if (error instanceof SdkHttpError)
      return (
        this.#transport instanceof RemoteTransport &&
        this.#transport.sessionId !== undefined &&
        [400, 404].includes(error.status)
      );
    return error instanceof ProtocolError ? error.code === STREAM_ENDED : /^E[A-Z_]+$/.test(errorCode(error) ?? '');
  }

  /** What went wrong, as a sentence, with the end of the process's stderr. */
  explain(error: unknown): string {
    const local = this.#transport instanceof ProcessTransport ? this.#transport : undefined;
    const status = error instanceof SdkHttpError ? `HTTP ${error.status}: ` : '';
    const message = this.#secrets.mask(errorMessage(error) || String(errorCode(error)));
    const cause = this.#transport.ending ?? status + message.slice(0, MAX_ERROR_LENGTH);
    const stderr = local && this.#secrets.maskPart(local.stderr).slice(-MAX_ERROR_LENGTH).trim();
    return `${cause.replace(/\.?\s*$/, '.')}${stderr ? `${STDERR_FOLLOWS}${stderr}\n` : ' '}`;
  }

  close(): Promise<void> {
    return this.#transport.close();
  }

  /** Some tools run only as tasks. Asking for a task's result waits until it has one. */
  async #runTask(params: Record<string, unknown>, signal: AbortSignal): Promise<ServerResult> {
    const started = z.object({ task: z.object({ taskId: z.string() }) });
    const options = { signal, timeout };
    const { task } = await this.#client.request(
      { method: 'tools/call', params: { ...params, task: {} } },
      started,
      options,
    );
    try {
      return await this.#client.request({ method: 'tasks/result', params: task }, anyResult, options);
    } finally {
      if (signal.aborted) this.#client.request({ method: 'tasks/cancel', params: task }, z.unknown()).catch(() => {});
    }
  }
}

/** A server starts in the workspace, where a relative or empty entry of PATH would find the checkout's programs. */
function dropRelativeFolders(path: string | undefined): string | undefined {
  const folders = path?.split(delimiter).filter((folder) => isAbsolute(folder));
  // An empty PATH means the current folder, and an unset one means the system's folders.
  return folders?.join(delimiter) || undefined;
}

function startServer(
  config: Extract<McpConfig, { type: 'local' }>,
  { environment, traceContext = {} }: ServerContext,
): Promise<RunningProcess> {
  const [program = '', ...args] = config.command;
  const env = {
    PATH: dropRelativeFolders(environment.variables.PATH),
    ...toTraceVariables(traceContext),
    ...config.environment,
  };
  return (config.sandbox ? environment : environment.host).start({
    program,
    args,
    cwd: environment.dir,
    env,
    isServer: true,
    stdio: ['pipe', 'pipe', 'pipe'],
  });
}
