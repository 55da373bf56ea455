import { delimiter, isAbsolute } from 'node:path';
import {
  Client,
  ProtocolError,
  SdkHttpError,
  specTypeSchemas,
  type CallToolResult,
  type Tool,
} from '@modelcontextprotocol/client';
import { z } from 'zod';
import type { Secrets } from '../../core/secrets.ts';
import type { Environment, RunningProcess } from '../../environment/environment.ts';
import type { McpConfig } from '../../options/config/schema.ts';
import { STDERR_FOLLOWS } from '../../protocol/failure.ts';
import { MIB } from '../../util/bytes.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { version } from '../../util/version.ts';
import { RemoteTransport, STREAM_ENDED } from './remote.ts';
import { ProcessTransport } from './stdio.ts';

/** What a server needs from the run. */
export interface ServerContext {
  environment: Environment;
  traceparent: string;
  /** The keys to mask in an error before it is cut. */
  secrets: Secrets;
}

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

/** A tool as its server lists it. */
export type ListedTool = z.output<typeof listing>;

/** One connection to a server: one process, or one HTTP session. A restart makes a new one. */
export class McpConnection {
  readonly #client: Client;
  readonly #transport: ProcessTransport | RemoteTransport;
  readonly #secrets: Secrets;

  /** `probing` asks first for the revisions of the protocol that have no `initialize`. */
  constructor(config: McpConfig, context: ServerContext, probing: boolean) {
    this.#secrets = context.secrets;
    this.#client = new Client(
      { name: 'truerun', version },
      { versionNegotiation: { mode: probing ? 'auto' : 'legacy' } },
    );
    this.#transport =
      config.type !== 'local'
        ? new RemoteTransport(config.url, config.headers)
        : new ProcessTransport(() => startServer(config, context));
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
      const found = await this.#client.request({ method: 'tools/list', params: { cursor } }, page, { signal, timeout });
      for (const tool of found.tools) tools.set(tool.name, tool);
      if (Math.max(tools.size, cursors.size) > MAX_TOOLS)
        throw new Error(`it lists more than ${MAX_TOOLS} tools or pages`);
      if ((length += JSON.stringify(found).length) > MAX_LISTING_LENGTH)
        throw new Error(`its list of tools is larger than ${MAX_LISTING_LENGTH / MIB} MiB`);
      if (found.nextCursor) cursors.add(found.nextCursor);
    }
    return [...tools.values()];
  }

  call(
    tool: ListedTool,
    input: Record<string, unknown>,
    traceparent: string | undefined,
    signal: AbortSignal,
  ): Promise<CallToolResult> {
    const { name, inputSchema } = tool;
    const params = { name, arguments: input, _meta: { traceparent } };
    if (tool.execution?.taskSupport === 'required') return this.#runTask(params, signal);
    // With no output schema to check, a result reaches the model even if it breaks the server's own promise.
    return this.#client.callTool(params, { signal, timeout, toolDefinition: { name, inputSchema } as Tool });
  }

  /** Whether the error means that this connection is of no further use. */
  brokenBy(error: unknown): boolean {
    if (this.died || this.#transport instanceof ProcessTransport) return this.died;
    // A server that has forgotten the session should say 404, and many say 400.
    if (error instanceof SdkHttpError)
      return this.#transport.sessionId !== undefined && [400, 404].includes(error.status);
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
  async #runTask(params: Record<string, unknown>, signal: AbortSignal): Promise<CallToolResult> {
    const started = z.object({ task: z.object({ taskId: z.string() }) });
    const options = { signal, timeout };
    const { task } = await this.#client.request(
      { method: 'tools/call', params: { ...params, task: {} } },
      started,
      options,
    );
    try {
      return await this.#client.request(
        { method: 'tasks/result', params: task },
        specTypeSchemas.CallToolResult,
        options,
      );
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
  { environment, traceparent }: ServerContext,
): Promise<RunningProcess> {
  const [program = '', ...args] = config.command;
  const env = {
    PATH: dropRelativeFolders(environment.variables.PATH),
    TRACEPARENT: traceparent,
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
