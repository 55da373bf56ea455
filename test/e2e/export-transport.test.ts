// How export reaches a collector, and what happens when it cannot.
import { once } from 'node:events';
import http from 'node:http';
import { type AddressInfo, connect, type Server } from 'node:net';
import { join } from 'node:path';
import { generate } from 'selfsigned';
import { describe, expect, onTestFinished, test } from 'vitest';
import { collector, type CollectorOptions, grpcCollector, mirrors } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { run } from '../support/truerun.ts';

const ok = ['-m', 'script/ok', 'Do the task'];

async function listen(server: Server) {
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

describe('protocols', () => {
  test('the default loads no fetch, HTTP/2 or package', async () => {
    const loaded = '[...process.moduleLoadList, ...Object.keys(require.cache)].join("\\n")';
    const box = sandbox({ 'spy.cjs': `process.on('exit', () => require('fs').writeFileSync('loaded', ${loaded}));` });
    const otlp = await collector();
    await run(ok, { box, env: { ...otlp.env, NODE_OPTIONS: '--require ./spy.cjs' } });
    expect(otlp.requests).toMatchObject([{ headers: { 'content-type': 'application/json' } }, {}]);
    expect(box.read('loaded').match(/.*(undici|NativeModule http2$|node_modules).*/gm)).toBeNull();
  });

  test('http/protobuf with gzip carries all three signals', async () => {
    const otlp = await collector();
    const settings = { OTEL_EXPORTER_OTLP_PROTOCOL: 'http/protobuf', OTEL_EXPORTER_OTLP_COMPRESSION: 'gzip' };
    const { events } = await run(ok, { env: { ...otlp.env, ...settings, OTEL_LOGS_EXPORTER: 'otlp' } });
    const headers = { 'content-type': 'application/x-protobuf', 'content-encoding': 'gzip' };
    expect(otlp.requests).toMatchObject([{ headers }, { headers }, { headers }]);
    const { body } = otlp.requests.find(({ path }) => path === '/v1/traces')!;
    for (const { spanID } of mirrors(events)) expect(body.toString('hex')).toContain(spanID);
  });

  test('grpc carries all three signals', async () => {
    const { bodies, env } = await grpcCollector();
    const { events, stderr } = await run(ok, { env });
    expect({ stderr, signals: Object.keys(bodies).toSorted() }).toEqual({
      stderr: '',
      signals: ['logs', 'metrics', 'trace'],
    });
    for (const { spanID } of mirrors(events)) expect(bodies.trace).toContain(spanID);
  });

  test('a wrong one is named once, and the default is used', async () => {
    const otlp = await collector();
    const { code, stderr } = await run(ok, { env: { ...otlp.env, OTEL_EXPORTER_OTLP_PROTOCOL: 'htp' } });
    expect(stderr).toMatch(/^truerun: warning: OTEL_EXPORTER_OTLP_PROTOCOL is "htp", so http\/json is used\.[^\n]*\n$/);
    expect([code, otlp.spans().length]).toEqual([0, 3]);
  });
});

test('a proxy, NO_PROXY, a private CA and a client certificate are obeyed, and an untrusted one is named', async () => {
  const pems = await generate([{ name: 'commonName', value: 'collector' }], {
    keyType: 'ec',
    algorithm: 'sha256',
    extensions: [{ name: 'subjectAltName', altNames: [{ type: 7, ip: '127.0.0.1' }] }],
  });
  const box = sandbox({ cert: pems.cert, key: pems.private });
  const [cert, key] = [join(box.dir, 'cert'), join(box.dir, 'key')];
  const through = async (settings: object, requestCert = false) => {
    const otlp = await collector({ tls: { cert: pems.cert, key: pems.private, ca: pems.cert, requestCert } });
    let proxied = false;
    const proxy = http.createServer().on('connect', (_request, socket) => {
      proxied = true;
      const onward = connect(Number(new URL(otlp.url).port), '127.0.0.1');
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      socket
        .on('error', () => {})
        .pipe(onward.on('error', () => {}))
        .pipe(socket);
    });
    const { code, stderr } = await run(ok, {
      box,
      env: { ...otlp.env, HTTPS_PROXY: await listen(proxy), ...settings },
    });
    return { code, stderr, proxied, spans: otlp.spans().length };
  };
  const mutual = {
    OTEL_EXPORTER_OTLP_CERTIFICATE: cert,
    OTEL_EXPORTER_OTLP_CLIENT_CERTIFICATE: cert,
    OTEL_EXPORTER_OTLP_CLIENT_KEY: key,
  };
  const sent = { code: 0, stderr: '', spans: 3 };
  expect(
    await Promise.all([
      through({ NODE_EXTRA_CA_CERTS: cert }),
      through(mutual, true),
      through({ ...mutual, NO_PROXY: '127.0.0.1' }, true),
      through({}),
    ]),
  ).toEqual([
    { ...sent, proxied: true },
    { ...sent, proxied: true },
    { ...sent, proxied: false },
    { code: 0, proxied: true, spans: 0, stderr: expect.stringMatching(/self.signed certificate.*NODE_EXTRA_CA_CERTS/) },
  ]);
});

test('a sick collector leaves the verdict alone, and one warning names the cause', async () => {
  const token = 'the-collectors-token';
  const partial = JSON.stringify({ partialSuccess: { rejectedSpans: '2', errorMessage: 'too old' } });
  const sicknesses: [RegExp, CollectorOptions['answer']][] = [
    [/traces and metrics: connect ECONNREFUSED/, undefined],
    [/HTTP 401 Not \[masked\]\. .*OTLP_HEADERS/, (response) => response.writeHead(401, `Not ${token}`).end()],
    [/busy or unavailable/, (response) => response.writeHead(503).end()],
    [/did not answer in time/, () => {}],
    [
      /did not answer in time/,
      (response) => {
        const drip = setInterval(() => response.write(' '), 100);
        response.on('close', () => clearInterval(drip));
      },
    ],
    [/all traces: it refused some.*too old/, (response, { path }) => path === '/v1/traces' && response.end(partial)],
    [/HTTP 415.*set OTEL_EXPORTER_OTLP_PROTOCOL=http\/protobuf/, (response) => response.writeHead(415).end()],
    [
      /all metrics: HTTP 404.*OTEL_METRICS_EXPORTER=none/,
      (response, { path }) => path === '/v1/metrics' && response.writeHead(404).end(),
    ],
  ];
  // All are listening before one stops, so that no other takes its port.
  const collectors = await Promise.all(sicknesses.map(([, answer]) => collector({ answer })));
  collectors[0]!.close();
  await Promise.all(
    sicknesses.map(async ([cause], index) => {
      const env = { ...collectors[index]!.env, OTEL_EXPORTER_OTLP_HEADERS: `authorization=Bearer%20${token}` };
      const { code, stderr } = await run(ok, { env });
      expect({ code, lines: stderr.trimEnd().split('\n') }).toEqual({ code: 0, lines: [expect.stringMatching(cause)] });
      expect(stderr).toContain('truerun export FILE');
    }),
  );
});

test('a refused connection is named even while earlier batches are still being retried', async () => {
  const otlp = await collector();
  otlp.close();
  const env = { ...otlp.env, OTEL_BSP_MAX_EXPORT_BATCH_SIZE: '1', OTEL_METRICS_EXPORTER: 'none' };
  expect((await run(['-m', 'script/demo', 'Do the task'], { env })).stderr).toContain('ECONNREFUSED');
});

test('OTEL_EXPORTER_OTLP_TIMEOUT lets the exit wait for a slow collector', async () => {
  const otlp = await collector({ answer: (response) => setTimeout(() => response.end(), 2300) });
  const { stderr } = await run(ok, { env: { ...otlp.env, OTEL_EXPORTER_OTLP_TIMEOUT: '30000' } });
  expect(stderr).toBe('');
});
