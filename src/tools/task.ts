import { z } from 'zod';
import { defineTool, type Task, type Tool } from './tool.ts';

export function taskTool(agents: { name: string; description: string }[]): Tool<Task> {
  const list = agents.map(({ name, description }) => `- ${name}: ${description}`).join('\n');
  return defineTool({
    name: 'task',
    description: `Give a self-contained task to a child agent, which sees only your prompt. Several run in parallel. Agents:\n${list}`,
    input: z.object({
      description: z.string().describe('A few words'),
      prompt: z.string(),
      subagent_type: z.string(),
      task_id: z.string().optional().describe('Continue this earlier child'),
      background: z.boolean().optional(),
    }),
    permission: 'task',
    sideEffects: false,
    parallel: true,
    access: (task) => [{ permission: 'task', patterns: [task.subagent_type] }],
    run: (task, context) => context.delegate(task),
  });
}
