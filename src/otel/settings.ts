// What the OTEL_* variables ask for. This is on every run's path, so it loads nothing of the SDK.
import type { Env } from '../util/env.ts';

const SIGNALS = ['traces', 'metrics', 'logs'] as const;
const PROTOCOLS = ['http/json', 'http/protobuf', 'grpc'] as const;

export type Signal = (typeof SIGNALS)[number];
export type Protocol = (typeof PROTOCOLS)[number];
/** Prints a warning. The same message is printed only once, unless `again` is set. */
export type Warn = (message: string, again?: boolean) => void;

/** One place that one signal goes to. The exporters read the rest of their settings by themselves. */
export interface ExportRoute {
  signal: Signal;
  protocol: Protocol | 'console';
  url: URL;
}

/** `OTEL_EXPORTER_OTLP_{SIGNAL}_{SETTING}`, or else the one for all signals. */
export function otlpSetting(env: Env, signal: Signal, setting: string): { name: string; value: string } | undefined {
  return [`OTEL_EXPORTER_OTLP_${signal.toUpperCase()}_${setting}`, `OTEL_EXPORTER_OTLP_${setting}`]
    .map((name) => ({ name, value: env[name]?.trim() ?? '' }))
    .find(({ value }) => value);
}

/** A number above 0 that a timer can hold. */
export function parsePositive(text: string | undefined): number | undefined {
  return Number(text) > 0 ? Math.min(Math.ceil(Number(text)), 2 ** 31 - 1) : undefined;
}

/** None, unless the user has named an endpoint or an exporter. */
export function readExportRoutes(env: Env, warn: Warn): ExportRoute[] {
  if (env.OTEL_SDK_DISABLED?.trim().toLowerCase() === 'true') return [];
  return SIGNALS.flatMap((signal) =>
    readExporterNames(env, signal, warn).flatMap((name) => readRoute(env, signal, name, warn)),
  );
}

function readExporterNames(env: Env, signal: Signal, warn: Warn): string[] {
  const variable = `OTEL_${signal.toUpperCase()}_EXPORTER`;
  // Logs repeat what the spans say, so the endpoint for all signals does not turn them on.
  const addressed =
    signal === 'logs' ? env.OTEL_EXPORTER_OTLP_LOGS_ENDPOINT?.trim() : otlpSetting(env, signal, 'ENDPOINT');
  const names: string[] = env[variable]?.toLowerCase().match(/[^,\s]+/g) ?? (addressed ? ['otlp'] : []);
  if (names.includes('none')) return [];
  return [...new Set(names)].filter((name) => {
    if (name === 'otlp' || name === 'console') return true;
    warn(`${variable} names "${name}", which is ignored. Use otlp, console or none.`);
    return false;
  });
}

function readRoute(env: Env, signal: Signal, exporter: string, warn: Warn): ExportRoute[] {
  if (exporter === 'console') return [{ signal, protocol: 'console', url: new URL('console:') }];
  const protocol = readProtocol(env, signal, warn);
  const example = `http://localhost:${protocol === 'grpc' ? 4317 : 4318}`;
  const { name, value = example } = otlpSetting(env, signal, 'ENDPOINT') ?? {};
  const url = URL.parse(protocol === 'grpc' && !value.includes('://') ? `https://${value}` : value);
  if (url && (protocol === 'grpc' || /^https?:$/.test(url.protocol))) return [{ signal, protocol, url }];
  // The exporters would fall back on localhost, which the user did not name.
  warn(`${name} is not an http or https URL, so nothing is sent to it. Write it like ${example}.`);
  return [];
}

function readProtocol(env: Env, signal: Signal, warn: Warn): Protocol {
  const [usual] = PROTOCOLS;
  const { name, value = usual } = otlpSetting(env, signal, 'PROTOCOL') ?? {};
  const protocol = PROTOCOLS.find((known) => known === value.toLowerCase());
  if (!protocol) warn(`${name} is "${value}", so ${usual} is used. Set it to one of ${PROTOCOLS.join(', ')}.`);
  return protocol ?? usual;
}
