// Reads the hooks of a Claude Code settings.json. Unlike in our own config, {env:} and {file:} mean nothing there.
import { basename, dirname } from 'node:path';
import { z } from 'zod';
import { isObject } from '../../util/json.ts';
import { oneLine } from '../../util/text.ts';
import { HOOK_EVENTS, type HooksConfig, hooksSchema } from './hooks.ts';
import { errorAt, findOffset, type NamedText, parseJsonc, parseJsoncTree } from './jsonc.ts';
import { configSchema } from './schema.ts';
import { ConfigError, validate } from './validate.ts';

/** Both programs have these keys. */
const SHARED_KEYS = ['$schema', 'model', 'agent', 'sandbox', 'hooks'];
/** At these events a hook is a guard, so one that we cannot run is an error and not a warning. */
const GUARDING_EVENTS = ['UserPromptSubmit', 'PreToolUse', 'Stop', 'SubagentStop'];

/** Whether a file is Claude Code's settings, and not a truerun config that happens to have such a name. */
export function isClaudeSettings(source: NamedText): boolean {
  if (!/settings(\.\w+)?\.json$/.test(basename(source.name))) return false;
  const settings = parseJsonc(source);
  if (!isObject(settings) || !(settings.hooks || basename(dirname(source.name)) === '.claude')) return false;
  const hasOurKey = Object.keys(settings).some((key) => key in configSchema.shape && !SHARED_KEYS.includes(key));
  return !hasOurKey && !configSchema.safeParse(settings, { jitless: true }).success;
}

export interface ClaudeSettings {
  hooks: HooksConfig;
  disableAllHooks: boolean;
  /** The keys and hooks that have no effect here. */
  unused: string[];
}

export function parseClaudeSettings(source: NamedText): ClaudeSettings {
  const schema = z.looseObject({ hooks: z.looseObject({}).optional(), disableAllHooks: z.boolean().optional() });
  try {
    const { hooks = {}, disableAllHooks = false, ...others } = validate(schema, parseJsonc(source) ?? {});
    const unused = Object.keys(others).filter((key) => key !== '$schema');
    const usable: Record<string, unknown> = {};
    for (const [event, groups] of Object.entries(disableAllHooks ? {} : hooks)) {
      if (!HOOK_EVENTS.some((known) => known.toLowerCase() === event.toLowerCase())) unused.push(`hooks.${event}`);
      else usable[event] = GUARDING_EVENTS.includes(event) ? groups : keepCommands(groups, event, unused);
    }
    return { ...validate(z.object({ hooks: hooksSchema }), { hooks: usable }), disableAllHooks, unused };
  } catch (error) {
    if (!(error instanceof ConfigError)) throw error;
    throw errorAt(source, findOffset(parseJsoncTree(source)!, error.path), error.message);
  }
}

function keepCommands(groups: unknown, event: string, unused: string[]): unknown {
  const isOtherType = (hook: unknown): boolean =>
    isObject(hook) && /^(prompt|agent|http|mcp_tool)$/.test(String(hook.type));
  if (!Array.isArray(groups)) return groups;
  return groups.map((group: unknown) => {
    if (!isObject(group) || !Array.isArray(group.hooks) || !group.hooks.some(isOtherType)) return group;
    unused.push(`the hooks of ${event} that are not commands`);
    return { ...group, hooks: group.hooks.filter((hook) => !isOtherType(hook)) };
  });
}

/** A warning that names what a settings file holds in vain, if anything. */
export function describeUnused(name: string, { unused }: ClaudeSettings): string[] {
  return unused.length > 0
    ? [`These parts of ${name} have no effect in truerun: ${oneLine(unused.join(', '), 500)}.`]
    : [];
}
