import { expect, test } from 'vitest';
import { readExportRoutes } from '../../src/otel/settings.ts';

const endpoint = { OTEL_EXPORTER_OTLP_ENDPOINT: 'http://otel:4318' };

test.each([
  [{ OTEL_SERVICE_NAME: 'a', OTEL_EXPORTER_OTLP_ENDPOINT: ' ' }, []],
  [{ ...endpoint, OTEL_SDK_DISABLED: 'TRUE' }, []],
  [{ OTEL_EXPORTER_OTLP_TRACES_ENDPOINT: 'http://otel/t' }, ['traces http/json otel']],
  [{ OTEL_TRACES_EXPORTER: 'otlp, console' }, ['traces http/json localhost:4318', 'traces console ']],
  [
    { ...endpoint, OTEL_EXPORTER_OTLP_METRICS_PROTOCOL: 'grpc', OTEL_EXPORTER_OTLP_METRICS_ENDPOINT: 'm:4317' },
    ['traces http/json otel:4318', 'metrics grpc m:4317'],
  ],
  [{ OTEL_EXPORTER_OTLP_ENDPOINT: 'otel:4318' }, [], /OTEL_EXPORTER_OTLP_ENDPOINT is not an http/],
  [{ OTEL_TRACES_EXPORTER: 'zipkin' }, [], /OTEL_TRACES_EXPORTER names "zipkin"/],
])('%j gives the routes %j', (env, expected, warning = /^$/) => {
  const warnings: string[] = [];
  const routes = readExportRoutes(env, (message) => warnings.push(message));
  expect(routes.map(({ signal, protocol, url }) => `${signal} ${protocol} ${url.host}`)).toEqual(expected);
  expect(warnings.join()).toMatch(warning);
});
