import { resolve } from 'node:path';
import type { Scope } from '../core/scope.ts';
import { BACKGROUND_TOOL } from '../engines/native/background-tool.ts';
import { giveUpTool } from '../engines/native/give-up.ts';
import { RESULT_TOOL } from '../engines/native/structured-result.ts';
import type { McpConfig } from '../options/config/schema.ts';
import type { Project } from '../project/types.ts';
import { Failure } from '../protocol/failure.ts';
import type { LoginContext } from '../tools/mcp/oauth/token-source.ts';
import type { ConnectedServers } from '../tools/mcp/servers.ts';
import { builtinTools } from '../tools/registry.ts';
import { recoverEdits } from '../tools/replace.ts';
import type { Tool } from '../tools/tool.ts';
import { dataFolder } from '../util/env.ts';
import type { Root } from './invoke.ts';
import type { Setup } from './setup.ts';

const RESERVED_NAMES = [...builtinTools.map(({ name }) => name), RESULT_TOOL, BACKGROUND_TOOL, giveUpTool.name];

/** The tools of one conversation: the built-in ones, the caller's own, and those of its MCP servers. */
export class ToolRegistry {
  /** The folder that records each edit while it is under way. */
  readonly editJournal: string | undefined;
  readonly #setup: Setup;
  #mcpServers: Record<string, McpConfig>;
  #connected: ConnectedServers | undefined;
  #tools: Tool[] = [];
  #mustRestart = false;

  constructor(setup: Setup) {
    this.#setup = setup;
    this.#mcpServers = setup.config.mcp ?? {};
    this.editJournal = dataFolder(setup.env);
    this.#recoverEdits();
  }

  get mcpServers(): Record<string, McpConfig> {
    return this.#mcpServers;
  }

  /** The next prompt stops the MCP servers that are running, and starts these. */
  restartServers(servers: Record<string, McpConfig> = this.#mcpServers): void {
    this.#mcpServers = servers;
    this.#mustRestart = true;
  }

  /** MCP servers start with the first prompt, inside its root span. If they fail, the next prompt tries again. */
  async list(root: Root): Promise<Tool[]> {
    const { project, environment, extraTools = [] } = this.#setup;
    const taken = extraTools.find(({ name }) => RESERVED_NAMES.includes(name));
    if (taken) throw new Failure('invalid_input', `A built-in tool is named "${taken.name}". Give yours another name.`);
    const own = [...builtinTools.flatMap((tool) => withListing(tool, project)), ...extraTools];
    if (this.#mustRestart) {
      this.#mustRestart = false;
      await this.#connected?.close();
      this.#connected = undefined;
    }
    if (Object.keys(this.#mcpServers).length === 0) return (this.#tools = own);
    const { connectServers } = await import('../tools/mcp/servers.ts');
    this.#connected ??= await connectServers(this.#mcpServers, {
      ...createLoginContext(this.#setup),
      environment: environment.withPolicy(this.#setup.policy),
      signal: root.signal,
      traceContext: root.traceContext,
      child: (facts, work) => root.child(facts, work),
      secrets: root.feed.secrets,
      reserved: [...RESERVED_NAMES, ...extraTools.map(({ name }) => name)],
      warn: (message) => root.warn(message),
    });
    await this.#connected.refresh(root);
    return (this.#tools = [...own, ...this.#connected.tools]);
  }

  /** The array that `list` gave, or a new one once an MCP server has changed its tools. */
  async refresh(scope: Scope): Promise<Tool[]> {
    const connected = this.#connected;
    if (!connected) return this.#tools;
    await connected.refresh(scope);
    const listed = this.#tools.filter(({ server }) => server !== undefined);
    if (listed.length !== connected.tools.length || listed.some((tool, index) => tool !== connected.tools[index])) {
      this.#tools = [...this.#tools.filter(({ server }) => server === undefined), ...connected.tools];
    }
    return this.#tools;
  }

  async close(): Promise<void> {
    await this.#connected?.close();
    // An edit from another container may have been too recent to judge when this run began.
    this.#recoverEdits();
  }

  #recoverEdits(): void {
    if (this.editJournal) recoverEdits(this.editJournal);
  }
}

export function createLoginContext({ spec, dir, env, secrets }: Setup): LoginContext {
  const loginFlags = [
    ...(spec.config ? ['--config', resolve(spec.config)] : []),
    ...(spec.trustWorkspace ? ['--trust-workspace', '--dir', dir] : []),
  ];
  return { secrets, dataFolder: dataFolder(env), loginFlags };
}

function withListing(tool: Tool, project: Project): Tool[] {
  const lines = tool.listing?.(project);
  if (!lines) return [tool];
  return lines.length > 0 ? [{ ...tool, description: [tool.description, ...lines].join('\n') }] : [];
}
