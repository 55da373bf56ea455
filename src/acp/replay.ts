import type { MessageEntry } from '../session/session.ts';
import { type CallStatus, textBlock, type Update } from './client.ts';
import { blockOf } from './content.ts';
import { thoughtID } from './projection.ts';
import type { LiveSession } from './session.ts';
import { callOf } from './tools.ts';

type Result = { status: CallStatus; text?: string };

/** Sends the stored conversation under its original ids, in one tick, so that no live update can come between. */
export function replay({ conversation, channel, runs }: LiveSession): void {
  const messages = conversation.session.entries.filter((entry) => entry.type === 'message');
  const results = resultsIn(messages);
  const latest = messages.findLast(({ message }) => message.role === 'assistant');

  const updatesOf = (entry: MessageEntry): Update[] => {
    const { id: messageId, message, synthetic, typed } = entry;
    if (message.role === 'user' && !synthetic) {
      const content = typed ? [textBlock(typed)] : message.content.map(blockOf);
      return [{ sessionUpdate: 'user', messageId, content, replayed: true }];
    }
    if (message.role !== 'assistant') return [];
    return message.content.flatMap((part): Update | [] => {
      if (part.type === 'text')
        return { sessionUpdate: 'agent_message_chunk', messageId, content: textBlock(part.text) };
      if (part.type === 'reasoning' && part.text) {
        return { sessionUpdate: 'agent_thought_chunk', messageId: thoughtID(messageId), content: textBlock(part.text) };
      }
      if (part.type !== 'tool-call') return [];
      const { toolCallId, toolName, input } = part;
      const result: Result | undefined = runs.isRunning(toolCallId)
        ? { status: 'in_progress' }
        : results.get(toolCallId);
      // A call that still waits for its turn is announced when it starts.
      if (!result && entry === latest && channel.state !== 'idle') return [];
      const progress = { toolCallId, status: 'failed' as const, ...result };
      return { sessionUpdate: 'call', call: callOf(toolCallId, toolName, input, channel.dir), progress };
    });
  };
  for (const entry of messages) for (const update of updatesOf(entry)) channel.send(update);
}

/** A stored error has lost its reason, by which alone we could tell that its text is safe to send. */
function resultsIn(messages: MessageEntry[]): Map<string, Result> {
  const results = new Map<string, Result>();
  for (const part of messages.flatMap(({ message }) => (message.role === 'tool' ? message.content : []))) {
    if (part.type !== 'tool-result') continue;
    const { toolCallId, output } = part;
    results.set(
      toolCallId,
      output.type === 'text' ? { status: 'completed', text: output.value } : { status: 'failed' },
    );
  }
  return results;
}
