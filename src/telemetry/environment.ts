// What the environment says about a run: its resource, its CI job and its caller's span.
import { parseTraceParent } from '@opentelemetry/core';
import type { Env } from '../contract/env.ts';
import type { Attributes } from '../contract/events.ts';
import { newID } from '../contract/ids.ts';
import { version } from '../contract/version.ts';
import type { SpanIDs } from './tracing.ts';

const instanceID = newID('truerun');

export function resourceOf(env: Env): Attributes {
  return {
    'service.name': env.OTEL_SERVICE_NAME || 'truerun',
    'service.version': version,
    'service.instance.id': instanceID,
  };
}

export function rootAttributes(_env: Env): Attributes {
  return { 'process.executable.name': 'truerun', 'process.pid': process.pid };
}

export function capturesContent(env: Env): boolean {
  return /^(true|span_only|span_and_event)$/i.test(env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '');
}

/** As the W3C asks, a value that does not parse starts a new trace. */
export function parentOf(traceparent: string | undefined): SpanIDs | undefined {
  return parseTraceParent(traceparent?.trim() ?? '') ?? undefined;
}
