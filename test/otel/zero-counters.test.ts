// PromQL's `increase` sees a count only in a series that was there before it.
import { MeterProvider, MetricReader } from '@opentelemetry/sdk-metrics';
import { expect, test } from 'vitest';
import { identifyModel } from '../../src/model/resolve.ts';
import { createMetricsRecorder, MAX_SERIES } from '../../src/otel/metrics.ts';
import { play } from '../support/truerun.ts';
import { call, config, done } from '../support/turns.ts';

class Reader extends MetricReader {
  protected async onForceFlush() {}
  protected async onShutdown() {}
}

function createRecorder() {
  const reader = new Reader({ cardinalitySelector: () => MAX_SERIES });
  const record = createMetricsRecorder(new MeterProvider({ readers: [reader] }).getMeter('test'));
  const collect = async () =>
    (await reader.collect()).resourceMetrics.scopeMetrics[0]!.metrics.flatMap(({ descriptor: { name }, dataPoints }) =>
      dataPoints.map(({ attributes, value }) => ({
        series: `${name} ${JSON.stringify(Object.entries(attributes).toSorted(([a], [b]) => a.localeCompare(b)))}`,
        name,
        tenant: attributes['truerun.tenant'],
        value,
      })),
    );
  return { record, collect };
}

test("every counter that a tenant's first runs raise was at 0 before them, and every metric has the tenant", async () => {
  const provider = { anthropic: { models: { 'mock-model': { cost: { input: 1, output: 2, cache_read: 1 } } } } };
  const turns = [
    { status: 500, headers: { 'retry-after-ms': '1' } },
    { ...call('read', { filePath: 'absent' }), usage: { input: 100, output: 5, cacheRead: 40 } },
    done,
  ];
  const runs = await Promise.all([
    play('anthropic', turns, [], { env: config({ provider }) }),
    play('anthropic', [{ status: 401 }]),
  ]);
  const { record, collect } = createRecorder();
  const tenants = Array.from({ length: 30 }, (_, n) => `team${n}`);
  record.startAtZero({ tenants, models: [identifyModel('anthropic/mock-model', { provider })] });
  const before = new Map((await collect()).map(({ series, value }) => [series, value]));

  for (const event of runs.flatMap(({ events }) => events)) {
    if ('span' in event) event.span.attributes['truerun.tenant'] = 'team29';
    record(event);
  }
  // Being told of the tenants again must not reset what was counted.
  record.startAtZero({ tenants });
  const counted = (await collect()).filter(({ value }) => value !== 0);
  const counters = counted.filter(({ value }) => typeof value === 'number');

  expect([...new Set(counters.map(({ name }) => name))].toSorted()).toEqual([
    'gen_ai.client.inference.usage.cache_read.input_tokens',
    'truerun.calls_without_usage',
    'truerun.cost',
    'truerun.retries',
    'truerun.runs',
    'truerun.tool.calls',
  ]);
  expect(counters.filter(({ series }) => before.get(series) !== 0)).toEqual([]);
  expect(counted.filter(({ tenant }) => tenant !== 'team29')).toEqual([]);
});
