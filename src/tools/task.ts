import { z } from 'zod';
import { defineTool, type Tool } from './tool.ts';

export const task: Tool = defineTool({
  name: 'task',
  description:
    'Give a self-contained task to a child agent, which sees only your prompt. Several run in parallel. Agents:',
  listing: ({ agents }) =>
    [...agents.values()].flatMap(({ name, mode, description }) =>
      mode === 'primary' ? [] : `- ${name}: ${description}`,
    ),
  input: z.object({
    description: z.string().describe('A few words'),
    prompt: z.string(),
    subagent_type: z.string(),
    task_id: z.string().optional().describe('Continue this earlier child'),
    background: z.boolean().optional(),
  }),
  permission: 'task',
  kind: 'delegate',
  subject: 'description',
  background: ({ background }) => (background === true ? { awaited: true } : undefined),
  sideEffects: false,
  parallel: true,
  access: ({ subagent_type: agent }) => [{ permission: 'task', patterns: [agent] }],
  run: (input, context) => context.delegate(input),
});
