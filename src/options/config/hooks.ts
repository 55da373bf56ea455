// The `hooks` key, which has the shape that it has in Claude Code's settings.
import { z } from 'zod';
import { orUndefined } from '../../util/errors.ts';

export const MAX_TIMEOUT_SECONDS = 86_400;

export const HOOK_EVENTS = [
  'SessionStart',
  'UserPromptSubmit',
  'PreToolUse',
  'PostToolUse',
  'Stop',
  'SubagentStop',
  'SessionEnd',
] as const;

export type HookEvent = (typeof HOOK_EVENTS)[number];

/** A permission rule in Claude Code's syntax: a tool, and perhaps a pattern. */
export const HOOK_CONDITION = /^([\w-]+)(?:\((.+)\))?$/s;

const hook = z.strictObject({
  type: z.literal('command', 'must be "command", which is the only type of hook that truerun runs'),
  command: z.string().regex(/^[^\0]*\S[^\0]*$/, 'must be a shell command'),
  timeout: z
    .number()
    .positive()
    .max(MAX_TIMEOUT_SECONDS, 'is in seconds, and must be at most a day')
    .optional()
    .describe('In seconds'),
  if: z
    .string()
    .regex(HOOK_CONDITION, 'must be one rule, such as "Bash(git *)"')
    .optional()
    .describe('Runs it only for such calls'),
  async: z.boolean().optional().describe('Its answer is ignored'),
  statusMessage: z.string().optional().describe('Has no effect'),
  sandbox: z.boolean().optional().describe('With false, it runs outside the sandbox'),
});

const matcher = z
  .string()
  .refine((text) => text === '*' || orUndefined(() => new RegExp(text)), 'must be a name or a regular expression');

const groups = z
  .array(z.strictObject({ matcher: matcher.optional(), description: z.string().optional(), hooks: z.array(hook) }))
  .meta({ id: 'hookGroups' });

export const hooksSchema = z
  .strictObject(Object.fromEntries(HOOK_EVENTS.map((event) => [event, groups])) as Record<HookEvent, typeof groups>)
  .partial()
  .describe("Commands that run at points of a session, in Claude Code's protocol");

export type HooksConfig = z.output<typeof hooksSchema>;
export type HookConfig = z.output<typeof hook>;

/** The hooks of both, since a later file must not drop an earlier one's guard. */
export function joinHooks(earlier: HooksConfig = {}, later: HooksConfig = {}): HooksConfig {
  const events = HOOK_EVENTS.filter((event) => earlier[event] ?? later[event]);
  return Object.fromEntries(events.map((event) => [event, [...(earlier[event] ?? []), ...(later[event] ?? [])]]));
}
