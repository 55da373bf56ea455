// Short ways to script a model's calls, and to see what came of them.
import { readdirSync, readFileSync, readlinkSync } from 'node:fs';
import { join } from 'node:path';
import type { ModelRequest, Turn } from './model-server.ts';
import type { Sandbox } from './sandbox.ts';

export const call = (name: string, input: object | string = {}): Turn => ({ calls: [{ name, input }] });
export const together = (...turns: Turn[]): Turn => ({ calls: turns.flatMap((turn) => turn.calls ?? []) });
export const bash = (command: string, more = {}) => call('bash', { command, ...more });
export const read = (filePath: string) => call('read', { filePath });
export const task = (prompt: string, more = {}) =>
  call('task', { description: prompt, prompt, subagent_type: 'general', ...more });
export const done: Turn = { text: 'Done.' };

/** Each session plays the list named by the start of its first message, and the last turn repeats. */
export function bySession(scripts: Record<string, (Turn | ((request: ModelRequest) => Turn | Promise<Turn>))[]>) {
  return (request: ModelRequest) => {
    const turns = Object.entries(scripts).find(([prompt]) => request.messages[0]!.text.startsWith(prompt))![1];
    const turn = turns[request.messages.filter(({ role }) => role === 'assistant').length] ?? turns.at(-1)!;
    return typeof turn === 'function' ? turn(request) : turn;
  };
}

/** The results of tool calls that the model was sent. */
export const resultsIn = (request: ModelRequest | undefined) =>
  request!.messages.flatMap(({ results }) => results.map(({ text }) => text));

export const config = (value: object) => ({ TRUERUN_CONFIG_CONTENT: JSON.stringify(value) });

/** Config that describes the mock model on the chat wire. */
export const modelConfig = (model: object) => ({
  provider: { 'openai-compatible': { models: { 'mock-model': model } } },
});

/** All that the session store holds. */
export function stored({ home }: Sandbox) {
  const folder = join(home, '.local/share/truerun/sessions');
  const files = readdirSync(folder, { withFileTypes: true }).filter((entry) => entry.isFile());
  return files.map(({ name }) => readFileSync(join(folder, name), 'utf8')).join('');
}

/** The processes that are still at work in the sandbox. */
export function survivors({ root }: Sandbox) {
  return readdirSync('/proc').flatMap((pid) => {
    try {
      return readlinkSync(`/proc/${pid}/cwd`).startsWith(root) ? readFileSync(`/proc/${pid}/cmdline`, 'utf8') : [];
    } catch {
      return [];
    }
  });
}
