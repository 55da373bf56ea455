// Real repositories, served by a real `git http-backend` on loopback.
import { execFileSync, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdirSync, writeFileSync } from 'node:fs';
import { createServer, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { dirname, join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { onTestFinished } from 'vitest';
import { sandbox } from './sandbox.ts';

const identity = ['-c', 'user.name=Test', '-c', 'user.email=test@example.com'];

export function git(cwd: string, args: string[], input?: string | Buffer) {
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
  return execFileSync('git', [...identity, ...args], { cwd, env, input, encoding: 'utf8', stdio: 'pipe' }).trim();
}

/** Returns true if it has dealt with the request. */
type Intercept = (request: IncomingMessage, response: ServerResponse) => unknown;

export async function gitHost() {
  const { dir: root } = sandbox();
  const server = createServer(async (request, response) => {
    host.requests.push(request.url!);
    if (await host.intercept?.(request, response)) return;
    const [PATH_INFO, QUERY_STRING = ''] = request.url!.split('?');
    const { method, headers } = request;
    const backend = spawn('git', ['http-backend'], {
      stdio: ['pipe', 'pipe', 'ignore'],
      env: {
        PATH: process.env.PATH,
        GIT_PROJECT_ROOT: root,
        GIT_HTTP_EXPORT_ALL: '1',
        PATH_INFO,
        QUERY_STRING,
        REQUEST_METHOD: method,
        CONTENT_TYPE: headers['content-type'],
        HTTP_CONTENT_ENCODING: headers['content-encoding'],
        GIT_PROTOCOL: headers['git-protocol'] as string | undefined,
      },
    });
    request.pipe(backend.stdin.on('error', () => {}));
    const output = await buffer(backend.stdout);
    const end = output.indexOf('\r\n\r\n');
    const lines = output.subarray(0, end).toString().split('\r\n');
    const { Status = '200', ...fields } = Object.fromEntries(lines.map((line) => line.split(': ')));
    response.writeHead(parseInt(Status), fields).end(output.subarray(end + 4));
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const origin = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  const stop = () => server.close().closeAllConnections();
  onTestFinished(stop);

  /** Makes a repository with one commit on `main`. */
  function create(name: string, files: Record<string, string>, ...initOptions: string[]) {
    const dir = join(root, name);
    git(root, ['init', '-q', '-b', 'main', ...initOptions, name]);
    const commit = (changed: Record<string, string>) => {
      for (const [path, text] of Object.entries(changed)) {
        mkdirSync(dirname(join(dir, path)), { recursive: true });
        writeFileSync(join(dir, path), text);
      }
      git(dir, ['add', '-A']);
      git(dir, ['commit', '-qm', 'Change files']);
      return git(dir, ['rev-parse', 'HEAD']);
    };
    return { url: `${origin}/${name}`, dir, commit, first: commit(files), git: (...args: string[]) => git(dir, args) };
  }

  const host = { root, origin, create, stop, requests: [] as string[], intercept: undefined as Intercept | undefined };
  return host;
}
