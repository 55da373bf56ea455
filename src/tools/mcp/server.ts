import { isDeepStrictEqual } from 'node:util';
import { INVALID_PARAMS, ProtocolError, SdkHttpError } from '@modelcontextprotocol/client';
import type { McpFacts, McpLink } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import { webFetch } from '../../net/fetch.ts';
import type { McpConfig } from '../../options/config/schema.ts';
import { Failure, unwrap } from '../../protocol/failure.ts';
import { unlessAborted, withTimeout } from '../../util/abort.ts';
import type { ToolContext } from '../tool.ts';
import { McpConnection, type ListedTool, type ServerContext } from './connection.ts';
import { authorizedFetch, LoginNeeded, type TokenSource } from './oauth/authorized-fetch.ts';
import { createTokenSource } from './oauth/token-source.ts';
import type { ServerResult } from './result.ts';

/** A server's own `timeout` replaces both of these. */
const START_TIMEOUT_MS = 60_000;
const CALL_TIMEOUT_MS = 120_000;
const MAX_WAITING_WARNINGS = 100;
/** What a server that has only the older SSE transport answers to a POST. */
const SSE_ONLY_STATUSES = new Set([400, 404, 405]);

export const compareNames = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

/** A configured server. It is restarted when its connection breaks. */
export class McpServer {
  readonly name: string;
  readonly config: McpConfig;
  /** Its tools, sorted by name. The array is replaced only when they change. */
  tools: ListedTool[] = [];
  /** What it said at its start about using its tools. */
  instructions = '';
  /** Warnings that came while no call was under way. */
  readonly warnings: string[] = [];
  readonly #calls = new Set<ToolContext>();
  #mustList = false;
  #listing: Promise<void> = Promise.resolve();
  readonly #context: ServerContext;
  readonly #tokens: TokenSource | undefined;
  readonly #closing = new AbortController();
  #connection!: McpConnection;
  /** A connection that did not open, for want of a login. */
  #refused: McpConnection | undefined;
  /** By the connection that broke, so that calls which fail together share one restart. */
  readonly #restarts = new WeakMap<McpConnection, Promise<void>>();
  /** The latest restart. Once one has failed, so does every call. */
  #ready: Promise<void> = Promise.resolve();

  constructor(name: string, config: McpConfig, context: ServerContext) {
    this.name = name;
    this.config = config;
    this.#context = context;
    this.#tokens = createTokenSource(name, config, context);
  }

  /** Throws `setup_failed`, with a message that a caller may add a sentence to. */
  async start(): Promise<void> {
    try {
      await this.#connect((signal) => this.#list(signal));
      this.instructions = this.#connection.instructions;
    } catch (error) {
      const problem = `${error instanceof LoginNeeded ? '' : 'did not start: '}${this.#connection.explain(error)}`;
      throw Object.assign(new Failure('setup_failed', `The MCP server ${this.name} ${problem}`), { cause: error });
    }
  }

  /** Runs a start or a restart of this server in a span. */
  async traceStart(child: Scope['child'], start: () => Promise<void>): Promise<void> {
    const facts: McpFacts = { kind: 'mcp', link: { server: this.name, url: this.#url } };
    const outcome = await child(facts, async () => {
      await start();
      facts.link = this.describeLink();
    });
    unwrap(outcome);
  }

  describeLink(): McpLink {
    const { protocolVersion, sessionID } = this.#connection;
    return { server: this.name, url: this.#url, protocolVersion, sessionID };
  }

  get #url(): URL | undefined {
    return this.config.type === 'local' ? undefined : (URL.parse(this.config.url) ?? undefined);
  }

  /** Lists the tools again if the server has said that they changed. If that fails, they stay as they were. */
  refresh(): Promise<void> {
    return (this.#listing = this.#listing.then(async () => {
      if (!this.#mustList) return;
      await this.#withinStartTime((signal) => this.#list(signal)).catch((error: unknown) => {
        this.#warn(`did not list its tools again: ${this.#connection.explain(error)}The earlier list stays.`);
      });
    }));
  }

  async call(tool: ListedTool, input: Record<string, unknown>, context: ToolContext): Promise<ServerResult> {
    this.#calls.add(context);
    try {
      return await this.#call(tool, input, context);
    } finally {
      this.#calls.delete(context);
    }
  }

  async close(): Promise<void> {
    this.#closing.abort(new Error('the run has ended'));
    await Promise.all([this.#connection.close(), this.#tokens?.close?.()]);
  }

  #warn(notice: string): void {
    const message = `The MCP server ${this.name} ${notice}`;
    const [call] = this.#calls;
    if (call) call.emit({ type: 'warning', message });
    else if (this.warnings.length < MAX_WAITING_WARNINGS) this.warnings.push(message);
  }

  async #list(signal: AbortSignal): Promise<void> {
    this.#mustList = false;
    const tools = (await this.#connection.list(signal)).toSorted(compareNames);
    if (!isDeepStrictEqual(tools, this.tools)) this.tools = tools;
  }

  async #call(
    tool: ListedTool,
    input: Record<string, unknown>,
    { traceContext, signal, child }: ToolContext,
  ): Promise<ServerResult> {
    const restart = (broken: McpConnection): Promise<void> =>
      this.traceStart(child, () => unlessAborted(signal, () => this.#restart(broken)));
    await unlessAborted(signal, () => this.#ready);
    if (this.#connection.died || this.#connection === this.#refused) await restart(this.#connection);
    const connection = this.#connection;
    const ms = this.config.timeout ?? CALL_TIMEOUT_MS;
    const late = new Failure(
      'tool_timeout',
      `The MCP server ${this.name} gave no answer in ${ms} ms, and was told to cancel the call. The limit is mcp.${this.name}.timeout in config.`,
    );
    try {
      return await withTimeout(ms, late, signal, (limited) => connection.call(tool, input, traceContext, limited));
    } catch (error) {
      if (error === late || signal.aborted) throw error;
      if (error instanceof LoginNeeded) throw this.#failForLogin(error);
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

  /** The run ends, unless it can do without the server or only this call lacks a scope. */
  #failForLogin(error: LoginNeeded): Failure {
    const problem = this.#connection.explain(error).trim();
    const goesOn = this.config.optional || error.challenge.lacksScope;
    if (goesOn) this.#warn(problem);
    return new Failure(goesOn ? 'tool_error' : 'auth', `The MCP server ${this.name} ${problem}`);
  }

  #restart(broken: McpConnection): Promise<void> {
    const restart = async (): Promise<void> => {
      try {
        await broken.close();
        await this.#connect();
        this.#mustList = true;
      } catch (error) {
        if (error instanceof LoginNeeded) {
          // In an editor the user can log in and go on, so the next call tries again.
          [this.#refused, this.#ready] = [this.#connection, Promise.resolve()];
          throw this.#failForLogin(error);
        }
        const problem = `The MCP server ${this.name} was lost, and a restart failed: ${this.#connection.explain(error)}`;
        throw this.config.optional
          ? new Failure('tool_error', `${problem}Go on without its tools.`)
          : new Failure('lost', `${problem}Run again, or set mcp.${this.name}.optional to go on without it.`);
      }
    };
    if (!this.#restarts.has(broken)) this.#restarts.set(broken, (this.#ready = restart()));
    return this.#restarts.get(broken)!;
  }

  async #connect(then?: (signal: AbortSignal) => Promise<void>): Promise<void> {
    try {
      await this.#withinStartTime(async (signal) => {
        await this.#negotiate(signal);
        await then?.(signal);
      });
    } catch (error) {
      await this.#connection.close();
      throw error;
    }
  }

  #withinStartTime(work: (signal: AbortSignal) => Promise<void>): Promise<void> {
    const ms = this.config.timeout ?? START_TIMEOUT_MS;
    const late = new Error(`it was not ready in ${ms} ms (mcp.${this.name}.timeout)`);
    return withTimeout(ms, late, this.#closing.signal, work);
  }

  /** Finds the revision of the protocol, and the transport, that the server speaks. */
  async #negotiate(signal: AbortSignal): Promise<void> {
    const { config } = this;
    const reopen = async (as: McpConfig, probing: boolean): Promise<void> => {
      await this.#connection.close();
      await this.#open(as, probing, signal);
    };
    let status: number | undefined;
    try {
      // `initialize` goes first, since some servers exit or fall silent on any other first request.
      await this.#open(config, false, signal).catch((error: unknown) => {
        status = error instanceof SdkHttpError ? error.status : undefined;
        if (!(error instanceof ProtocolError || status === 400)) throw error;
        return reopen(config, true);
      });
    } catch (error) {
      if (config.type !== 'remote' || !SSE_ONLY_STATUSES.has(status ?? 0)) throw error;
      // If the server has no SSE either, its first refusal is the one that says what is wrong.
      await reopen({ ...config, type: 'sse' }, false).catch((later: unknown) => {
        throw later instanceof LoginNeeded ? later : error;
      });
    }
  }

  #open(config: McpConfig, probing: boolean, signal: AbortSignal): Promise<void> {
    signal.throwIfAborted();
    this.#connection = new McpConnection(config, {
      ...this.#context,
      probing,
      fetch: this.#tokens ? authorizedFetch(this.#tokens) : webFetch,
      onToolsChanged: () => void (this.#mustList = true),
      onNotice: (notice) => this.#warn(notice),
    });
    return this.#connection.open(signal);
  }
}
