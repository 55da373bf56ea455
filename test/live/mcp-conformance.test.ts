// The official conformance suite for MCP clients, which starts test/support/mcp-conformance-client.mjs for each scenario.
import { spawnSync } from 'node:child_process';
import { join, resolve } from 'node:path';
import { beforeAll, expect, test } from 'vitest';
import { hasOnlyLoopback, unshareArguments } from '../support/loopback-only.ts';
import { sandbox } from '../support/sandbox.ts';
import { conda, npm } from './tools.ts';

const PASSING =
  `initialize tools_call elicitation-sep1034-client-defaults sse-retry auth/metadata-default auth/metadata-var1
  auth/metadata-var2 auth/metadata-var3 auth/basic-cimd auth/scope-from-www-authenticate auth/scope-from-scopes-supported
  auth/scope-omitted-when-undefined auth/scope-step-up auth/scope-retry-limit auth/token-endpoint-auth-basic
  auth/token-endpoint-auth-post auth/token-endpoint-auth-none auth/pre-registration
  auth/2025-03-26-oauth-endpoint-fallback auth/resource-mismatch
  auth/offline-access-scope auth/offline-access-not-supported auth/client-credentials-jwt auth/client-credentials-basic`.split(
    /\s+/,
  );
/** Each with the cause that it must show. docs/mcp.md explains them. */
const FAILING: Record<string, RegExp> = {
  'auth/2025-03-26-oauth-metadata-backcompat': /Issuer mismatch in authorization server metadata/,
  'auth/cross-app-access-complete-flow': /complete-flow-token-exchange/,
};

let [node, bin] = ['', ''];
beforeAll(async () => {
  [node, bin] = await Promise.all([conda('nodejs=24'), npm('@modelcontextprotocol/conformance@0.1.16')]);
});

function conformance(...args: string[]) {
  const { dir, env } = sandbox();
  const command = [join(node, 'node'), join(bin, 'conformance'), ...args];
  // The suite's servers listen on every interface.
  const [program, ...rest] = hasOnlyLoopback() ? command : ['unshare', ...unshareArguments(command)];
  const { status, stdout, stderr } = spawnSync(program!, rest, { cwd: dir, env, encoding: 'utf8' });
  return { status, output: stdout + stderr };
}

function runScenario(name: string) {
  const client = `${process.execPath} ${resolve('test/support/mcp-conformance-client.mjs')}`;
  return conformance('client', '--command', client, '--scenario', name, '--timeout', '120000');
}

test('every scenario of the suite is accounted for', () => {
  const listed = conformance('list', '--client').output.match(/(?<=^ {2}- )\S+/gm);
  expect(listed?.toSorted()).toEqual([...PASSING, ...Object.keys(FAILING)].toSorted());
});

test.each(PASSING)('%s passes', (name) => {
  const first = runScenario(name);
  // This scenario allows a reconnection to be only 200 ms late, which a busy machine can exceed.
  const { status, output } =
    name === 'sse-retry' && /reconnected \w+ late/.test(first.output) ? runScenario(name) : first;
  expect(status, output).toBe(0);
  expect(output).toContain('OVERALL: PASSED');
});

test.each(Object.entries(FAILING))('%s fails for its known cause', (name, cause) => {
  const { output } = runScenario(name);
  expect(output).toContain('OVERALL: FAILED');
  expect(output).toMatch(cause);
});
