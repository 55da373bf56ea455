// Our tools under Claude Code's names, with its arguments and results, so that scripts written for it work unchanged.
import { resolve } from 'node:path';
import { withoutLineNumbers } from '../../tools/output.ts';
import type { Tool, ToolResult } from '../../tools/tool.ts';
import { realPath } from '../../util/paths.ts';

type Input = Record<string, unknown>;

interface ClaudeTool {
  /** Its name, and then any earlier one that a matcher may use. */
  names: [string, ...string[]];
  /** Their name for each argument that we name differently. */
  renamed?: Record<string, string>;
  defaults?: Input;
  respond?(input: Input, result: ToolResult): Input;
}

const FILE = { filePath: 'file_path' };
const BACKGROUND = { background: 'run_in_background' };

const CLAUDE_TOOLS = new Map(
  Object.entries<ClaudeTool>({
    bash: {
      names: ['Bash'],
      renamed: BACKGROUND,
      respond: (_, { output }) => ({
        stdout: output.replace(/^\[No output\.\]$|\n$/, ''),
        stderr: '',
        interrupted: false,
        isImage: false,
      }),
    },
    read: {
      names: ['Read'],
      renamed: FILE,
      respond: ({ filePath }, { output }) => ({
        type: 'text',
        file: { filePath, content: withoutLineNumbers(output) },
      }),
    },
    write: { names: ['Write'], renamed: FILE, respond: ({ filePath, content }) => ({ filePath, content }) },
    edit: {
      names: ['Edit'],
      renamed: { ...FILE, oldString: 'old_string', newString: 'new_string', replaceAll: 'replace_all' },
      defaults: { replace_all: false },
      respond: (input) => ({ replaceAll: false, ...input }),
    },
    glob: {
      names: ['Glob'],
      respond: (_, { output }) => ({ filenames: output.split('\n').filter((line) => /^[^[]/.test(line)) }),
    },
    grep: {
      names: ['Grep'],
      renamed: { include: 'glob' },
      respond: (_, { output }) => ({ mode: 'content', content: output }),
    },
    webfetch: {
      names: ['WebFetch'],
      respond: ({ url }, { output, metadata }) => ({ url, code: metadata?.status, result: output }),
    },
    task: {
      names: ['Agent', 'Task'],
      renamed: BACKGROUND,
      respond: ({ prompt, subagent_type: agentType }, { output, metadata }) => ({
        status: 'completed',
        prompt,
        agentId: metadata?.sessionId,
        agentType,
        content: [{ type: 'text', text: output }],
      }),
    },
    skill: {
      names: ['Skill'],
      renamed: { name: 'skill' },
      respond: ({ name }) => ({ success: true, commandName: name }),
    },
  }),
);

/** A hook that rewrites a call does not know of these, and must not drop them by leaving them out. */
const KEPT_ARGUMENTS = ['workdir', 'task_id', 'background'];

const CLAUDE_AGENTS = new Map([
  ['general', 'general-purpose'],
  ['explore', 'Explore'],
]);

/** The name that a hook is given for an agent, and then our own. */
export function listAgentNames(agent: string): string[] {
  return [CLAUDE_AGENTS.get(agent) ?? agent, agent];
}

/** The name that a hook is given for a tool, and then the others that a matcher may use. */
export function listToolNames({
  name,
  server,
  nameOnServer,
}: Pick<Tool, 'name' | 'server' | 'nameOnServer'>): string[] {
  if (server) return [`mcp__${server}__${nameOnServer}`.replace(/[^\w-]/g, '_'), name];
  return [...(CLAUDE_TOOLS.get(name)?.names ?? []), name];
}

export function toClaudeInput(tool: string, input: Input, dir: string): Input {
  const { renamed = {}, defaults } = CLAUDE_TOOLS.get(tool) ?? {};
  const given = { ...defaults, ...renameKeys(input, Object.entries(renamed)) };
  if (tool === 'task') return { ...given, subagent_type: listAgentNames(String(input.subagent_type))[0] };
  const path = renamed.filePath && given.file_path;
  if (typeof path !== 'string') return given;
  // `resolve` would take `link/..` for another file than the one that the tool opens.
  return { ...given, file_path: path.split('/').includes('..') ? realPath(dir, path) : resolve(dir, path) };
}

/** The arguments that a hook's `updatedInput` stands for. */
export function fromClaudeInput(tool: string, updated: Input, original: Input): Input {
  const known = CLAUDE_TOOLS.get(tool);
  if (!known) return updated;
  const names = Object.entries(known.renamed ?? {}).map(([ours, theirs]): [string, string] => [theirs, ours]);
  const kept = Object.entries(original).filter(([name]) => KEPT_ARGUMENTS.includes(name));
  const agent = [...CLAUDE_AGENTS].find(([, theirs]) => theirs === updated.subagent_type)?.[0];
  return { ...Object.fromEntries(kept), ...renameKeys(updated, names), ...(agent && { subagent_type: agent }) };
}

export function toClaudeResponse(tool: string, input: Input, result: ToolResult): unknown {
  return CLAUDE_TOOLS.get(tool)?.respond?.(input, result) ?? [{ type: 'text', text: result.output }];
}

function renameKeys(input: Input, pairs: [from: string, to: string][]): Input {
  const names = new Map(pairs);
  return Object.fromEntries(Object.entries(input).map(([name, value]) => [names.get(name) ?? name, value]));
}
