// What did not reach a collector, in words that name the cause and the fix.
import type { ExportRoute } from './settings.ts';

const UNREACHED = 'Check that it is running, and OTEL_EXPORTER_OTLP_ENDPOINT.';

/** The first row that matches an error's code and message gives the advice. */
const ADVICE: [RegExp, string][] = [
  [/^HTTP 40[13]|UNAUTHENTICATED|PERMISSION_DENIED/, 'Check the credentials in OTEL_EXPORTER_OTLP_HEADERS.'],
  [/^HTTP 40[45]|UNIMPLEMENTED/, 'Check the endpoint. If it takes only traces, set OTEL_METRICS_EXPORTER=none.'],
  [/^HTTP 415/, 'If it takes only protobuf, as Phoenix does, set OTEL_EXPORTER_OTLP_PROTOCOL=http/protobuf.'],
  [/^HTTP 400|Parse Error|Protocol error/, 'Check that OTEL_EXPORTER_OTLP_PROTOCOL fits the port.'],
  [/certificate|ENOENT/i, 'Check OTEL_EXPORTER_OTLP_CERTIFICATE or NODE_EXTRA_CA_CERTS, and any client certificate.'],
  [/in time|faster/, 'Check its load, or raise OTEL_EXPORTER_OTLP_TIMEOUT.'],
  [/refused some/, "The collector's log may say more."],
];

function describeCause({ code, message }: Error & { code?: unknown }): string {
  if (/timed out|DEADLINE_EXCEEDED/.test(message)) return 'it did not answer in time';
  if (/retryable status/.test(message)) return 'it is busy or unavailable (HTTP 429, 502, 503 or 504)';
  // Smaller numbers are gRPC's, whose messages name them.
  if (typeof code === 'number' && code >= 100) return `HTTP ${code} ${message}`.trim();
  // A name with several addresses fails with a code and no message.
  return message.slice(0, 300).replace(/[.\s]+$/, '') || String(code);
}

/** Keeps the first error of each route until the route works again, so that one outage is reported once. */
export class ExportFailures {
  readonly #outages = new Map<ExportRoute, { cause: string; reported: boolean; over: boolean }>();

  record(route: ExportRoute, error: Error | undefined): void {
    const outage = this.#outages.get(route);
    if (outage?.reported && outage.over) this.#outages.delete(route);
    if (error && !this.#outages.has(route))
      this.#outages.set(route, { cause: describeCause(error), reported: false, over: false });
    else if (outage) outage.over = !error;
  }

  get any(): boolean {
    return this.#outages.size > 0;
  }

  /** Returns one message for the failures that have not been reported yet, and marks them as reported. */
  takeReport(): string | undefined {
    const fresh = [...this.#outages].filter(([, { reported }]) => !reported);
    for (const [, outage] of fresh) outage.reported = true;
    const [route, outage] = fresh.find(([{ signal }]) => signal === 'traces') ?? fresh[0] ?? [];
    if (!route || !outage) return undefined;
    const signals = [...new Set(fresh.map(([{ signal }]) => signal))].toSorted().toReversed().join(' and ');
    const advice = ADVICE.find(([pattern]) => pattern.test(outage.cause))?.[1] ?? UNREACHED;
    return `The collector at ${route.url.host} did not take all ${signals}: ${outage.cause}. ${advice}`;
  }
}
