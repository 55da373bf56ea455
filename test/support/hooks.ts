// Short ways to write hooks, and to see what they were given.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';

type Hook = string | Record<string, unknown>;

/** The `hooks` key for these commands. An object may hold a matcher beside the hook's own settings. */
export function hooks(byEvent: Record<string, Hook | Hook[]>) {
  const toGroup = (hook: Hook) => {
    const { matcher, ...settings } = typeof hook === 'string' ? ({ command: hook } as Record<string, unknown>) : hook;
    return { matcher, hooks: [{ type: 'command', ...settings }] };
  };
  return Object.fromEntries(Object.entries(byEvent).map(([event, list]) => [event, [list].flat().map(toGroup)]));
}

export const answer = (json: object) => `echo '${JSON.stringify(json)}'`;
export const specific = (hookEventName: string, json: object) =>
  answer({ hookSpecificOutput: { hookEventName, ...json } });

/** A hook that keeps its input for `readLog`. */
export const LOG = 'cat >> "$CLAUDE_PROJECT_DIR/hooks.log"';

export function readLog(dir: string): any[] {
  const path = join(dir, 'hooks.log');
  const lines = existsSync(path) ? readFileSync(path, 'utf8').split('\n') : [];
  return lines.filter(Boolean).map((line) => JSON.parse(line));
}
