// How a tool call looks in an editor.
import { resolve } from 'node:path';
import type { EventOf } from '../../protocol/events.ts';
import { type Reason, reasons } from '../../protocol/reasons.ts';
import type { Diff } from '../../tools/diff.ts';
import { findBuiltinTool } from '../../tools/registry.ts';
import { fenced } from '../../util/text.ts';
import type { Call, CallStatus, Progress } from './client.ts';
import { safeMessage } from './ending.ts';

const MAX_TITLE_LENGTH = 200;

export function callOf(toolCallId: string, name: string, rawInput: unknown, dir: string): Call {
  const { kind: declared = 'other', subject: argument } = findBuiltinTool(name) ?? {};
  const kind = declared === 'delegate' ? 'think' : declared;
  const subject = argument && (rawInput as Record<string, unknown> | null)?.[argument];
  if (typeof subject !== 'string') return { toolCallId, name, kind, title: name, rawInput };
  const title = `${name} ${subject.length > MAX_TITLE_LENGTH ? `${subject.slice(0, MAX_TITLE_LENGTH)}…` : subject}`;
  const locations = argument === 'filePath' ? [{ path: resolve(dir, subject) }] : undefined;
  return { toolCallId, name, kind, title, locations, rawInput };
}

/** A call that was abandoned went down with work that failed, and nobody cancelled it. */
export function statusOf(reason: Reason): CallStatus {
  if (reason === 'completed') return 'completed';
  return reason !== 'abandoned' && reasons[reason].stop === 'cancelled' ? 'cancelled' : 'failed';
}

export function resultOf({ part: { tool, state }, terminalReason }: EventOf<'tool_use'>): Omit<Progress, 'toolCallId'> {
  const { path, diff } = state.metadata as { path: string; diff?: Diff };
  return {
    status: statusOf(terminalReason),
    text: shown(tool, state.error === undefined ? state.output : safeMessage(terminalReason, state.error)),
    change: diff && { ...diff, path },
  };
}

/** Editors draw all text as Markdown, which a child's answer is, and a file or a command's output is not. */
export function shown(tool: string, text: string | undefined): string | undefined {
  return text && findBuiltinTool(tool)?.kind !== 'delegate' ? fenced(text) : text;
}

/** One hunk in git's format. */
export function patchOf({ path, oldText, newText, line }: Diff & { path: string }): string {
  const linesOf = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [before, after] = [linesOf(oldText ?? ''), linesOf(newText)];
  const most = Math.min(before.length, after.length);
  let [start, end] = [0, 0];
  while (start < most && before[start] === after[start]) start++;
  while (end < most - start && before.at(-1 - end) === after.at(-1 - end)) end++;
  const marked = (sign: string, lines: string[]): string =>
    lines.map((text) => sign + (text.endsWith('\n') ? text : `${text}\n\\ No newline at end of file\n`)).join('');
  const range = ({ length }: string[]): string => `${length > 0 ? line : line - 1},${length}`;
  const name = /["\\\p{Cc}]/u.test(path) ? JSON.stringify(path) : path;
  return [
    `diff --git ${name} ${name}\n`,
    oldText === null ? 'new file mode 100644\n--- /dev/null\n' : `--- ${name}\n`,
    `+++ ${name}\n@@ -${range(before)} +${range(after)} @@\n`,
    marked(' ', before.slice(0, start)),
    marked('-', before.slice(start, before.length - end)),
    marked('+', after.slice(start, after.length - end)),
    marked(' ', after.slice(after.length - end)),
  ].join('');
}
