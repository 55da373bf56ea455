// `truerun mcp login` and `truerun mcp logout`.
import { createInterface } from 'node:readline';
import { Secrets } from '../../core/secrets.ts';
import type { RemoteMcpConfig } from '../../options/config/schema.ts';
import { flagName, parseSpec, type RunInput } from '../../options/spec.ts';
import { Failure } from '../../protocol/failure.ts';
import { type Setup, setUp } from '../../runner/setup.ts';
import { createLoginContext } from '../../runner/tool-registry.ts';
import { authorize } from '../../tools/mcp/oauth/authorization-code.ts';
import { type Challenge, describeOAuthError, LoginNeeded } from '../../tools/mcp/oauth/authorized-fetch.ts';
import { listenForCallback, type LoginCallback } from '../../tools/mcp/oauth/callback.ts';
import { type Login, LoginFile } from '../../tools/mcp/oauth/login-file.ts';
import { explainNoOAuth } from '../../tools/mcp/oauth/token-source.ts';
import { McpServer } from '../../tools/mcp/server.ts';
import { withTimeout } from '../../util/abort.ts';
import { dataFolder, type Env } from '../../util/env.ts';
import { errorCode } from '../../util/errors.ts';
import { describeFileError } from '../../util/files.ts';
import { oneLine } from '../../util/text.ts';
import { stderr } from './stdio.ts';

const LOGIN_TIMEOUT_MINUTES = 10;
const MAX_ERROR_LENGTH = 2000;

export type McpFlags = RunInput & { scope?: string };

/** Returns the line to print. */
export async function mcpCommand(
  action: 'login' | 'logout',
  name: string,
  { scope, ...flags }: McpFlags,
  env: Env,
): Promise<string> {
  const setup = await setUp(parseSpec({ ...flags, sandbox: 'off' }, env, flagName), { env }, new Secrets());
  try {
    const config = findServer(setup, name, action);
    const folder = dataFolder(env);
    if (!folder) throw new Failure('invalid_input', 'There is no folder to keep logins in. Set HOME or XDG_DATA_HOME.');
    const file = new LoginFile(folder, config.url, setup.secrets);
    const change = <T>(work: () => T): Promise<T> =>
      file.withLock(work).catch((error: unknown) => {
        const fix = 'Make it writable, or set XDG_DATA_HOME.';
        throw new Failure(
          'output_failed',
          `Cannot change the logins in ${folder}: ${describeFileError(error)}. ${fix}`,
        );
      });
    if (action === 'logout') {
      return (await change(() => file.remove())) ? `Logged out of ${name}.\n` : `There was no login to ${name}.\n`;
    }
    // A folder that cannot be written should fail before the person has gone through the login.
    await change(() => {});
    const login = await logIn(setup, name, config, scope);
    await change(() => file.write(login));
    const count = await countTools(new McpServer(name, config, { ...setup, ...createLoginContext(setup) }));
    return `Logged in to ${name}, which offers ${count} ${count === 1 ? 'tool' : 'tools'}.\n`;
  } catch (error) {
    const { reason, message } = Failure.from(error);
    throw new Failure(reason, oneLine(setup.secrets.mask(message), MAX_ERROR_LENGTH));
  } finally {
    await setup.environment.close();
  }
}

function findServer({ config: { mcp = {} } }: Setup, name: string, action: 'login' | 'logout'): RemoteMcpConfig {
  const config = Object.hasOwn(mcp, name) ? mcp[name] : undefined;
  if (!config) {
    const known = Object.keys(mcp).join(', ');
    const fix = `${known ? `Use one of ${known}, or name` : 'Name'} the file that has it with --config.`;
    throw new Failure('invalid_input', `There is no MCP server "${name}" in config. ${fix}`);
  }
  const isClient = config.type !== 'local' && config.oauth && config.oauth.grant === 'client_credentials';
  const why = isClient ? 'uses client credentials' : explainNoOAuth(config);
  // A login may be left from before the config changed.
  if (config.type !== 'local' && (!why || action === 'logout')) return config;
  throw new Failure('invalid_input', `The MCP server ${name} ${why}, so it has no login.`);
}

async function logIn(setup: Setup, name: string, config: RemoteMcpConfig, scope: string | undefined): Promise<Login> {
  const challenge = await findChallenge(setup, name, config);
  const oauth = config.oauth || {};
  let callback: LoginCallback | undefined;
  try {
    callback = await listenForCallback(oauth.callbackPort ?? 0);
    const show = (address: URL): void => showAddress(name, address, callback!);
    const request = { serverUrl: config.url, config: oauth, challenge, scope, callback, secrets: setup.secrets, show };
    const late = new Error(`nobody completed it in ${LOGIN_TIMEOUT_MINUTES} minutes`);
    return await withTimeout(LOGIN_TIMEOUT_MINUTES * 60_000, late, new AbortController().signal, () =>
      authorize(request),
    );
  } catch (error) {
    const fix =
      errorCode(error) === 'EADDRINUSE'
        ? `Free that port, or change mcp.${name}.oauth.callbackPort.`
        : `Try again. If the server wants a client that was registered by hand, give it in mcp.${name}.oauth.`;
    throw new Failure('auth', `The login to ${name} failed: ${describeOAuthError(error)}. ${fix}`);
  } finally {
    callback?.close();
  }
}

/** A server's refusal says where to log in and for which scope. One that refuses only some calls gives none here. */
async function findChallenge(
  { environment, secrets }: Setup,
  name: string,
  config: RemoteMcpConfig,
): Promise<Challenge | undefined> {
  try {
    // With no data folder, an earlier login is not used.
    await countTools(new McpServer(name, config, { environment, secrets }));
    return undefined;
  } catch (error) {
    if (error instanceof Failure && error.cause instanceof LoginNeeded) return error.cause.challenge;
    throw error;
  }
}

async function countTools(server: McpServer): Promise<number> {
  await server.start();
  await server.close();
  return server.tools.length;
}

function showAddress(name: string, address: URL, { accept }: LoginCallback): void {
  if (!/^https?:$/.test(address.protocol)) throw new Error(`its login page is not on the web, but at ${address.href}`);
  stderr().write(
    `To log in to ${name}, open this address in a browser:\n\n${address.href}\n\n` +
      'If the browser is on another machine, it ends at a page that cannot load. Paste that address here.\n',
  );
  createInterface({ input: process.stdin }).on('line', (line) => {
    if (line.trim() && !accept(line)) stderr().write('That is not the whole address that this login ended at.\n');
  });
}
