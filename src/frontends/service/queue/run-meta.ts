/** The facts about a run that are kept for as long as its stream is. */
export interface RunMeta {
  /** Also the `invocationID` of its stream. */
  id: string;
  createdAt: number;
  title: string;
  /** A hash of the request, which tells a repeat from another request with the same Idempotency-Key. */
  digest: string | undefined;
  /** The caller's W3C trace context. */
  traceparent?: string | undefined;
  tracestate?: string | undefined;
  baggage?: string | undefined;
  /** The operator's runs have none. */
  tenant?: string | undefined;
  labels?: Record<string, string> | undefined;
  /** The URL to tell when the run ends or waits for approval. */
  callback?: string | undefined;
}
