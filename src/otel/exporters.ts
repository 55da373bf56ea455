import { readFileSync } from 'node:fs';
import { type ExportResult, ExportResultCode } from '@opentelemetry/core';
import { OTLPLogExporter as GrpcLogs } from '@opentelemetry/exporter-logs-otlp-grpc';
import { OTLPLogExporter as JsonLogs } from '@opentelemetry/exporter-logs-otlp-http';
import { OTLPLogExporter as ProtobufLogs } from '@opentelemetry/exporter-logs-otlp-proto';
import { OTLPMetricExporter as GrpcMetrics } from '@opentelemetry/exporter-metrics-otlp-grpc';
import { OTLPMetricExporter as JsonMetrics } from '@opentelemetry/exporter-metrics-otlp-http';
import { OTLPMetricExporter as ProtobufMetrics } from '@opentelemetry/exporter-metrics-otlp-proto';
import { OTLPTraceExporter as GrpcTraces } from '@opentelemetry/exporter-trace-otlp-grpc';
import { OTLPTraceExporter as JsonTraces } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufTraces } from '@opentelemetry/exporter-trace-otlp-proto';
import { ConsoleLogRecordExporter } from '@opentelemetry/sdk-logs';
import { ConsoleMetricExporter } from '@opentelemetry/sdk-metrics';
import { ConsoleSpanExporter } from '@opentelemetry/sdk-trace';
import { getHttpAgent } from '../net/http.ts';
import type { Env } from '../util/env.ts';
import { type ExportRoute, otlpSetting } from './settings.ts';

/** What the exporters of all three signals have in common. */
export interface Exporter<Batch = never> {
  export(batch: Batch, done: (result: ExportResult) => void): void;
}

const exporters: Record<ExportRoute['signal'], Record<ExportRoute['protocol'], new (options: object) => Exporter>> = {
  traces: { 'http/json': JsonTraces, 'http/protobuf': ProtobufTraces, grpc: GrpcTraces, console: ConsoleSpanExporter },
  metrics: {
    'http/json': JsonMetrics,
    'http/protobuf': ProtobufMetrics,
    grpc: GrpcMetrics,
    console: ConsoleMetricExporter,
  },
  logs: { 'http/json': JsonLogs, 'http/protobuf': ProtobufLogs, grpc: GrpcLogs, console: ConsoleLogRecordExporter },
};

/** Creates an exporter that gives up on a request, retries included, after `timeoutMillis`. */
export function createExporter<Batch>(
  env: Env,
  { signal, protocol, url }: ExportRoute,
  timeoutMillis: number,
): Exporter<Batch> {
  const pem = (setting: string): Buffer | undefined => {
    const path = otlpSetting(env, signal, setting)?.value;
    return path === undefined ? undefined : readFileSync(path);
  };
  // The exporters' own agents obey no proxy before Node 24. Ours has to be given the certificates that theirs would read.
  const httpAgentOptions = (): unknown =>
    getHttpAgent(url, { ca: pem('CERTIFICATE'), cert: pem('CLIENT_CERTIFICATE'), key: pem('CLIENT_KEY') });
  return new exporters[signal][protocol]({ timeoutMillis, httpAgentOptions }) as Exporter<Batch>;
}

export const TIMED_OUT: Error = new Error('Request timed out');

/** Sends a batch, and resolves with the error, if any. The exporter's own timeout misses a reply that never ends. */
export function send<Batch>(
  exporter: () => Exporter<Batch>,
  batch: Batch,
  timeoutMs: number,
): Promise<Error | undefined> {
  let timer: NodeJS.Timeout;
  return new Promise<Error | undefined>((resolve) => {
    timer = setTimeout(resolve, timeoutMs, TIMED_OUT);
    exporter().export(batch, ({ code, error = TIMED_OUT }) =>
      resolve(code === ExportResultCode.SUCCESS ? undefined : error),
    );
  })
    .catch((error: Error) => error)
    .finally(() => clearTimeout(timer));
}
