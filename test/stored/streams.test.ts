// Streams that 1.0.0 wrote are verified, drawn and exported whole.
import { describe, expect, test } from 'vitest';
import { formatEnding, formatNote } from '../../src/trace/outline.ts';
import { collector } from '../support/collector.ts';
import { sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, truerun } from '../support/truerun.ts';
import { loadPage } from '../web/saved-page.ts';
import { fixturePath, readFixture } from './fixtures.ts';

const SPAN_NAME = /truerun run|invoke_agent \w+|chat mock-model|execute_tool \w+|compact_context/g;

test('every event of the whole stream fits the published schema', () => {
  expect(checked(parseEvents(readFixture('whole.ndjson')), 0).result.output).toEqual({ verdict: 'ship' });
});

describe.each([
  {
    file: 'whole.ndjson',
    exitCode: 0,
    verdict: /is whole/,
    spanCount: 19,
    details: ['rate_limit', 'tool_denied', 'rm notes.txt', 'owners.txt', '90,070'],
  },
  { file: 'killed.ndjson', exitCode: 75, verdict: /stops short/, spanCount: 8, details: ['open', 'Find the owner'] },
])('$file', ({ file, exitCode, verdict, spanCount, details }) => {
  const path = fixturePath(file);
  const events: any[] = parseEvents(readFixture(file));
  // A span's end replaces its start, so these are in the order in which they began.
  const spans = [...new Map(events.filter(({ span }) => span).map((event) => [event.spanID, event])).values()];

  function expectEverySpan(drawing: string) {
    expect(drawing.match(SPAN_NAME)?.slice(0, spanCount)).toEqual(spans.map(({ span }) => span.name));
    for (const detail of details) expect(drawing).toContain(detail);
  }

  test('verify exits as the run did', async () => {
    const { code, stdout, stderr } = await truerun(['verify', path]);
    expect(stdout + stderr).toMatch(verdict);
    expect(code).toBe(exitCode);
  });

  test('trace draws every span', async () => {
    const { code, stdout } = await truerun(['trace', path]);
    expect(code).toBe(0);
    expectEverySpan(stdout);
  });

  test('trace --html holds every span', async () => {
    const box = sandbox();
    expect(await truerun(['trace', path, '--html', 'run.html'], { box })).toMatchObject({ code: 0 });
    const { spans: saved } = loadPage(box.read('run.html'));
    expectEverySpan(saved.map((span) => `${formatEnding(span)} ${span.name} ${formatNote(span)}`).join('\n'));
  });

  test('export sends every span as it was stored, and those left open as lost', async () => {
    const otlp = await collector();
    expect(await truerun(['export', path], { env: otlp.env })).toMatchObject({ code: 0, stderr: '' });
    const sent = new Map(otlp.spans().map((span) => [span.spanID, span]));
    expect(otlp.spans()).toHaveLength(spanCount);
    for (const { traceID, spanID, span } of spans) {
      const lost = { status: 'ERROR', attributes: { ...span.attributes, 'truerun.terminal_reason': 'lost' } };
      expect(sent.get(spanID)).toMatchObject({ traceID, ...span, ...(span.endTimeUnixNano ? {} : lost) });
    }
  });
});
