// Tracks tool calls, and describes them and their results as an editor shows them.
import { resolve } from 'node:path';
import type { PermissionRequest } from '../../engines/native/context.ts';
import type { EventOf } from '../../protocol/events.ts';
import { type Reason, reasons } from '../../protocol/reasons.ts';
import type { Diff } from '../../tools/diff.ts';
import { findBuiltinTool } from '../../tools/registry.ts';
import { fenced } from '../../util/text.ts';
import type { ClientChannel } from './channel.ts';
import type { CallDescription, CallProgress, CallStatus, Question } from './client.ts';
import { safeMessage } from './ending.ts';

interface OpenCall {
  call: CallDescription;
  /** The session under which the client shows it. */
  to: string;
  /** Shown in place of the call's error, which only repeats that of its child session. */
  childError?: string | undefined;
}

const OPTIONS: Question['options'] = [
  { optionId: 'allow_once', name: 'Allow', kind: 'allow_once' },
  { optionId: 'allow_always', name: 'Always allow', kind: 'allow_always' },
  { optionId: 'reject_once', name: 'Reject', kind: 'reject_once' },
  { optionId: 'reject_always', name: 'Always reject', kind: 'reject_always' },
];

/** The open tool calls of one invocation, by the ids of their spans. */
export class OpenToolCalls {
  /** Whether the background call started a span in this invocation. If so, that span's end closes the call. */
  backgroundCallStarted = false;
  readonly #channel: ClientChannel;
  /** The id of the call that this invocation continues in the background. The client already knows it. */
  readonly #backgroundCallID: string | undefined;
  readonly #open = new Map<string, OpenCall & { sessionID: string; callID: string }>();

  constructor(channel: ClientChannel, backgroundCallID: string | undefined) {
    this.#channel = channel;
    this.#backgroundCallID = backgroundCallID;
  }

  start({ spanID, part: { tool, callID, sessionID, state } }: EventOf<'tool_start'>): void {
    const { client, sessionId: root, dir } = this.#channel;
    // A client that cannot show children sees their calls among the parent's, so it can still be asked about them.
    const [to, toolCallId] =
      client.showsChildSessions || sessionID === root ? [sessionID, callID] : [root, `${sessionID}:${callID}`];
    const call = describeCall(toolCallId, tool, state.input, dir);
    this.#open.set(spanID, { call, to, sessionID, callID });
    if (sessionID === root && callID === this.#backgroundCallID) this.backgroundCallStarted = true;
    else this.#channel.send({ sessionUpdate: 'call', call, progress: { toolCallId, status: 'pending' } }, to);
  }

  progress(spanID: string, progress: Omit<CallProgress, 'toolCallId'>): void {
    const { call, to } = this.#open.get(spanID)!;
    this.#channel.send({ sessionUpdate: 'progress', progress: { ...progress, toolCallId: call.toolCallId } }, to);
  }

  childEnded(spanID: string, error: string | undefined): void {
    this.#open.get(spanID)!.childError = error;
  }

  end(event: EventOf<'tool_use'>): void {
    const { background, sessionId: child } = event.part.state.metadata as { background?: true; sessionId?: string };
    const result = describeResult(event);
    const text = this.#open.get(event.spanID)!.childError ?? result.text;
    // A call that went into the background stays open, for its own invocation to close.
    if (!background || this.#backgroundCallID) this.progress(event.spanID, { ...result, text, child });
    this.#open.delete(event.spanID);
  }

  find(sessionID: string, callID: string): OpenCall | undefined {
    return [...this.#open.values()].find((open) => open.sessionID === sessionID && open.callID === callID);
  }

  async ask({ sessionID, callID, permission, patterns, signal }: PermissionRequest): Promise<string | undefined> {
    const { call, to } = this.find(sessionID, callID)!;
    const title = `Allow ${permission}: ${patterns.join(', ')}?`;
    return (await this.#channel.ask({ call, title, options: OPTIONS }, signal, to))?.kind;
  }
}

const MAX_TITLE_LENGTH = 200;

export function describeCall(toolCallId: string, name: string, rawInput: unknown, dir: string): CallDescription {
  const { kind: declared = 'other', subject: argument } = findBuiltinTool(name) ?? {};
  const kind = declared === 'delegate' ? 'think' : declared;
  const subject = argument && (rawInput as Record<string, unknown> | null)?.[argument];
  if (typeof subject !== 'string') return { toolCallId, name, kind, title: name, rawInput };
  const title = `${name} ${subject.length > MAX_TITLE_LENGTH ? `${subject.slice(0, MAX_TITLE_LENGTH)}…` : subject}`;
  const locations = argument === 'filePath' ? [{ path: resolve(dir, subject) }] : undefined;
  return { toolCallId, name, kind, title, locations, rawInput };
}

/** An abandoned call counts as failed: the work above it failed, and nobody cancelled it. */
export function toCallStatus(reason: Reason): CallStatus {
  if (reason === 'completed') return 'completed';
  return reason !== 'abandoned' && reasons[reason].stop === 'cancelled' ? 'cancelled' : 'failed';
}

function describeResult({
  part: { tool, state },
  terminalReason,
}: EventOf<'tool_use'>): Omit<CallProgress, 'toolCallId'> {
  const { path, diff } = state.metadata as { path: string; diff?: Diff };
  return {
    status: toCallStatus(terminalReason),
    text: outputAsMarkdown(tool, state.error === undefined ? state.output : safeMessage(terminalReason, state.error)),
    change: diff && { ...diff, path },
  };
}

/** Editors draw all text as Markdown. A child session's answer is Markdown, and any other output is fenced. */
export function outputAsMarkdown(tool: string, text: string | undefined): string | undefined {
  return text && findBuiltinTool(tool)?.kind !== 'delegate' ? fenced(text) : text;
}

/** One hunk in git's format. */
export function formatPatch({ path, oldText, newText, line }: Diff & { path: string }): string {
  const splitLines = (text: string): string[] => text.match(/[^\n]*\n|[^\n]+/g) ?? [];
  const [before, after] = [splitLines(oldText ?? ''), splitLines(newText)];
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
