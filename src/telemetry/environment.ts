// What the environment says about a run: its resource, its CI job and its caller's span.
import { parseTraceParent } from '@opentelemetry/core';
import type { Env } from '../contract/env.ts';
import type { Attributes } from '../contract/events.ts';
import { newID } from '../contract/ids.ts';
import { version } from '../contract/version.ts';
import { ciAttributes } from './ci.ts';
import type { SpanIDs } from './tracing.ts';

const instanceID = newID('truerun');

export function resourceOf(env: Env): Attributes {
  return {
    'service.name': 'truerun',
    'service.version': version,
    'service.instance.id': instanceID,
    ...pairsOf(env.OTEL_RESOURCE_ATTRIBUTES ?? ''),
    ...(env.OTEL_SERVICE_NAME?.trim() && { 'service.name': env.OTEL_SERVICE_NAME.trim() }),
  };
}

/** `key=value,key=value`, percent-encoded. An entry that is no pair does not cost the others. */
function pairsOf(list: string): Attributes {
  const pairs = list.split(',').flatMap((entry) => {
    const [, key, value] = /^([^=]+)=(.*)$/s.exec(entry.trim()) ?? [];
    if (!key || !value) return [];
    const { unescape } = process.getBuiltinModule('node:querystring');
    return [[unescape(key.trim()), unescape(value.trim())] as const];
  });
  return Object.fromEntries(pairs);
}

/** The CI job is named here and not in the resource, where its ids would become part of every metric. */
export function rootAttributes(env: Env): Attributes {
  return { 'process.executable.name': 'truerun', 'process.pid': process.pid, ...ciAttributes(env) };
}

export function capturesContent(env: Env): boolean {
  return /^(true|span_only|span_and_event)$/i.test(env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '');
}

/** As the W3C asks, a value that does not parse starts a new trace. */
export function parentOf(traceparent: string | undefined): SpanIDs | undefined {
  return parseTraceParent(traceparent?.trim() ?? '') ?? undefined;
}
