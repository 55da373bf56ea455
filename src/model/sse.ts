// The build puts this in place of the AI SDK's own, which does the same through three web streams in a row. Making
// them costs each turn a millisecond, and passing through them is half of the cost of a delta.
import { safeParseJSON, type parseJsonEventStream as original } from '@ai-sdk/provider-utils';
import { createParser } from 'eventsource-parser';
import { MIB } from '../contract/bytes.ts';

const MAX_EVENT_CHARS = 64 * MIB;

export function parseEvents(...[{ stream, schema }]: Parameters<typeof original>): ReturnType<typeof original> {
  const reader = stream.getReader();
  const decoder = new TextDecoder();
  const events: string[] = [];
  const parser = createParser({
    maxBufferSize: MAX_EVENT_CHARS,
    onEvent({ data }) {
      if (data !== '[DONE]') events.push(data);
    },
    onError(error) {
      if (error.type === 'max-buffer-size-exceeded') throw error;
    },
  });
  return new ReadableStream({
    async pull(controller) {
      while (events.length === 0) {
        const { done, value } = await reader.read();
        if (done) return controller.close();
        parser.feed(decoder.decode(value, { stream: true }));
      }
      for (const text of events.splice(0)) controller.enqueue(await safeParseJSON({ text, schema }));
    },
    cancel: (reason) => reader.cancel(reason),
  });
}
