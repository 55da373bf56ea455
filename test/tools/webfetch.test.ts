import { once } from 'node:events';
import { createServer, type RequestListener } from 'node:http';
import type { AddressInfo } from 'node:net';
import { gzipSync } from 'node:zlib';
import { expect, onTestFinished, test } from 'vitest';
import { Secrets } from '../../src/core/secrets.ts';
import { webFetch } from '../../src/net/fetch.ts';
import { Failure } from '../../src/protocol/failure.ts';
import type { Access, ToolContext } from '../../src/tools/tool.ts';
import { webfetch } from '../../src/tools/webfetch.ts';

async function site(listener: RequestListener) {
  const server = createServer(listener).listen(0, '127.0.0.1');
  await once(server, 'listening');
  onTestFinished(() => server.close().closeAllConnections());
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}

const page = (type: string, body: string | Buffer, status = 200, headers = {}) =>
  site((_, response) => response.writeHead(status, { 'content-type': type, ...headers }).end(body));

const get = async (input: object, context: Partial<ToolContext> = {}) =>
  webfetch.run(webfetch.parse(input), {
    signal: new AbortController().signal,
    authorize: async () => {},
    secrets: new Secrets(),
    ...context,
  } as ToolContext);

const failure = (reason: string, message: RegExp) => ({ reason, message: expect.stringMatching(message) });

test('HTML comes as Markdown with whole links, as bare text, or as it is', async () => {
  const html = `<style>p{}</style><h1>Guide</h1><script>track()</script><p>See <a href="/api">the <b>API</b></a> for max_size.
    <img alt="dot" src="data:image/png;base64,AAAA"><table><tr><th>a<th>b<tr><td>1<td>2</table><pre><code>x = 1</code></pre>`;
  const url = await page('text/html', html);
  const table = '| a | b |\n| 1 | 2 |';
  expect((await get({ url })).output).toBe(
    `# Guide\n\nSee [the **API**](${url}/api) for max_size. dot\n\n${table}\n\n\`\`\`\nx = 1\n\`\`\``,
  );
  expect((await get({ url, format: 'text' })).output).toMatch(/^Guide\n\nSee the API for max_size.\s+\| a[^`]+x = 1$/);
  expect((await get({ url, format: 'html' })).output).toBe(html);
});

test.each([
  ['text/plain; charset="ISO-8859-1"', Buffer.from('café', 'latin1')],
  ['text/html', Buffer.from('<meta charset="iso-8859-1">café', 'latin1')],
  ['text/plain; charset=utf-16le', Buffer.from('\ufeffcafé', 'utf16le')],
  ['text/plain; charset=nonsense', Buffer.from('\ufeffcafé')],
  [';;', Buffer.from('café')],
])('text sent as %s is decoded', async (type, body) => {
  expect((await get({ url: await page(type, body) })).output).toBe('café');
});

test('an image is known by its bytes, and other binary data is named', async () => {
  const png = Buffer.from('\x89PNG\r\n\x1a\n\0', 'latin1');
  expect((await get({ url: await page('image/jpeg', png) })).media).toEqual([
    { mediaType: 'image/png', data: png.toString('base64') },
  ]);
  await expect(get({ url: await page('image/png', 'PK\0\0') })).rejects.toMatchObject(
    failure('tool_error', /4 bytes are neither/),
  );
});

test('an error status fails with what the server said', async () => {
  await expect(get({ url: await page('text/html', '<p>Gone fishing', 404) })).rejects.toMatchObject(
    failure('tool_error', /HTTP 404.\nGone fishing/),
  );
});

test('each redirect needs leave before it is followed, and a loop ends', async () => {
  const visited: string[] = [];
  const url = await site((request, response) => {
    visited.push(request.url!);
    response
      .writeHead(302, {
        location: { '/': '/a', '/a': '/private', '/ftp': 'ftp://127.0.0.1/' }[request.url!] ?? '/loop',
      })
      .end();
  });
  const denied = new Failure('tool_denied', 'no');
  const authorize = async ([access]: Access[]) => {
    if (access!.patterns[0] === `${url}/private`) throw denied;
  };
  await expect(get({ url }, { authorize })).rejects.toBe(denied);
  expect(visited).toEqual(['/', '/a']);
  await expect(get({ url: `${url}/loop` })).rejects.toMatchObject(failure('tool_error', /10 redirects/));
  await expect(get({ url: `${url}/ftp` })).rejects.toMatchObject(failure('tool_error', /redirects, but/));
});

test('rules see the URL as it will be sent, and only web URLs pass', () => {
  expect(webfetch.access({ url: 'HTTP://LocalHost:80/docs/../a b#top' }, '/')).toEqual([
    { permission: 'webfetch', patterns: ['http://localhost/a%20b'] },
  ]);
  for (const url of ['file:///notes.txt', 'data:,x', 'localhost/docs', '', 'http://docs@localhost/']) {
    expect(() => webfetch.access({ url }, '/')).toThrow(/is not a whole http/);
  }
});

test('size is limited after decompression, and long text is cut', async () => {
  const zipped = (size: number) =>
    page('text/plain', gzipSync(Buffer.alloc(size, 'a')), 200, { 'content-encoding': 'gzip' });
  expect((await get({ url: await zipped(5 * 2 ** 20) })).output).toMatch(/^a{51200}\n\[Cut/);
  await expect(get({ url: await zipped(5 * 2 ** 20 + 1) })).rejects.toMatchObject(
    failure('tool_error', /larger than 5 MiB/),
  );
});

test('only the start of a huge page is converted', async () => {
  const { output } = await get({ url: await page('text/html', `<p>start${'<meta>'.repeat(200_000)}end`) });
  expect(output).toBe('start\n[Cut after 20000 HTML elements.]');
});

test('a body that stalls times out, and an abort keeps its cause', async () => {
  const controller = new AbortController();
  const cause = new Failure('interrupted', 'SIGINT');
  const url = await site((request, response) =>
    response.write('a', () => request.url === '/abort' && controller.abort(cause)),
  );
  await expect(get({ url, timeout: 0.05 })).rejects.toMatchObject(failure('tool_timeout', /0.05 s/));
  await expect(get({ url: `${url}/abort` }, { signal: controller.signal })).rejects.toBe(cause);
});

test('webFetch gives a real Response, and cancelling its body closes the connection', async () => {
  let closed: Promise<unknown> | undefined;
  const url = await site((request, response) => {
    if (request.method === 'DELETE') return response.writeHead(204).end();
    if (request.method === 'GET') return ((closed = once(response, 'close')), response.write('endless'));
    return request.pipe(
      response.writeHead(201, { 'x-type': request.headers['content-type'], 'set-cookie': ['a=1', 'b=2'] }),
    );
  });
  const response = await webFetch(new Request(url, { method: 'POST', body: new URLSearchParams({ q: 'é' }) }));
  expect(response).toBeInstanceOf(Response);
  expect([response.status, response.url, await response.text()]).toEqual([201, `${url}/`, 'q=%C3%A9']);
  expect(response.headers.get('x-type')).toContain('urlencoded');
  expect(response.headers.getSetCookie()).toEqual(['a=1', 'b=2']);
  expect((await webFetch(url, { method: 'DELETE' })).body).toBeNull();
  await (await webFetch(url)).body!.cancel();
  await closed;
});

test('a key is masked before a page or an error page is cut', async () => {
  const secrets = new Secrets();
  secrets.add('sk-0123456789abcdefghijklmnop');
  const body = `${'a'.repeat(51_180)}sk-0123456789abcdefghijklmnop${'b'.repeat(99)}`;
  expect((await get({ url: await page('text/plain', body) }, { secrets })).output).toContain('a[masked]b');
  const url = await page('text/plain', body, 500);
  await expect(get({ url }, { secrets })).rejects.toMatchObject({
    code: '500',
    message: expect.stringContaining('[Cut'),
  });
});

test('a page that is not the UTF-8 that it should be is pointed out', async () => {
  const url = await page('text/plain', Buffer.from('café', 'latin1'));
  expect((await get({ url })).output).toMatch(/^\[.*not valid UTF-8.*\]\ncaf\ufffd$/);
});
