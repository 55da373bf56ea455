// An OTLP collector on loopback that keeps what it is sent, and can be sick.
import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { isDeepStrictEqual } from 'node:util';
import { gunzipSync } from 'node:zlib';
import { onTestFinished } from 'vitest';
import type { RunEvent } from '../../src/protocol/events.ts';
import { isEnd } from '../../src/trace/spans.ts';

const MAX_BODY = 1_000_000;

export interface Received {
  path: string;
  headers: http.IncomingHttpHeaders;
  body: Buffer;
}

export interface CollectorOptions {
  /** Answers in the collector's place, and nothing is kept, unless it returns false. */
  answer?: (response: http.ServerResponse, request: Received) => unknown;
  tls?: https.ServerOptions;
  whenDone?: typeof onTestFinished;
}

const valueOf = (value: any): unknown =>
  value.arrayValue?.values.map(valueOf) ?? (value.intValue === undefined ? Object.values(value)[0] : +value.intValue);

const attributesOf = (list: any[] = []): Record<string, any> =>
  Object.fromEntries(list.map(({ key, value }) => [key, valueOf(value)]));

/** The items of one signal in OTLP JSON, each with its resource. */
function itemsOf(message: any, signal: 'Spans' | 'Metrics' | 'Logs', key: string): any[] {
  return (message[`resource${signal}`] ?? []).flatMap((group: any) => {
    const resource = attributesOf(group.resource.attributes);
    const items = group[`scope${signal}`].flatMap((scope: any) => scope[key]);
    return items.map((item: any) => ({ ...item, resource, attributes: attributesOf(item.attributes) }));
  });
}

const byID = <Span extends { spanID: string }>(spans: Span[]) =>
  spans.toSorted((a, b) => (a.spanID < b.spanID ? -1 : 1));

/** The spans of OTLP JSON messages, in the shape of `mirrors`. */
export function spansOf(messages: unknown[]) {
  return byID(
    messages
      .flatMap((message) => itemsOf(message, 'Spans', 'spans'))
      .map((span) => ({
        traceID: span.traceId as string,
        spanID: span.spanId as string,
        parentSpanID: (span.parentSpanId || null) as string | null,
        name: span.name as string,
        kind: [null, 'INTERNAL', 'SERVER', 'CLIENT'][span.kind],
        startTimeUnixNano: span.startTimeUnixNano as string,
        endTimeUnixNano: span.endTimeUnixNano as string,
        status: ['UNSET', 'OK', 'ERROR'][span.status.code ?? 0],
        attributes: span.attributes as Record<string, any>,
      })),
  );
}

/** After a crash a span may be exported twice. Two copies that differ are both kept. */
export const withoutRepeats = <Span>(spans: Span[]) =>
  spans.filter((span, at) => !isDeepStrictEqual(span, spans[at - 1]));

/** What a stream says of its spans. */
export const mirrors = (events: RunEvent[]) =>
  byID(events.filter(isEnd).map(({ traceID, spanID, span }) => ({ traceID, spanID, ...span })));

/** Like many real ones, it refuses a body of over 1 MB. It stops when the test ends. */
export async function collector({ answer, tls, whenDone = onTestFinished }: CollectorOptions = {}) {
  const requests: Received[] = [];
  async function handle(request: http.IncomingMessage, response: http.ServerResponse) {
    const sent = await buffer(request);
    const body = request.headers['content-encoding'] === 'gzip' ? gunzipSync(sent) : sent;
    const received = { path: request.url!, headers: request.headers, body };
    if (body.length > MAX_BODY) return response.writeHead(413).end();
    if (answer && answer(response, received) !== false) return undefined;
    requests.push(received);
    return response.end();
  }
  const server = tls ? https.createServer(tls) : http.createServer();
  server.on('request', (request, response) => void handle(request, response).catch(() => response.destroy()));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const close = () => server.close().closeAllConnections();
  whenDone(close);

  const url = `${tls ? 'https' : 'http'}://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const messages = (path: string) =>
    requests.filter((request) => request.path === path).map(({ body }) => JSON.parse(body.toString()));
  const items = (path: string, signal: Parameters<typeof itemsOf>[1], key: string) =>
    messages(path).flatMap((message) => itemsOf(message, signal, key));
  return {
    url,
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url },
    requests,
    close,
    paths: () => [...new Set(requests.map(({ path }) => path))].toSorted(),
    bytes: () => Buffer.concat(requests.map(({ body }) => body)),
    spans: () => spansOf(messages('/v1/traces')),
    /** With their resources and status messages. */
    rawSpans: () => items('/v1/traces', 'Spans', 'spans'),
    logs: () => items('/v1/logs', 'Logs', 'logRecords'),
    /** One for each data point. `value` is a counter's or a gauge's value, or a histogram's sum. */
    points: (name?: string) =>
      items('/v1/metrics', 'Metrics', 'metrics')
        .filter((metric) => name === undefined || metric.name === name)
        .flatMap((metric) =>
          (metric.sum ?? metric.histogram ?? metric.gauge).dataPoints.map((point: any) => ({
            name: metric.name,
            resource: metric.resource,
            attributes: attributesOf(point.attributes),
            value: Number(point.sum ?? point.asDouble ?? point.asInt),
          })),
        ),
  };
}

/** A collector that speaks gRPC. `bodies` has the last request of each signal, in hex. */
export async function grpcCollector() {
  const bodies: Record<string, string> = {};
  const server = http2.createServer(async (request, response) => {
    bodies[request.url.split('.')[3]!] = (await buffer(request)).toString('hex');
    response.addTrailers({ 'grpc-status': '0' });
    response.writeHead(200, { 'content-type': 'application/grpc' }).end(Buffer.alloc(5));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void server.close());
  const env = {
    OTEL_EXPORTER_OTLP_ENDPOINT: `http://127.0.0.1:${(server.address() as AddressInfo).port}`,
    OTEL_EXPORTER_OTLP_PROTOCOL: 'grpc',
    OTEL_LOGS_EXPORTER: 'otlp',
  };
  return { bodies, env };
}
