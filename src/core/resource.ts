// What the environment says about a run: its resource and its CI job.
import type { Attributes } from '../protocol/events.ts';
import type { Env } from '../util/env.ts';
import { newID } from '../util/ids.ts';
import { version } from '../util/version.ts';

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
  return { 'process.executable.name': 'truerun', 'process.pid': process.pid, ...ciAttributes(env) };
}

export function capturesContent(env: Env): boolean {
  return /^(true|span_only|span_and_event)$/i.test(env.OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT ?? '');
}

// The CI job that a run is part of, in the words of the CI/CD and VCS conventions.

type Found = Record<string, string | undefined>;

/** A URL without its user, password, query and fragment, any of which may hold a token. */
function bare(url: string | undefined): string | undefined {
  const parsed = URL.parse(url ?? '');
  return parsed?.protocol.startsWith('http') ? parsed.origin + parsed.pathname.replace(/\/$/, '') : undefined;
}

function github(env: Env): Found {
  const server = bare(env.GITHUB_SERVER_URL);
  const repository = server && env.GITHUB_REPOSITORY && `${server}/${env.GITHUB_REPOSITORY}`;
  return {
    'cicd.pipeline.name': env.GITHUB_WORKFLOW,
    'cicd.pipeline.run.id': env.GITHUB_RUN_ID,
    'cicd.pipeline.run.url.full': repository && env.GITHUB_RUN_ID && `${repository}/actions/runs/${env.GITHUB_RUN_ID}`,
    'cicd.pipeline.task.name': env.GITHUB_JOB,
    'vcs.provider.name': 'github',
    'vcs.repository.url.full': repository,
    'vcs.ref.head.name': env.GITHUB_HEAD_REF || env.GITHUB_REF_NAME,
    'vcs.ref.head.revision': env.GITHUB_SHA,
    'vcs.ref.base.name': env.GITHUB_BASE_REF,
    'vcs.change.id': env.GITHUB_REF?.match(/^refs\/pull\/(\d+)\//)?.[1],
  };
}

function gitlab(env: Env): Found {
  return {
    'cicd.pipeline.name': env.CI_PIPELINE_NAME || env.CI_PROJECT_PATH,
    'cicd.pipeline.run.id': env.CI_PIPELINE_ID,
    'cicd.pipeline.run.url.full': bare(env.CI_PIPELINE_URL),
    'cicd.pipeline.task.name': env.CI_JOB_NAME,
    'cicd.pipeline.task.run.id': env.CI_JOB_ID,
    'cicd.pipeline.task.run.url.full': bare(env.CI_JOB_URL),
    'vcs.provider.name': 'gitlab',
    'vcs.repository.url.full': bare(env.CI_PROJECT_URL),
    'vcs.ref.head.name': env.CI_COMMIT_REF_NAME,
    'vcs.ref.head.revision': env.CI_COMMIT_SHA,
    'vcs.ref.base.name': env.CI_MERGE_REQUEST_TARGET_BRANCH_NAME,
    'vcs.change.id': env.CI_MERGE_REQUEST_IID,
  };
}

export function ciAttributes(env: Env): Record<string, string> {
  const found = env.GITHUB_ACTIONS ? github(env) : env.GITLAB_CI ? gitlab(env) : {};
  // Both systems set what does not apply to the empty string.
  return Object.fromEntries(Object.entries(found).filter((entry): entry is [string, string] => !!entry[1]));
}
