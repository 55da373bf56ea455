// Metrics are counted from the same end lines as everything else. No id of a run, session or call is ever on one.
import type { Attributes, Meter } from '@opentelemetry/api';
import { REASON_ATTRIBUTE, TENANT_ATTRIBUTE } from '../core/attributes.ts';
import type { EndEvent, RunEvent, StartEvent } from '../protocol/events.ts';
import { ANY_MODALITY, createInstruments, type Instruments } from './instruments.ts';
import { type KnownLabels, startCountersAtZero } from './zero-counters.ts';

/** Records the metrics of each event that it is called with. */
export interface MetricsRecorder {
  (event: RunEvent): void;
  /**
   * Creates the counters' series at 0, without which PromQL's `increase` misses a series' first counts. A long-lived
   * process calls this when it starts, and again whenever its tenants change. The metric reader must allow `MAX_SERIES`.
   */
  startAtZero(known?: KnownLabels): void;
}

/** The limit on one metric's series. With the SDK's 2,000, the series of 17 tenants would overflow into one. */
export const MAX_SERIES = 100_000;

const MODEL = ['gen_ai.operation.name', 'gen_ai.provider.name', 'gen_ai.request.model'];
const CALL = [...MODEL, 'gen_ai.response.model', 'server.address', 'server.port'];
const HOOK = ['truerun.hook.event', 'truerun.hook.decision', REASON_ATTRIBUTE];
const AGENT = ['gen_ai.agent.name'];

/** What an open run's later events need to know of its earlier ones. */
interface OpenRun {
  tenant: Attributes;
  queuedSeconds: number;
  /** The calls that each open session has made itself, by the session's id. */
  sessions: Map<unknown, { model: number; tool: number }>;
}

/** The named attributes of the event's span, and its tenant. */
const pick = ({ span }: StartEvent | EndEvent, names: string[]): Attributes =>
  Object.fromEntries(
    Object.entries(span.attributes).filter(([name]) => name === TENANT_ATTRIBUTE || names.includes(name)),
  );

const durationSeconds = ({ span }: EndEvent): number =>
  Number(BigInt(span.endTimeUnixNano) - BigInt(span.startTimeUnixNano)) / 1e9;

const readSessionID = ({ span }: StartEvent | EndEvent): unknown => span.attributes['gen_ai.conversation.id'];

/** The recorder may be given only the last events of a run, as when a dead worker's stream is sealed. */
export function createMetricsRecorder(meter: Meter): MetricsRecorder {
  const metrics = createInstruments(meter);
  const open = new Map<string, OpenRun>();

  function record(event: RunEvent): void {
    const run = open.get(event.invocationID);
    const calls = 'span' in event ? run?.sessions.get(readSessionID(event)) : undefined;
    switch (event.type) {
      case 'invocation_start':
        return void open.set(event.invocationID, { tenant: pick(event, []), queuedSeconds: 0, sessions: new Map() });
      case 'queue_complete':
        if (run) run.queuedSeconds = durationSeconds(event);
        return metrics.queueDuration.record(durationSeconds(event), pick(event, []));
      case 'session_start':
      case 'subagent_start':
        return void run?.sessions.set(readSessionID(event), { model: 0, tool: 0 });
      case 'message_complete':
      case 'subagent_message_complete':
        if (calls) calls.model++;
        return recordAttempt(metrics, event);
      case 'tool_use':
        if (calls) calls.tool++;
        metrics.toolDuration.record(
          durationSeconds(event),
          pick(event, ['gen_ai.tool.name', 'gen_ai.tool.type', 'error.type']),
        );
        return metrics.toolCalls.add(1, pick(event, ['gen_ai.tool.name', REASON_ATTRIBUTE]));
      case 'session_complete':
      case 'subagent_complete':
        if (calls) {
          metrics.agentModelCalls.record(calls.model, pick(event, AGENT));
          metrics.agentToolCalls.record(calls.tool, pick(event, AGENT));
        }
        return metrics.agentDuration.record(durationSeconds(event), pick(event, [...AGENT, 'error.type']));
      case 'check_complete':
        return metrics.checks.add(1, pick(event, ['truerun.check.variant', REASON_ATTRIBUTE]));
      case 'hook_complete':
        return metrics.hooks.add(1, pick(event, HOOK));
      case 'retry':
        return metrics.retries.add(1, { ...run?.tenant, 'error.type': event.reason });
      case 'invocation_complete':
        open.delete(event.invocationID);
        metrics.runDuration.record(durationSeconds(event) - (run?.queuedSeconds ?? 0), pick(event, [REASON_ATTRIBUTE]));
        return metrics.runs.add(1, pick(event, [REASON_ATTRIBUTE, 'truerun.usage.status']));
      default:
    }
  }

  return Object.assign(record, { startAtZero: (known: KnownLabels = {}) => startCountersAtZero(metrics, known) });
}

/** What is unknown is not recorded, since a zero would be read as a count. */
function recordAttempt(metrics: Instruments, event: EndEvent): void {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens, costUSD, status } = event.usage;
  const call = pick(event, CALL);
  const model = pick(event, MODEL);
  metrics.callDuration.record(durationSeconds(event), pick(event, [...CALL, 'error.type']));
  const waited = event.span.attributes['gen_ai.response.time_to_first_chunk'];
  if (typeof waited === 'number') metrics.firstChunk.record(waited, call);
  if (inputTokens !== null) metrics.tokens.record(inputTokens, { ...call, 'gen_ai.token.type': 'input' });
  if (outputTokens !== null) metrics.tokens.record(outputTokens, { ...call, 'gen_ai.token.type': 'output' });
  if (cacheReadTokens) metrics.cacheReadTokens.add(cacheReadTokens, { ...model, ...ANY_MODALITY });
  if (cacheWriteTokens) metrics.cacheWriteTokens.add(cacheWriteTokens, { ...model, ...ANY_MODALITY });
  if (costUSD !== null) metrics.cost.add(costUSD, pick(event, [...MODEL, 'truerun.usage.cost_status']));
  if (status === 'missing') metrics.callsWithoutUsage.add(1, model);
}
