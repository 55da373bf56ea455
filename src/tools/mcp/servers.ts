import { isDeepStrictEqual } from 'node:util';
import type { CallToolResult, ContentBlock } from '@modelcontextprotocol/client';
import type { McpConfig } from '../../options/config/schema.ts';
import { assignToolNames } from '../../permissions/mcp-names.ts';
import { Failure } from '../../protocol/failure.ts';
import { unlessAborted } from '../../util/abort.ts';
import { errorMessage } from '../../util/errors.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';
import { detectMedia } from '../../util/media.ts';
import { withOutputLimit } from '../output.ts';
import { toPortableSchema } from '../portable-schema.ts';
import type { Tool, ToolResult } from '../tool.ts';
import { refuseUnknownArguments } from '../unknown-arguments.ts';
import type { ListedTool, ServerContext } from './connection.ts';
import { McpServer } from './server.ts';

/** Providers limit the images in a request, and these stay in every later one. */
const MAX_ATTACHMENTS = 10;

export interface ConnectOptions extends ServerContext {
  /** Gives up on starting. */
  signal: AbortSignal;
  /** Tool names that are in use. */
  reserved: string[];
  warn(message: string): void;
}

/** Starts the enabled servers together. Their tools come sorted, so that the prompt is the same from run to run. */
export async function connectServers(
  configs: Record<string, McpConfig>,
  options: ConnectOptions,
): Promise<{ tools: Tool[]; close: () => Promise<void> }> {
  options.signal.throwIfAborted();
  const servers = Object.entries(configs)
    .filter(([, config]) => config.enabled !== false)
    .map(([name, config]) => new McpServer(name, config, options))
    .toSorted(byName);
  let closed = false;
  const close = async (): Promise<void> => {
    closed = true;
    await Promise.all(servers.map((server) => server.close()));
  };
  const start = async (server: McpServer): Promise<{ server: McpServer; listing: ListedTool }[]> => {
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
    return { tools: offers.map(({ server, listing }, index) => createTool(names[index]!, server, listing)), close };
  } catch (error) {
    await close();
    throw error;
  }
}

const byName = (a: { name: string }, b: { name: string }): number => (a.name < b.name ? -1 : 1);

function createTool(name: string, server: McpServer, listing: ListedTool): Tool<Record<string, unknown>> {
  return {
    name,
    description: listing.description || listing.title || listing.name,
    parameters: toPortableSchema(listing.inputSchema),
    permission: name,
    server: server.name,
    nameOnServer: listing.name,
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

/** Turns a server's result into ours. It throws when the server marks the result as an error. */
export function convertResult({ content, structuredContent, isError }: CallToolResult): ToolResult {
  const media: NonNullable<ToolResult['media']> = [];
  const attach = (what: string, data: string, mediaType = 'unknown type'): string => {
    const bytes = Buffer.from(data, 'base64');
    const kind = detectMedia(bytes);
    const shown = kind && bytes.length <= kind.limit && media.length < MAX_ATTACHMENTS && !isError;
    if (shown) media.push({ mediaType: kind.mediaType, data: bytes.toString('base64') });
    return `[${what}, ${mediaType}, ${bytes.length} bytes: ${shown ? 'attached' : 'cannot be shown'}]`;
  };
  const describeBlock = (block: ContentBlock): string => {
    if (block.type === 'text') return block.text;
    if (block.type === 'resource_link') return `[link to ${block.uri}: ${block.description ?? block.name}]`;
    if (block.type !== 'resource') return attach(block.type, block.data, block.mimeType);
    const { resource } = block;
    return 'text' in resource
      ? `[${resource.uri}]\n${resource.text}`
      : attach(resource.uri, resource.blob, resource.mimeType);
  };
  const texts = content.map(describeBlock);
  // A server should repeat its structured content as text, and not all do.
  if (structuredContent !== undefined && !texts.some((text) => repeatsValue(text, structuredContent))) {
    texts.push(JSON.stringify(structuredContent));
  }
  const output = texts.join('\n');
  if (isError) throw new Failure('tool_error', output || 'The tool failed, and did not say why.');
  return { output: output || '(no output)', ...(media.length > 0 && { media }) };
}

function repeatsValue(text: string, value: unknown): boolean {
  // Python servers wrap a plain string as `{result}`.
  return isDeepStrictEqual({ result: text }, value) || isDeepStrictEqual(tryParseJSON(text), value);
}
