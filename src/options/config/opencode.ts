// What the configs of opencode and aictrl hold beyond ours.
import { basename } from 'node:path';
import { markWholeLine } from '../../permissions/claude-rules.ts';
import type { PatternBase } from '../../permissions/patterns.ts';
import type { ExplainedRule } from '../../permissions/rules.ts';
import { isObject } from '../../util/json.ts';

/** The keys that restrict nothing, by the path of the object that holds them. A `*` there is any name. */
const HARMLESS: Record<string, string> = {
  '': `name small_model autoupdate lsp formatter theme keybinds tui layout username snapshot watcher server logLevel share
    autoshare plugin enterprise shell tool_output reference references attachment`,
  experimental: `batch_tool openTelemetry continue_loop_on_deny disable_paste_summary mcp_timeout chatMaxRetries hook`,
  compaction: 'prune reserved tail_turns preserve_recent_tokens',
  skills: 'urls',
  'provider.*': 'name id env',
  'provider.*.models.*': `name attachment reasoning temperature tool_call tools modalities variants release_date last_updated
    knowledge open_weights status interleaved experimental headers`,
  'provider.*.models.*.cost': 'context_over_200k',
  'agent.*': 'name color hidden top_p options reasoningEffort reasoningSummary textVerbosity thinking',
  'command.*': 'subtask',
};

/** Whether a key, with this value, can be left out. */
export function isHarmless(path: (string | number)[], value: unknown): boolean {
  const [top, , part] = path;
  // opencode's catalogue writes 0 for a limit that it does not know.
  if (top === 'provider' && part === 'models' && path[4] === 'limit' && path.length === 6) return value === 0;
  const isNamed = /^(provider|agent|mode|command)$/.test(String(top));
  const holder = path.slice(0, -1).map((key, at) => (isNamed && at % 2 === 1 ? '*' : key === 'mode' ? 'agent' : key));
  const keys = Object.hasOwn(HARMLESS, holder.join('.')) ? HARMLESS[holder.join('.')]! : '';
  return keys !== '' && keys.split(/\s+/).includes(String(path.at(-1)));
}

/** Rewrites the keys that have another name or form in ours. */
export function convertKeys(layer: unknown): unknown {
  if (!isObject(layer)) return layer;
  const { mode, experimental, ...ours } = layer;
  if (isObject(mode)) {
    const primary = Object.entries(mode).map(([name, agent]) => [
      name,
      isObject(agent) ? { mode: 'primary', ...agent } : agent,
    ]);
    ours.agent = { ...Object.fromEntries(primary), ...(ours.agent as object) };
  } else if (mode !== undefined) ours.mode = mode;
  if (experimental !== undefined && JSON.stringify(experimental) !== '{}') ours.experimental = experimental;
  for (const provider of isObject(ours.provider) ? Object.values(ours.provider) : []) {
    if (!isObject(provider) || typeof provider.api !== 'string') continue;
    provider.options = { baseURL: provider.api, ...(provider.options as object) };
    delete provider.api;
  }
  return ours;
}

/** Removes the servers that are only turned off here, and are defined in a file that we have not read. */
export function dropUndefinedServers(layer: unknown, known: object = {}): void {
  if (!isObject(layer) || !isObject(layer.mcp)) return;
  for (const [name, server] of Object.entries(layer.mcp)) {
    if (JSON.stringify(server) === '{"enabled":false}' && !Object.hasOwn(known, name)) delete layer.mcp[name];
  }
}

/**
 * Takes the restrictions on whole shell lines, such as `curl * | sh`, out of a config that was written for opencode or
 * aictrl. In our own they are mistakes to correct.
 */
export function takeLineRules(layer: unknown, file: string, base: PatternBase): ExplainedRule[] {
  if (!isObject(layer) || !/opencode|aictrl/.test(`${basename(file)} ${String(layer.$schema)}`)) return [];
  const rules = isObject(layer.permission) && layer.permission.bash;
  if (!isObject(rules)) return [];
  return Object.entries(rules).flatMap(([pattern, action]) => {
    if (action !== 'deny' && action !== 'ask') return [];
    const rule = markWholeLine({ permission: 'bash', pattern, action }, base);
    if (!rule.isForWholeLine) return [];
    delete rules[pattern];
    return { ...rule, because: `${basename(file)} has the rule "${pattern}"` };
  });
}
