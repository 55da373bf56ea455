import type { Sink } from '../core/feed.ts';
import type { Rule } from '../permissions/rules.ts';
import type { RunEvent } from '../protocol/events.ts';
import type { Setup } from './setup.ts';

/** Watches a run in a private checkout for anything that could have had an effect outside it. */
export class OutsideEffects implements Sink {
  arePossible: boolean;
  /** The tools that no sandbox holds. */
  readonly #tools: Set<string>;

  constructor({ environment, policy, hooks, extraTools = [] }: Setup) {
    const leavesWorkspace = policy.best('external_directory').action === 'allow';
    this.arePossible = !environment.isSandboxed || leavesWorkspace || policy.rules.some(opensSandbox);
    this.arePossible ||= hooks.some(({ sandbox }) => sandbox === false);
    this.#tools = new Set(extraTools.filter(({ sideEffects }) => sideEffects).map(({ name }) => name));
  }

  write(event: RunEvent): void {
    // A child may never do more than its parent, so its rules need no look.
    if (event.type === 'session_start') this.arePossible ||= event.permissions.some(opensSandbox);
    if (event.type === 'tool_catalog')
      for (const { name, source } of event.tools) if (source === 'mcp') this.#tools.add(name);
    if (event.type === 'permission_granted') this.arePossible ||= this.#tools.has(event.tool);
  }
}

function opensSandbox({ permission, action }: Rule): boolean {
  return action === 'allow' && (permission === 'net' || permission === 'external_directory');
}
