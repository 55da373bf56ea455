import { BACKGROUND_TOOL } from '../engines/native/background.ts';
import { giveUpTool } from '../engines/native/give-up.ts';
import { RESULT_TOOL } from '../engines/native/structured-result.ts';
import { dataFolder, type Env } from '../util/env.ts';
import { Failure } from '../protocol/failure.ts';
import { builtinTools } from '../tools/registry.ts';
import { skillTool } from '../tools/skill.ts';
import type { Tool } from '../tools/tool.ts';
import { webfetch } from '../tools/webfetch.ts';
import { Workbench } from '../tools/workbench.ts';
import type { Root } from './invoke.ts';
import type { Setup } from './setup.ts';

/** The tools of one conversation, and the processes behind them. */
export class ToolRegistry {
  readonly workbench: Workbench;
  /** The running servers are no longer the ones that are wanted. */
  stale = false;
  readonly #setup: Setup;
  #servers: { tools: Tool[]; close(): Promise<void> } | undefined;

  constructor(setup: Setup) {
    this.#setup = setup;
    this.workbench = new Workbench(dataFolder(setup.env));
    this.workbench.recover();
  }

  /** MCP servers start with the first prompt, inside its root span. If they fail, the next prompt tries again. */
  async tools(root: Root, env: Env): Promise<Tool[]> {
    const { config, workspace, options, dir } = this.#setup;
    const skills = workspace.skills.size > 0 ? [skillTool(workspace.skills)] : [];
    const own = [...builtinTools, webfetch, ...skills, ...(options.extraTools ?? [])];
    const reserved = [...own.map(({ name }) => name), 'task', RESULT_TOOL, BACKGROUND_TOOL, giveUpTool.name];
    const taken = reserved.find((name, at) => reserved.indexOf(name) < at);
    if (taken) throw new Failure('invalid_input', `A built-in tool is named "${taken}". Give yours another name.`);
    if (this.stale) {
      this.stale = false;
      await this.#servers?.close();
      this.#servers = undefined;
    }
    if (Object.keys(config.mcp ?? {}).length === 0) return own;
    const { connectServers } = await import('../tools/mcp/servers.ts');
    this.#servers ??= await connectServers(config.mcp!, {
      dir,
      env,
      signal: root.signal,
      traceparent: root.traceparent,
      processes: this.workbench.processes,
      secrets: root.feed.secrets,
      reserved,
      warn: (message) => root.warn(message),
    });
    return [...own, ...this.#servers.tools];
  }

  async close(): Promise<void> {
    await Promise.all([this.#servers?.close(), this.workbench.processes.stop()]);
    // An edit from another container may have been too recent to judge when this run began.
    this.workbench.recover();
  }
}
