// Metrics are counted from the same end lines as everything else. No id of a run, session or call is ever on one.
import type { Attributes, Histogram, Meter } from '@opentelemetry/api';
import { REASON_ATTRIBUTE, TENANT_ATTRIBUTE } from '../core/attributes.ts';
import type { EndEvent, RunEvent, StartEvent } from '../protocol/events.ts';

// The boundaries that the GenAI conventions advise.
const TOKENS = Array.from({ length: 14 }, (_, power) => 4 ** power);
const SECONDS = Array.from({ length: 14 }, (_, power) => 0.01 * 2 ** power);
const RUN_SECONDS = [1, 2, 5, 10, 30, 60, 120, 300, 600, 1200, 1800, 3600];

const MODEL = ['gen_ai.operation.name', 'gen_ai.provider.name', 'gen_ai.request.model'];
const CALL = [...MODEL, 'gen_ai.response.model', 'server.address', 'server.port'];
const HOOK = ['truerun.hook.event', 'truerun.hook.decision', REASON_ATTRIBUTE];

/** The named attributes of the event's span, and its tenant. */
const pick = ({ span }: StartEvent | EndEvent, names: string[]): Attributes =>
  Object.fromEntries(
    Object.entries(span.attributes).filter(([name]) => name === TENANT_ATTRIBUTE || names.includes(name)),
  );

const durationSeconds = ({ span }: EndEvent): number =>
  Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e9;

/** Returns a function that records the metrics of each event. */
export function createMetricsRecorder(meter: Meter): (event: RunEvent) => void {
  const histogram = (name: string, unit: string, explicitBucketBoundaries: number[]): Histogram =>
    meter.createHistogram(name, { unit, advice: { explicitBucketBoundaries } });
  const tokens = histogram('gen_ai.client.token.usage', '{token}', TOKENS);
  const duration = histogram('gen_ai.client.operation.duration', 's', SECONDS);
  const firstChunk = histogram('gen_ai.client.operation.time_to_first_chunk', 's', SECONDS);
  const runDuration = histogram('truerun.run.duration', 's', RUN_SECONDS);
  const queueDuration = histogram('truerun.queue.duration', 's', RUN_SECONDS);
  const runs = meter.createCounter('truerun.runs', { unit: '{run}' });
  const toolCalls = meter.createCounter('truerun.tool.calls', { unit: '{call}' });
  const checks = meter.createCounter('truerun.checks', { unit: '{check}' });
  const hooks = meter.createCounter('truerun.hooks', { unit: '{hook}' });
  const retries = meter.createCounter('truerun.retries', { unit: '{retry}' });
  const withoutUsage = meter.createCounter('truerun.calls_without_usage', { unit: '{call}' });
  const cost = meter.createCounter('truerun.cost', { unit: '{USD}' });

  /** What later events of an open run need to know about it. */
  const open = new Map<string, { tenant: Attributes; queuedSeconds: number }>();

  /** What is unknown is not recorded: a zero would be a lie. */
  function attempt(event: EndEvent): void {
    const { usage, span } = event;
    const call = pick(event, CALL);
    duration.record(durationSeconds(event), pick(event, [...CALL, 'error.type']));
    const waited = span.attributes['gen_ai.response.time_to_first_chunk'];
    if (typeof waited === 'number') firstChunk.record(waited, call);
    if (usage.inputTokens !== null) tokens.record(usage.inputTokens, { ...call, 'gen_ai.token.type': 'input' });
    if (usage.outputTokens !== null) tokens.record(usage.outputTokens, { ...call, 'gen_ai.token.type': 'output' });
    if (usage.costUSD !== null) cost.add(usage.costUSD, pick(event, [...MODEL, 'truerun.usage.cost_status']));
    if (usage.status === 'missing') withoutUsage.add(1, pick(event, MODEL));
  }

  return (event) => {
    const run = open.get(event.invocationID);
    if (event.type === 'invocation_start') open.set(event.invocationID, { tenant: pick(event, []), queuedSeconds: 0 });
    else if (event.type === 'queue_complete') {
      if (run) run.queuedSeconds = durationSeconds(event);
      queueDuration.record(durationSeconds(event), pick(event, []));
    } else if (event.type === 'message_complete' || event.type === 'subagent_message_complete') attempt(event);
    else if (event.type === 'tool_use') toolCalls.add(1, pick(event, ['gen_ai.tool.name', REASON_ATTRIBUTE]));
    else if (event.type === 'check_complete') checks.add(1, pick(event, ['truerun.check.variant', REASON_ATTRIBUTE]));
    else if (event.type === 'hook_complete') hooks.add(1, pick(event, HOOK));
    else if (event.type === 'retry') retries.add(1, { ...run?.tenant, 'error.type': event.reason });
    else if (event.type === 'invocation_complete') {
      runs.add(1, pick(event, [REASON_ATTRIBUTE, 'truerun.usage.status']));
      runDuration.record(durationSeconds(event) - (run?.queuedSeconds ?? 0), pick(event, [REASON_ATTRIBUTE]));
      open.delete(event.invocationID);
    }
  };
}
