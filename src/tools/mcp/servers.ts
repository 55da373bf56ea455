import { abandoned, type Scope } from '../../core/scope.ts';
import type { McpConfig } from '../../options/config/schema.ts';
import { assignToolNames } from '../../permissions/mcp-names.ts';
import { Failure } from '../../protocol/failure.ts';
import { unlessAborted } from '../../util/abort.ts';
import { errorMessage } from '../../util/errors.ts';
import { isObject } from '../../util/json.ts';
import { withOutputLimit } from '../output.ts';
import { toPortableSchema } from '../portable-schema.ts';
import type { Tool } from '../tool.ts';
import { refuseUnknownArguments } from '../unknown-arguments.ts';
import type { ListedTool, ServerContext } from './connection.ts';
import { LoginNeeded } from './oauth/authorized-fetch.ts';
import { convertResult } from './result.ts';
import { compareNames, McpServer } from './server.ts';

export interface ConnectOptions extends ServerContext {
  /** Gives up on starting. */
  signal: AbortSignal;
  /** Tool names that are in use. */
  reserved: string[];
  warn(message: string): void;
  /** Runs each server's start in a span. */
  child: Scope['child'];
}

/** Starts the enabled servers together. */
export async function connectServers(
  configs: Record<string, McpConfig>,
  options: ConnectOptions,
): Promise<ConnectedServers> {
  options.signal.throwIfAborted();
  const servers = Object.entries(configs)
    .filter(([, config]) => config.enabled !== false)
    .map(([name, config]) => new McpServer(name, config, options))
    .toSorted(compareNames);
  let hasFailed = false;
  const start = async (server: McpServer): Promise<McpServer[]> => {
    try {
      await server.traceStart(options.child, () =>
        // When one server fails, the others are closed, which is no failure of their own.
        server.start().catch((error: unknown) => Promise.reject(hasFailed ? abandoned() : error)),
      );
      return [server];
    } catch (error) {
      if (!server.config.optional) {
        if (error instanceof Failure && error.cause instanceof LoginNeeded)
          throw new Failure('setup_failed', error.message.trim());
        const fix = `Check mcp.${server.name} in config, or set its "optional" to go on without it.`;
        throw new Failure('setup_failed', errorMessage(error) + fix);
      }
      if (!hasFailed) options.warn(`${errorMessage(error)}It is optional, so the run goes on without it.`);
      return [];
    }
  };
  try {
    const started = await unlessAborted(options.signal, () => Promise.all(servers.map(start)));
    return new ConnectedServers(started.flat(), options.reserved);
  } catch (error) {
    hasFailed = true;
    await Promise.all(servers.map((server) => server.close()));
    throw error;
  }
}

/** The servers that started, and their tools. */
export class ConnectedServers {
  /** They are sorted, so that the prompt is the same from run to run. */
  tools: Tool[] = [];
  readonly #servers: McpServer[];
  readonly #reserved: string[];
  /** By server and tool. A name is never given to another tool, since rules and the history refer to it. */
  readonly #names = new Map<string, string>();
  readonly #created = new WeakMap<ListedTool, Tool>();

  constructor(servers: McpServer[], reserved: string[]) {
    this.#servers = servers;
    this.#reserved = reserved;
    this.#collectTools();
  }

  /** Brings `tools` up to date with the servers that have changed theirs. Other servers' tools stay the same objects. */
  async refresh(scope: Pick<Scope, 'signal' | 'warn'>): Promise<void> {
    await unlessAborted(scope.signal, () => Promise.all(this.#servers.map((server) => server.refresh())));
    for (const warning of this.#servers.flatMap(({ warnings }) => warnings.splice(0))) scope.warn(warning);
    this.#collectTools();
  }

  async close(): Promise<void> {
    await Promise.all(this.#servers.map((server) => server.close()));
  }

  #collectTools(): void {
    const offers = this.#servers.flatMap((server) =>
      server.tools.map((listing) => ({ server, listing, key: JSON.stringify([server.name, listing.name]) })),
    );
    const unnamed = offers.filter(({ key }) => !this.#names.has(key));
    const names = assignToolNames(
      unnamed.map(({ server, listing }) => [server.name, listing.name]),
      [...this.#reserved, ...this.#names.values()],
    );
    for (const [index, { key }] of unnamed.entries()) this.#names.set(key, names[index]!);
    this.tools = offers.map(({ server, listing, key }) => {
      if (!this.#created.has(listing)) this.#created.set(listing, createTool(this.#names.get(key)!, server, listing));
      return this.#created.get(listing)!;
    });
  }
}

function createTool(name: string, server: McpServer, listing: ListedTool): Tool<Record<string, unknown>> {
  return {
    name,
    description: listing.description || listing.title || listing.name,
    parameters: toPortableSchema(listing.inputSchema),
    permission: name,
    server: server.name,
    nameOnServer: listing.name,
    describeLink: () => server.describeLink(),
    serverInstructions: server.instructions,
    // A hint is the server's own claim: good enough to overlap calls, but not to promise that a rerun is safe.
    sideEffects: true,
    parallel: listing.annotations?.readOnlyHint === true,
    parse(input) {
      if (!isObject(input)) throw new Failure('tool_invalid_input', `The arguments for ${name} must be a JSON object.`);
      refuseUnknownArguments(name, listing.inputSchema, input);
      return input;
    },
    access: () => [{ permission: name, patterns: ['*'] }],
    run: withOutputLimit(async (input, context) => convertResult(await server.call(listing, input, context))),
  };
}
