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
import type { Listing, Surroundings } from './connection.ts';
import { resultOf } from './result.ts';
import { Server } from './server.ts';

export interface ServerOptions extends Surroundings {
  /** Gives up on starting. */
  signal: AbortSignal;
  /** Tool names that are in use. */
  reserved: string[];
  warn(message: string): void;
}

/** Starts the enabled servers together. Their tools come sorted, so that the prompt is the same from run to run. */
export async function connectServers(
  configs: Record<string, McpConfig>,
  options: ServerOptions,
): Promise<{ tools: Tool[]; close: () => Promise<void> }> {
  options.signal.throwIfAborted();
  const servers = Object.entries(configs)
    .filter(([, config]) => config.enabled !== false)
    .map(([name, config]) => new Server(name, config, options))
    .toSorted(byName);
  let closed = false;
  const close = async (): Promise<void> => {
    closed = true;
    await Promise.all(servers.map((server) => server.close()));
  };
  const start = async (server: Server): Promise<{ server: Server; listing: Listing }[]> => {
    try {
      return (await server.start()).toSorted(byName).map((listing) => ({ server, listing }));
    } catch (error) {
      if (!server.config.optional) {
        const fix = `Check mcp.${server.name} in config, or set its "optional" to go on without it.`;
        throw new Failure('setup_failed', errorMessage(error) + fix);
      }
      if (!closed) options.warn(`${errorMessage(error)}It is optional, so the run goes on without it.`);
      return [];
    }
  };
  try {
    const offers = (await unlessAborted(options.signal, () => Promise.all(servers.map(start)))).flat();
    const names = assignToolNames(
      offers.map(({ server, listing }) => [server.name, listing.name]),
      options.reserved,
    );
    return { tools: offers.map(({ server, listing }, index) => toolOf(names[index]!, server, listing)), close };
  } catch (error) {
    await close();
    throw error;
  }
}

const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

function toolOf(name: string, server: Server, listing: Listing): Tool<Record<string, unknown>> {
  return {
    name,
    description: listing.description || listing.title || listing.name,
    parameters: toPortableSchema(listing.inputSchema),
    permission: name,
    server: server.name,
    // A hint is the server's own claim: good enough to overlap calls, but not to promise that a rerun is safe.
    sideEffects: true,
    parallel: listing.annotations?.readOnlyHint === true,
    parse(input) {
      if (!isObject(input)) throw new Failure('tool_invalid_input', `The arguments for ${name} must be a JSON object.`);
      refuseUnknownArguments(name, listing.inputSchema, input);
      return input;
    },
    access: () => [{ permission: name, patterns: ['*'] }],
    run: withOutputLimit(async (input, context) => resultOf(await server.call(listing, input, context))),
  };
}
