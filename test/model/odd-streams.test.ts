// Streams that bend the protocol, from servers that only imitate a provider.
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { InlineReasoningSplitter } from '../../src/model/inline-reasoning.ts';
import { ModelResponse } from '../../src/model/response.ts';
import { framesFor, wires } from '../support/model-server.ts';
import { read, trial } from '../support/trial.ts';
import { data } from '../support/wires/wire.ts';

const chat = 'openai-compatible';
const done = { text: 'Done.' };

test.concurrent.for(wires)(
  'on %s, frames that are no part of the protocol are ignored, wherever they are',
  async (wire) => {
    const foreign = [
      data({ object: 'billing.summary', usage: { credits: 3 }, error: null }),
      `event: cost\n${data({ type: 'cost', total: '0.1' })}`,
      data({ type: 'ping' }),
      data({}),
      'data: null\n\n',
      'data: keep-alive\r\n\r\n',
    ].join('');
    const body = foreign + framesFor(wire, { text: ['Do', 'ne.'] }, 0).join(foreign) + foreign;
    const { result } = await trial(wire, [{ body, splitAt: [9, 100, 333] }], { maxRetries: 0 });
    expect(result).toMatchObject({ text: 'Done.', usage: { inputTokens: 10, outputTokens: 5 } });
  },
);

test.concurrent.for([
  data({ object: 'error', message: 'Oops' }),
  data({ code: 500, message: 'Oops' }),
  data({ chices: [{ delta: { content: 'lost' } }] }),
  'data: {"choi\n\n',
])('the frame %j still fails the turn', async (frame) => {
  const body = framesFor(chat, done, 0).toSpliced(1, 0, frame).join('');
  expect((await trial(chat, [{ body }], { maxRetries: 0 })).result.terminalReason).toBe('stream_incomplete');
});

test.concurrent.for([
  [{ id: '', function: { name: 'null', arguments: '"a.txt"}' } }],
  [{ id: 'null', function: { name: 'None', arguments: '"a.txt"}' } }],
  [{ id: '', type: '', function: { name: '', arguments: '"a.txt"}' } }],
  [{ function: { arguments: '"a.txt"}' } }, { id: 'c' }],
])('the later pieces of a call may be %j', async (pieces) => {
  const first = { id: 'c', type: 'function', function: { name: 'read', arguments: '{"filePath":' } };
  const frames = [first, ...pieces].map((call) =>
    data({ choices: [{ delta: { tool_calls: [{ index: 0, ...call }] } }] }),
  );
  const body = frames.join('') + data({ choices: [{ finish_reason: 'tool_calls' }] });
  const { all } = await trial(chat, [{ body }, done]);
  expect(all('tool_use')).toMatchObject([{ terminalReason: 'completed', part: { tool: 'read' } }]);
});

test.concurrent.for([
  ['<think>Maybe REJECT.</think>APPROVE'],
  ['\n<thi', 'nk>Maybe ', 'REJECT.</', 'think>\n', '\nAPPROVE'],
  ['<thought>Maybe REJECT.</thought>APPROVE'],
  ['[THINK]Maybe REJECT.[/THINK]APPROVE'],
  ['Maybe REJECT.</think>\n\nAPPROVE'],
])('%j is reasoning, and then the answer', async (text) => {
  const { result, all } = await trial(chat, [{ text }], { thinking: true });
  expect([all('reasoning').map(({ part }) => part.text), result.text]).toEqual([['Maybe REJECT.'], 'APPROVE']);
});

test.concurrent.for([
  ['Strip the <think>…</think> part.'],
  ['It ends at `</think>`, or at </think> itself.'],
  ['```\nhm\n</think>\n```'],
  ['<thi'],
  ['<thinking>As asked.</thinking>Yes', 'Answer with <thinking> first'],
])('%j stays an answer', async ([text, message = 'Go']) => {
  expect((await trial(chat, [{ text }], { message })).result.text).toBe(text);
});

test.concurrent.for(wires)(
  'on %s, tagged reasoning is never streamed as text, and goes back as it came',
  async (wire) => {
    const turns = [{ text: ['<think>Look', '.</think>'], calls: [read()] }, { text: '<think>Never ends' }, done];
    const { result, all, requests } = await trial(wire, turns, { deltas: true });
    expect([result.text, all('text_delta').map(({ delta }) => delta)]).toEqual(['Done.', ['Done.']]);
    expect(requests[1]!.messages[1]!.text).toBe('<think>Look.</think>');
  },
);

test('how a text is cut into deltas changes neither its reasoning nor its answer', () => {
  const split = (deltas: string[]) => {
    const splitter = new InlineReasoningSplitter({ system: '', messages: [] } as never);
    const response = new ModelResponse();
    const parts = deltas.flatMap((delta) => splitter.push({ type: 'text-delta', id: '0', delta }));
    for (const part of [...parts, ...splitter.flush()]) response.add(part);
    return response.parts.map((part) => [part.type, 'text' in part && part.text]);
  };
  const pieces = fc.array(fc.constantFrom('<think>', '</think>', '<', '/', 'think>', ' ', '\n', 'a'), { minLength: 1 });
  fc.assert(
    fc.property(pieces, (deltas) => {
      expect(split(deltas)).toEqual(split([deltas.join('')]));
      expect(split(deltas.join('').split(''))).toEqual(split([deltas.join('')]));
    }),
    { seed: 1, numRuns: 500 },
  );
});
