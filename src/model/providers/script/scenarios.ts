import type { LanguageModelV4FinishReason } from '@ai-sdk/provider';

/** Each session plays its turns in order, and the last one repeats. */
export interface Script {
  turns: ScriptTurn[];
  /** The turns of every child session. */
  children?: ScriptTurn[];
}

/** One response of a scripted model. */
export interface ScriptTurn {
  text?: string;
  reasoning?: string;
  calls?: { name: string; input?: unknown }[];
  finish?: LanguageModelV4FinishReason['unified'];
  rawFinish?: string;
  usage?: { input?: number; output?: number } | null;
  error?: { status: number; message: string };
  delayMs?: number;
}

const look = { calls: [{ name: 'read', input: { filePath: '.' } }] };

function delegate(prompt: string): ScriptTurn['calls'] {
  return [{ name: 'task', input: { description: 'Find the docs', prompt, subagent_type: 'explore' } }];
}

/** The built-in scripts: one for each ending that a user's own failure handling may need to be tried with. */
export const scenarios: Record<string, Script> = {
  demo: {
    turns: [
      { text: 'I will look at this folder first.', ...look },
      { calls: delegate('List the Markdown files.') },
      {
        text: 'This model is a script, but the tools and the child session were real. The child reported:\n\n{{result}}',
      },
    ],
    children: [{ calls: [{ name: 'glob', input: { pattern: '*.md' } }] }, { text: '{{result}}' }],
  },
  ok: { turns: [{ text: 'Done.' }] },
  empty: { turns: [look, {}] },
  'no-usage': { turns: [{ text: 'Done.', usage: null }] },
  'error-finish': {
    turns: [look, { reasoning: 'Next, the fix.', finish: 'error', rawFinish: 'MALFORMED_FUNCTION_CALL' }],
  },
  'child-error': {
    turns: [{ calls: delegate('Find the docs.') }, { text: 'The child failed, so I answered by myself.' }],
    children: [{ finish: 'error', rawFinish: 'MALFORMED_FUNCTION_CALL' }],
  },
  'content-filter': { turns: [{ finish: 'content-filter' }] },
  length: { turns: [{ text: 'This goes on and on ', finish: 'length' }] },
  auth: { turns: [{ error: { status: 401, message: 'The key was refused' } }] },
  'rate-limit': { turns: [{ error: { status: 429, message: 'Too many requests' } }] },
  retry: { turns: [{ text: 'Half an ans', finish: 'interrupted', usage: null }, { text: 'A whole answer.' }] },
  hang: { turns: [{ delayMs: 86_400_000 }] },
};
