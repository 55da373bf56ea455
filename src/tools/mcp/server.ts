import { INVALID_PARAMS, ProtocolError, SdkHttpError, type CallToolResult } from '@modelcontextprotocol/client';
import type { McpConfig } from '../../options/config/schema.ts';
import { Failure } from '../../protocol/failure.ts';
import { unlessAborted, within } from '../../util/abort.ts';
import type { ToolContext } from '../tool.ts';
import { McpConnection, type ListedTool, type ServerContext } from './connection.ts';

/** A server's own `timeout` replaces both of these. */
const START_TIMEOUT_MS = 60_000;
const CALL_TIMEOUT_MS = 120_000;

/** A configured server. It is restarted when its connection breaks. */
export class McpServer {
  readonly name: string;
  readonly config: McpConfig;
  readonly #context: ServerContext;
  readonly #closing = new AbortController();
  #connection!: McpConnection;
  /** By the connection that broke, so that calls which fail together share one restart. */
  readonly #restarts = new WeakMap<McpConnection, Promise<void>>();
  /** The latest restart. Once one has failed, so does every call. */
  #ready: Promise<void> = Promise.resolve();

  constructor(name: string, config: McpConfig, context: ServerContext) {
    this.name = name;
    this.config = config;
    this.#context = context;
  }

  /** Throws `setup_failed`, with a message that a caller may add a sentence to. */
  async start(): Promise<ListedTool[]> {
    try {
      return await this.#connect((signal) => this.#connection.list(signal));
    } catch (error) {
      throw new Failure(
        'setup_failed',
        `The MCP server ${this.name} did not start: ${this.#connection.explain(error)}`,
      );
    }
  }

  async call(
    tool: ListedTool,
    input: Record<string, unknown>,
    { traceparent, signal }: ToolContext,
  ): Promise<CallToolResult> {
    const restart = (broken: McpConnection): Promise<void> => unlessAborted(signal, () => this.#restart(broken));
    await unlessAborted(signal, () => this.#ready);
    if (this.#connection.died) await restart(this.#connection);
    const connection = this.#connection;
    const ms = this.config.timeout ?? CALL_TIMEOUT_MS;
    const late = new Failure(
      'tool_timeout',
      `The MCP server ${this.name} gave no answer in ${ms} ms, and was told to cancel the call. The limit is mcp.${this.name}.timeout in config.`,
    );
    try {
      return await within(ms, late, signal, (limited) => connection.call(tool, input, traceparent, limited));
    } catch (error) {
      if (error === late || signal.aborted) throw error;
      if (!connection.brokenBy(error) && !this.#restarts.has(connection)) {
        const reason =
          error instanceof ProtocolError && error.code === INVALID_PARAMS ? 'tool_invalid_input' : 'tool_error';
        throw new Failure(reason, `The MCP server ${this.name} failed the call: ${connection.explain(error)}`.trim());
      }
      await restart(connection);
      const problem = `The MCP server ${this.name} was lost during this call: ${connection.explain(error)}`;
      throw new Failure(
        'tool_error',
        `${problem}It is back, without its earlier state. The call was not repeated, and its outcome is unknown.`,
      );
    }
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error('the run has ended'));
    await this.#connection.close();
  }

  #restart(broken: McpConnection): Promise<void> {
    const restart = async (): Promise<void> => {
      try {
        await broken.close();
        await this.#connect(async () => {});
      } catch (error) {
        const problem = `The MCP server ${this.name} was lost, and a restart failed: ${this.#connection.explain(error)}`;
        throw this.config.optional
          ? new Failure('tool_error', `${problem}Go on without its tools.`)
          : new Failure('lost', `${problem}Run again, or set mcp.${this.name}.optional to go on without it.`);
      }
    };
    if (!this.#restarts.has(broken)) this.#restarts.set(broken, (this.#ready = restart()));
    return this.#restarts.get(broken)!;
  }

  async #connect<T>(then: (signal: AbortSignal) => Promise<T>): Promise<T> {
    const open = (probing: boolean, signal: AbortSignal): Promise<void> => {
      signal.throwIfAborted();
      return (this.#connection = new McpConnection(this.config, this.#context, probing)).open(signal);
    };
    const ms = this.config.timeout ?? START_TIMEOUT_MS;
    const late = new Error(`it was not ready in ${ms} ms (mcp.${this.name}.timeout)`);
    try {
      return await within(ms, late, this.#closing.signal, async (signal) => {
        // `initialize` goes first, since some servers exit or fall silent on any other first request.
        await open(false, signal).catch(async (error: unknown) => {
          if (!(error instanceof ProtocolError || (error instanceof SdkHttpError && error.status === 400))) throw error;
          await this.#connection.close();
          await open(true, signal);
        });
        return then(signal);
      });
    } catch (error) {
      await this.#connection.close();
      throw error;
    }
  }
}
