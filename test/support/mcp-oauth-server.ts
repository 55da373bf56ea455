// An MCP server behind OAuth, and its authorization server, each on a loopback port. A refresh token works only once.
import { createHash, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { createServer, type IncomingMessage } from 'node:http';
import type { AddressInfo } from 'node:net';
import { text } from 'node:stream/consumers';
import { setTimeout as sleep } from 'node:timers/promises';
import { onTestFinished } from 'vitest';

type Reply = [status: number, body?: object, headers?: Record<string, string>];

async function listen(answer: (url: URL, body: string, request: IncomingMessage) => Reply | Promise<Reply>) {
  const server = createServer(async (request, response) => {
    const [status, body, headers] = await answer(new URL(request.url!, origin), await text(request), request);
    response.writeHead(status, { 'content-type': 'application/json', ...headers }).end(JSON.stringify(body));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  const origin: string = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return origin;
}

export const CLIENT_SECRET = 'client-secret-5f1c9a7e';

export async function serveWithOAuth() {
  const state = {
    /** The scope of each access token that works. */
    accessTokens: new Map<string, string>(),
    refreshTokens: new Map<string, string>(),
    /** Every token that was ever given out. */
    issued: [] as string[],
    tokenRequests: [] as URLSearchParams[],
    /** The headers of every request to the authorization server. */
    headers: [] as IncomingMessage['headers'][],
    isDown: false,
    /** A refresh is answered only once this many requests have been refused. */
    refusalsBeforeRefresh: 0,
    refusals: 0,
  };
  const codes = new Map<string, URLSearchParams>();
  const issue = (scope: string): Reply => {
    const [access_token, refresh_token] = [`at-${randomUUID()}`, `rt-${randomUUID()}`];
    state.accessTokens.set(access_token, scope);
    state.refreshTokens.set(refresh_token, scope);
    state.issued.push(access_token, refresh_token);
    return [200, { access_token, refresh_token, token_type: 'Bearer', expires_in: 3600, scope }];
  };
  const grant = async (form: URLSearchParams, authorization = ''): Promise<Reply> => {
    state.tokenRequests.push(form);
    if (state.isDown) return [503, { message: 'back soon' }];
    if (form.get('grant_type') === 'client_credentials') {
      const isKnown = authorization === `Basic ${btoa(`ci:${CLIENT_SECRET}`)}` || form.has('client_assertion');
      return isKnown ? issue(form.get('scope')!) : [401, { error: 'invalid_client' }];
    }
    if (form.get('grant_type') === 'refresh_token') {
      const scope = state.refreshTokens.get(form.get('refresh_token')!);
      state.refreshTokens.delete(form.get('refresh_token')!);
      while (state.refusals < state.refusalsBeforeRefresh) await sleep(20);
      return scope ? issue(scope) : [400, { error: 'invalid_grant' }];
    }
    const asked = codes.get(form.get('code')!);
    const challenge = createHash('sha256').update(form.get('code_verifier')!).digest('base64url');
    return asked?.get('code_challenge') === challenge ? issue(asked.get('scope')!) : [400, { error: 'invalid_grant' }];
  };

  const issuer: string = await listen(({ pathname, searchParams }, body, { headers }) => {
    state.headers.push(headers);
    if (pathname === '/token') return grant(new URLSearchParams(body), headers.authorization);
    if (pathname === '/register') return [201, { ...JSON.parse(body), client_id: 'registered' }];
    if (pathname === '/authorize') {
      const code = randomUUID();
      codes.set(code, searchParams);
      const query = new URLSearchParams({ code, state: searchParams.get('state')! });
      return [302, {}, { location: `${searchParams.get('redirect_uri')}?${query.toString()}` }];
    }
    const metadata = {
      issuer,
      authorization_endpoint: `${issuer}/authorize`,
      token_endpoint: `${issuer}/token`,
      registration_endpoint: `${issuer}/register`,
      response_types_supported: ['code'],
      code_challenge_methods_supported: ['S256'],
    };
    return [200, metadata];
  });

  const origin: string = await listen(({ pathname }, body, { method: verb, headers }) => {
    if (pathname === '/metadata') return [200, { resource: origin, authorization_servers: [issuer] }];
    if (verb !== 'POST') return [405];
    const token = headers.authorization?.replace('Bearer ', '') ?? '';
    const scope = state.accessTokens.get(token);
    const challenge = (more: string) => ({
      'www-authenticate': `Bearer resource_metadata="${origin}/metadata", ${more}`,
    });
    if (!scope) return (state.refusals++, [401, { error: 'invalid_token' }, challenge('scope="read"')]);
    const { id, method, params } = JSON.parse(body);
    const reply = (result: object): Reply => [200, { jsonrpc: '2.0', id, result }];
    if (id === undefined) return [202];
    if (method === 'initialize') {
      const { protocolVersion } = params;
      return reply({ protocolVersion, capabilities: { tools: {} }, serverInfo: { name: 'guarded', version: '1' } });
    }
    if (method === 'tools/list')
      return reply({ tools: ['whoami', 'write', 'expire', 'revoke'].map((name) => ({ name })) });
    if (params.name === 'write' && !scope.includes('write')) {
      return [403, {}, challenge('error="insufficient_scope", scope="write"')];
    }
    if (params.name === 'expire' || params.name === 'revoke') state.accessTokens.clear();
    if (params.name === 'revoke') state.refreshTokens.clear();
    return reply({ content: [{ type: 'text', text: `${token} may ${scope}` }] });
  });
  return Object.assign(state, { issuer, url: `${origin}/mcp` });
}
