// Workspaces in which `-m script/s.json` plays given turns.
import { expect } from 'vitest';
import type { Script } from '../../src/model/providers/script/scenarios.ts';
import { type Sandbox, sandbox } from './sandbox.ts';
import { survivors } from './turns.ts';

export function scripted(turns: Script['turns'], children?: Script['turns']) {
  return sandbox({ 's.json': JSON.stringify({ turns, children }) });
}

export const command = (line: string) => ({ calls: [{ name: 'bash', input: { command: line } }] });

/** A turn that keeps the run busy. */
export const busy = command('echo $$ > pid; exec sleep 600');

export async function untilBusy(box: Sandbox) {
  await expect.poll(() => box.read('pid'), { interval: 10 }).toMatch(/\n/);
}

export async function expectNoSurvivors(box: Sandbox) {
  await expect.poll(() => survivors(box)).toEqual([]);
}
