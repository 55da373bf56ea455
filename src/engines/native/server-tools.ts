// What MCP servers add to a session besides calls: their instructions, and changes to their tools.
import type { Scope } from '../../core/scope.ts';
import type { Tool } from '../../tools/tool.ts';
import type { AgentContext } from './context.ts';
import { type OfferedTools, offerTools } from './offered-tools.ts';

/** One paragraph of the system prompt for each server that has instructions and a tool among these. */
export function listServerInstructions(offered: Tool[]): string[] {
  const byServer = new Map(offered.map(({ server, serverInstructions }) => [server, serverInstructions]));
  return [...byServer].flatMap(([server, text]) =>
    text ? `The MCP server ${server} says this about its own tools:\n${text}` : [],
  );
}

export function emitToolCatalog(scope: Scope, { run }: AgentContext, { offered, off }: OfferedTools): void {
  scope.emit({
    type: 'tool_catalog',
    tools: offered.map(({ name, server }) => ({ name, source: server ? 'mcp' : 'builtin', server })),
    skills: [...run.project.skills.values()].map(({ name, version }) => ({ name, version })),
    off,
  });
}

/** Returns a function to call before each turn. It updates `tools` in place if a server's tools have changed. */
export function followToolChanges(scope: Scope, context: AgentContext, tools: OfferedTools): () => Promise<void> {
  let known = context.run.tools;
  return async () => {
    const current = await context.run.refreshTools(scope);
    if (current === known) return;
    known = current;
    Object.assign(tools, offerTools({ ...context, run: { ...context.run, tools: current } }));
    emitToolCatalog(scope, context, tools);
  };
}
