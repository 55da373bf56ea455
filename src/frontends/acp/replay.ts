import { findBackgroundResults, parseBackgroundOutput } from '../../engines/native/background.ts';
import type { MessageEntry } from '../../session/session.ts';
import { type CallStatus, textBlock, type Update } from './client.ts';
import { toContentBlock } from './content.ts';
import type { LiveSession } from './session.ts';
import { describeCall, outputAsMarkdown } from './tool-calls.ts';
import { thoughtID } from './update-sink.ts';

type Result = { status: CallStatus; text?: string };

const toResult = (text: string | undefined): Result => ({ status: text === undefined ? 'failed' : 'completed', text });

/** Sends the stored conversation under its original ids, in one tick, so that no live update can come between. */
export function replay({ conversation, channel, invocations }: LiveSession): void {
  const messages = conversation.session.entries.filter((entry) => entry.type === 'message');
  const results = collectResults(messages);
  // What is stored as the result of a background call says only that it started.
  for (const [id, note] of findBackgroundResults(conversation.session, conversation.inbox))
    results.set(id, toResult(parseBackgroundOutput(note)));
  const latest = messages.findLast(({ message }) => message.role === 'assistant');

  const toUpdates = (entry: MessageEntry): Update[] => {
    const { id: messageId, message, synthetic, typed } = entry;
    if (message.role === 'user' && !synthetic) {
      const content = typed ? [textBlock(typed)] : message.content.map(toContentBlock);
      return [{ sessionUpdate: 'user', messageId, content, replayed: true }];
    }
    if (message.role !== 'assistant') return [];
    const said = (['reasoning', 'text'] as const).flatMap((type): Update | [] => {
      const content = message.content.flatMap((part) => (part.type === type && part.text ? textBlock(part.text) : []));
      if (content.length === 0) return [];
      const thought = type === 'reasoning';
      return { sessionUpdate: 'whole', messageId: thought ? thoughtID(messageId) : messageId, thought, content };
    });
    const calls = message.content.flatMap((part): Update | [] => {
      if (part.type !== 'tool-call') return [];
      const { toolCallId, toolName, input } = part;
      const result: Result | undefined = invocations.isRunning(toolCallId)
        ? { status: 'in_progress' }
        : results.get(toolCallId);
      // A call that still waits for its turn is announced when it starts.
      if (!result && entry === latest && channel.state !== 'idle') return [];
      const progress = {
        toolCallId,
        status: result?.status ?? 'failed',
        text: outputAsMarkdown(toolName, result?.text),
      };
      return { sessionUpdate: 'call', call: describeCall(toolCallId, toolName, input, channel.dir), progress };
    });
    return [...said, ...calls];
  };
  for (const entry of messages) for (const update of toUpdates(entry)) channel.send(update);
}

/** The text of an error is left out. Its reason is not stored, and only the reason tells whether it is safe to send. */
function collectResults(messages: MessageEntry[]): Map<string, Result> {
  const results = new Map<string, Result>();
  for (const part of messages.flatMap(({ message }) => (message.role === 'tool' ? message.content : []))) {
    if (part.type !== 'tool-result') continue;
    const { toolCallId, output } = part;
    results.set(toolCallId, toResult(output.type === 'text' ? output.value : undefined));
  }
  return results;
}
