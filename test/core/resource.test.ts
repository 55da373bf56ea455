import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readResource, rootAttributes } from '../../src/core/resource.ts';

test('OTEL_RESOURCE_ATTRIBUTES overrides our resource, OTEL_SERVICE_NAME overrides both, and a bad entry costs no other', () => {
  const OTEL_RESOURCE_ATTRIBUTES = ' service.name=x, junk,,=1, load = 100%,query=a=b';
  expect(readResource({ OTEL_RESOURCE_ATTRIBUTES })).toMatchObject({ 'service.name': 'x', load: '100%', query: 'a=b' });
  expect(readResource({ OTEL_RESOURCE_ATTRIBUTES, OTEL_SERVICE_NAME: 'y' })['service.name']).toBe('y');
});

test('any encoded value comes back, whatever stands before it', () => {
  const value = fc.string({ unit: 'grapheme', minLength: 1 });
  const property = fc.property(fc.string({ unit: 'binary' }), value, (junk, text) => {
    expect(readResource({ OTEL_RESOURCE_ATTRIBUTES: `${junk},key=${encodeURIComponent(text)}` }).key).toBe(text);
  });
  fc.assert(property, { seed: 1 });
});

test('a GitHub pull request is named', () => {
  const attributes = rootAttributes({
    GITHUB_ACTIONS: 'true',
    GITHUB_SERVER_URL: 'https://user:secret@git.example/',
    GITHUB_REPOSITORY: 'team/app',
    GITHUB_RUN_ID: '7',
    GITHUB_REF: 'refs/pull/12/merge',
    GITHUB_REF_NAME: '12/merge',
    GITHUB_HEAD_REF: 'fix',
    GITHUB_JOB: '',
  });
  expect(attributes).toMatchObject({
    'cicd.pipeline.run.url.full': 'https://git.example/team/app/actions/runs/7',
    'vcs.ref.head.name': 'fix',
    'vcs.change.id': '12',
  });
  expect(Object.keys(attributes)).not.toContain('cicd.pipeline.task.name');
});

test('a GitLab job is named, with no credential from any URL', () => {
  const url = 'https://gitlab-ci-token:secret@git.example/team/app?token=secret#secret';
  const urls = { CI_PROJECT_URL: url, CI_PIPELINE_URL: url, CI_JOB_URL: 'secret@git.example:app' };
  const attributes = rootAttributes({ GITLAB_CI: 'true', CI_JOB_ID: '9', ...urls });
  expect(attributes).toMatchObject({
    'vcs.repository.url.full': 'https://git.example/team/app',
    'cicd.pipeline.task.run.id': '9',
  });
  expect(JSON.stringify(attributes)).not.toContain('secret');
});
