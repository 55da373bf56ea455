import { once } from 'node:events';
import { createServer, type IncomingMessage, request, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { Gateway } from '../../src/engines/wrapped/gateway.ts';
import { Upstreams } from '../../src/engines/wrapped/upstreams.ts';
import { anthropic } from '../../src/engines/wrapped/wires/anthropic.ts';
import { google } from '../../src/engines/wrapped/wires/google.ts';
import { WIRES } from '../../src/engines/wrapped/wires/index.ts';
import { chat, responses } from '../../src/engines/wrapped/wires/openai.ts';
import { type RunEvent, wrap } from '../../src/index.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { apiKey, framesFor, modelServer, wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked } from '../support/truerun.ts';
import { scripted } from '../support/wrap.ts';
import { jsonFrom, limit, replaceValue, round, splitBytes, textFrom } from './rounds.ts';

const NAMES =
  `model stream system messages input contents content output parts tools type name role text source function
  tool_choice toolConfig functionCallingConfig mode allowedFunctionNames functionDeclarations functionResponse response
  fileData fileUri environment container conversation id call_id`.split(/\s+/);
const value = jsonFrom(
  NAMES,
  'user assistant tool tool_result function function_call_output any ANY required files/a'.split(' '),
);
const fields = fc.dictionary(fc.constantFrom(...NAMES), value, { maxKeys: 5 });
// The readers only look at this address. Nothing is sent to it.
const url = 'https://files.invalid/a.png';

test('any request is read, with text where the gateway expects text', limit, () => {
  const forced = value.map((names) => ({
    toolConfig: { functionCallingConfig: { mode: 'ANY', allowedFunctionNames: [names] } },
  }));
  const property = fc.property(fc.constantFrom(...WIRES), fc.oneof(fields, fields, forced), (wire, body) => {
    const { system, tools, messages, forcedTool = '', webUse = '' } = wire.readRequest(body, '');
    const texts = [system, forcedTool, webUse, ...tools, ...messages.map(({ text }) => text)];
    expect(texts.filter((text) => typeof text !== 'string')).toEqual([]);
  });
  fc.assert(property, round(500));
});

test("no other field hides a request's use of the network", limit, () => {
  const online = { network_policy: { type: 'allowlist' } };
  const property = fc.property(fields, fields, fields, (a, b, c) => {
    const requests = [
      [anthropic, { tools: [b, { ...c, type: 'web_search_20250305' }] }],
      [anthropic, { messages: [{ ...b, content: [{ ...c, source: { type: 'url', url } }] }] }],
      [responses, { input: [{ ...b, output: [{ ...c, image_url: url }] }] }],
      [responses, { input: [{ ...b, content: [{ ...c, file_url: url }] }] }],
      [responses, { tools: [{ ...b, type: 'code_interpreter', container: online }] }],
      [responses, { tools: [{ ...b, type: 'shell', environment: online }] }],
      [chat, { messages: [{ ...b, content: [{ ...c, image_url: { url } }] }] }],
      [google, { tools: [b, { ...c, googleSearch: {} }] }],
      [google, { contents: [{ ...b, parts: [{ ...c, file_data: { file_uri: url } }] }] }],
      [
        google,
        { contents: [{ parts: [{ ...b, function_response: [{ ...c, parts: { fileData: { fileUri: url } } }] }] }] },
      ],
      [google, { systemInstruction: b, system_instruction: { parts: { fileData: { ...c, file_uri: url } } } }],
    ] as const;
    expect(
      requests
        .filter(([wire, body]) => wire.readRequest({ ...a, ...body }, '').webUse === undefined)
        .map(([, body]) => body),
    ).toEqual([]);
  });
  fc.assert(property, round(100));
});

/** A gateway in front of a server of the test's own, which stands for every provider. */
async function startGateway(answer: (incoming: IncomingMessage, outgoing: ServerResponse) => unknown) {
  const server = createServer({ noDelay: true }, answer);
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const base = `http://127.0.0.1:${(server.address() as AddressInfo).port}/base/v1`;
  const env = Object.fromEntries(
    ['ANTHROPIC', 'OPENAI', 'GOOGLE'].flatMap((name) => [
      [`${name}_BASE_URL`, base],
      [`${name}_API_KEY`, apiKey],
    ]),
  );
  const gateway = new Gateway(new Upstreams({}, env), false);
  gateway.listener = {
    onRefused() {},
    onCall: async (call) =>
      call.target instanceof Failure ? call.refuse(call.target) : call.forward(call.target).stopCopying(0, 0),
  };
  const port = await gateway.listen();
  onTestFinished(() => {
    gateway.close();
    server.close().closeAllConnections();
  });
  return (method: string, path: string, pieces: Buffer[], more = {}) =>
    new Promise<{ status?: number; text: string; isComplete: boolean }>((resolve, reject) => {
      const headers = { 'x-api-key': gateway.key, ...more };
      const sent = request({ host: '127.0.0.1', port, method, path, headers }, (response) => {
        let text = '';
        response.setEncoding('latin1').on('data', (piece) => (text += piece));
        response.on('error', () => {});
        response.on('close', () => resolve({ status: response.statusCode, text, isComplete: response.complete }));
      }).on('error', reject);
      for (const piece of pieces) sent.write(piece);
      sent.end();
    });
}

test('whatever the path, only a model route beneath the base URL is forwarded', limit, async () => {
  const forwarded: string[] = [];
  const send = await startGateway((incoming, outgoing) => outgoing.end(void forwarded.push(incoming.url!)));
  const routes = [
    '/anthropic/v1/messages',
    '/openai/responses',
    '/openai/v1/models/a',
    '/google/v1beta/models/a:generateContent',
  ];
  const junk = textFrom('/ .. /.. . %2e %2f \\ ? # & : ; a /v1 /files /models /messages'.split(' '), 3);
  const property = fc.asyncProperty(
    fc.constantFrom('GET', 'POST', 'PUT'),
    fc.constantFrom(...routes),
    junk,
    fc.nat(),
    async (method, route, text, choice) => {
      const at = 1 + (choice % route.length);
      const { status } = await send(
        method,
        route.slice(0, at) + text + route.slice(at),
        method === 'GET' ? [] : [Buffer.from('{}')],
      );
      expect([status, forwarded.length]).toBeOneOf([
        [200, 1],
        [404, 0],
      ]);
      for (const path of forwarded.splice(0)) {
        expect(path).toMatch(/^\/base\/v1(beta)?\/(messages|responses|models(\/(?!\.+(\?|$))[\w.:-]+)?)(\?|$)/);
      }
    },
  );
  await fc.assert(property, round(150));
});

test('a request is forwarded byte for byte, or refused if it is cut short', limit, async () => {
  const send = await startGateway((incoming, outgoing) => incoming.pipe(outgoing));
  const property = fc.asyncProperty(
    fc.string({ unit: 'grapheme' }),
    fc.boolean(),
    fc.option(fc.nat(), { freq: 2 }),
    fc.array(fc.nat()),
    async (text, isZipped, cut, offsets) => {
      const json = Buffer.from(JSON.stringify({ messages: [{ content: text }] }));
      const whole = isZipped ? gzipSync(json) : json;
      const bytes = whole.subarray(0, cut === null ? undefined : cut % whole.length);
      const reply = await send(
        'POST',
        '/anthropic/v1/messages',
        splitBytes(bytes, offsets),
        isZipped ? { 'content-encoding': 'gzip' } : {},
      );
      expect(reply).toMatchObject(cut === null ? { status: 200, text: bytes.toString('latin1') } : { status: 400 });
    },
  );
  await fc.assert(property, round(60));
});

test(
  'a reply arrives as it was sent but for the key, however it is split, and a broken one stays broken',
  limit,
  async () => {
    let reply: { pieces: Buffer[]; breaks: boolean };
    const send = await startGateway(async (_, outgoing) => {
      outgoing.flushHeaders();
      for (const piece of reply.pieces)
        await new Promise((resolve) => outgoing.write(piece, resolve)).then(() => nextTurn());
      if (reply.breaks) outgoing.socket!.end();
      else outgoing.end();
    });
    const body = textFrom(
      ['data: ', '[DONE]', '\n\n', '"finish_reason":"stop"', '\0', '\xff', '\xc3', 'mock', apiKey],
      12,
    );
    const property = fc.asyncProperty(body, fc.array(fc.nat()), fc.boolean(), async (text, offsets, breaks) => {
      reply = { pieces: splitBytes(Buffer.from(text, 'latin1'), offsets), breaks };
      const seen = await send('POST', '/openai/chat/completions', [Buffer.from('{}')]);
      expect(seen).toEqual({ status: 200, text: text.replaceAll(apiKey, '[masked]'), isComplete: !breaks });
    });
    await fc.assert(property, round(60));
  },
);

test('whatever value in a request or a reply is changed, a wrapped run ends with a sound stream', limit, async () => {
  const box = sandbox();
  const change = fc.record({ frame: fc.nat(), place: fc.nat(), value, body: fc.oneof(fc.constant({}), fields) });
  const changes = fc.array(change, { minLength: 12, maxLength: 12 });
  const property = fc.asyncProperty(fc.constantFrom(...wires), changes, async (wire, calls) => {
    const server = await modelServer(
      wire,
      (_, index) => {
        const frames = framesFor(wire, { reasoning: 'Hm.', text: 'Text.', calls: [{ name: 'look' }] }, index);
        const { frame, place, value: replacement } = calls[index]!;
        const at = frame % frames.length;
        const changed = frames[at]!.replace(/\{.*/, (json) =>
          JSON.stringify(replaceValue(JSON.parse(json), place, replacement)),
        );
        return { body: frames.with(at, changed).join('') };
      },
      { checkHistory: false },
    );
    const command = scripted(calls.map(({ body }, at) => ({ wire, body, answer: [`call_${at - 1}_0`] })));
    const options = {
      command,
      env: { ...box.env, ...server.env },
      dir: box.dir,
      allow: ['net'],
      maxRetries: 20,
      maxRepeats: 20,
    };
    const events: RunEvent[] = [];
    for await (const event of wrap({ ...options, sandbox: 'off' })) events.push(event);
    await server.close();
    expect(checked(events).result.usage.calls).toBeGreaterThan(0);
    expect(events.filter((event) => 'terminalReason' in event && event.terminalReason === 'internal_error')).toEqual(
      [],
    );
  });
  await fc.assert(property, { ...round(4), endOnFailure: true });
});
