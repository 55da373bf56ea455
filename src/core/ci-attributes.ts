// The CI job that a run is part of, in the words of the CI/CD and VCS conventions.
import type { Env } from '../util/env.ts';

type Found = Record<string, string | undefined>;

/** A URL without its user, password, query and fragment, any of which may hold a token. */
function withoutCredentials(url: string | undefined): string | undefined {
  const parsed = URL.parse(url ?? '');
  return parsed?.protocol.startsWith('http') ? parsed.origin + parsed.pathname.replace(/\/$/, '') : undefined;
}

function readGitHub(env: Env): Found {
  const server = withoutCredentials(env.GITHUB_SERVER_URL);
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

function readGitLab(env: Env): Found {
  return {
    'cicd.pipeline.name': env.CI_PIPELINE_NAME || env.CI_PROJECT_PATH,
    'cicd.pipeline.run.id': env.CI_PIPELINE_ID,
    'cicd.pipeline.run.url.full': withoutCredentials(env.CI_PIPELINE_URL),
    'cicd.pipeline.task.name': env.CI_JOB_NAME,
    'cicd.pipeline.task.run.id': env.CI_JOB_ID,
    'cicd.pipeline.task.run.url.full': withoutCredentials(env.CI_JOB_URL),
    'vcs.provider.name': 'gitlab',
    'vcs.repository.url.full': withoutCredentials(env.CI_PROJECT_URL),
    'vcs.ref.head.name': env.CI_COMMIT_REF_NAME,
    'vcs.ref.head.revision': env.CI_COMMIT_SHA,
    'vcs.ref.base.name': env.CI_MERGE_REQUEST_TARGET_BRANCH_NAME,
    'vcs.change.id': env.CI_MERGE_REQUEST_IID,
  };
}

/** It is empty outside GitHub Actions and GitLab CI. */
export function readCiAttributes(env: Env): Record<string, string> {
  const found = env.GITHUB_ACTIONS ? readGitHub(env) : env.GITLAB_CI ? readGitLab(env) : {};
  // Both systems set what does not apply to the empty string.
  return Object.fromEntries(Object.entries(found).filter((entry): entry is [string, string] => !!entry[1]));
}
