// What the environment says about a run's telemetry: its resource, its root's attributes, and whether content is captured.
import type { Attributes } from '../protocol/events.ts';
import type { Env } from '../util/env.ts';
import { newID } from '../util/ids.ts';
import { version } from '../util/version.ts';
import { readCiAttributes } from './ci-attributes.ts';

const instanceID = newID('truerun');

export function readResource(env: Env): Attributes {
  return {
    'service.name': 'truerun',
    'service.version': version,
    'service.instance.id': instanceID,
    ...parsePairs(env.OTEL_RESOURCE_ATTRIBUTES ?? ''),
    ...(env.OTEL_SERVICE_NAME?.trim() && { 'service.name': env.OTEL_SERVICE_NAME.trim() }),
  };
}

/** `key=value,key=value`, percent-encoded. An entry that is no pair does not cost the others. */
function parsePairs(list: string): Attributes {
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
  return { 'process.executable.name': 'truerun', 'process.pid': process.pid, ...readCiAttributes(env) };
}

export function capturesContent(env: Env): boolean {
  return /^(true|span_only|span_and_event)$/i.test(env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '');
}
