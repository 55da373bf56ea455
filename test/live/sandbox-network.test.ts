// The `net` and `env` rules, from inside the sandbox. Every server is the test's own, on loopback.
import { expect, test } from 'vitest';
import { serve } from '../support/network.ts';
import { serveModel, truerun } from '../support/truerun.ts';
import { bash, bySession, config, done, resultsIn, task } from '../support/turns.ts';
import { workspace } from './sandbox-support.ts';

async function service() {
  const seen: string[] = [];
  const address = await serve((request, response) => {
    seen.push(request.url!);
    response.end('from the host');
  });
  const url = `http://${address}`;
  return { seen, url, port: Number(new URL(url).port) };
}

test('a refused connection is one event and no denial, and the model is told the rule', async () => {
  const ran = await workspace().run(
    ['curl -s http://a.test/; curl -s http://a.test/', 'curl -si http://a.test/', 'echo calm'],
    ['--allow', '*', '--fail-on-denial'],
  );
  expect(ran.all('network_refused')).toMatchObject([
    { host: 'a.test', port: 80, fix: expect.stringContaining('--allow net:a.test:80') },
  ]);
  expect(ran.result).toMatchObject({ exitCode: 0, denials: 0 });
  expect(ran.outputs[1]).toMatch(/^HTTP\/1.1 403 .*truerun's sandbox refused/s);
  expect(resultsIn(ran.requests.at(-1)).map((text) => text.split('--allow net:a.test:80').length - 1)).toEqual([
    1, 1, 0,
  ]);
});

test('the terminal shows a refused connection once', async () => {
  const server = await serveModel('anthropic', [bash('curl -sf https://a.test/'), done]);
  const { stderr } = await truerun(
    ['run', '-m', server.model, '--allow', 'bash', 'Go'],
    workspace().launch(server.env),
  );
  expect(stderr.match(/! The sandbox refused a connection to a.test:443.*--allow net:a.test:443/g)).toHaveLength(1);
});

test("a rule opens one port of the host's loopback, and a bare net opens none", async () => {
  const [open, shut] = await Promise.all([service(), service()]);
  const ran = await workspace().run(
    [
      `curl -s ${open.url}/a`,
      `curl -s http://localhost:${open.port}/b`,
      `curl -s ${shut.url}/c`,
      `curl -s --noproxy '' ${shut.url}/d`,
    ],
    ['--allow', `net:localhost:${open.port}`, '--allow', 'net'],
  );
  expect([open.seen, shut.seen]).toEqual([['/a', '/b'], []]);
  expect(ran.outputs[3]).toMatch(/not public.*--allow net:127.0.0.1:\d+/);
});

test("a rule in config opens a host, by way of the host's own proxy, also for an agent that lists its tools", async () => {
  const [upstream, open, shut] = await Promise.all([service(), service(), service()]);
  const get = ({ port }: { port: number }) => `curl -s --noproxy '' http://localhost:${port}/`;
  const server = await serveModel(
    'anthropic',
    bySession({
      Go: [task('Fetch', { subagent_type: 'fetcher' }), done],
      Fetch: [bash(`${get(open)}; ${get(shut)}; env | grep -c hunter2`), done],
    }),
  );
  const settings = {
    permission: { bash: 'allow', net: { [`localhost:${open.port}`]: 'allow' } },
    agent: { fetcher: { description: 'Fetches', tools: 'Bash' } },
  };
  const env = {
    ...server.env,
    ...config(settings),
    HTTP_PROXY: upstream.url.replace('//', '//me:hunter2@'),
    NO_PROXY: '127.0.0.1',
  };
  const { code, stderr } = await truerun(['run', '-m', server.model, 'Go'], workspace().launch(env));
  expect([code, upstream.seen], stderr).toEqual([0, [`http://localhost:${open.port}/`]]);
  expect(server.requests.flatMap(resultsIn).join()).toMatch(/from the host.*refused.*\n0\n/s);
});

test('a variable is let in by its name or a pattern, and its credential is masked', async () => {
  const env = {
    NPM_TOKEN: 'npm-7c1d90e2b45f',
    GH_TOKEN: 'gh-3e8a61f07d92',
    APP_TOKEN: 'app-5b2c47d8e901',
    OPENAI_API_KEY: 'sk-9f4e2a6c1b83',
    COLOUR: 'red',
  };
  const line = `for name in ${Object.keys(env).join(' ')} TMPDIR; do echo "\${!name:-absent}"; done`;
  const see = async (...flags: string[]) =>
    (await workspace().run([line], flags, env)).outputs[0]!.split('\n').slice(0, 6).join(' ');
  expect(await see('--allow', '*')).toBe('absent absent absent absent red absent');
  expect(await see('--allow', 'env:NPM_TOKEN', '--allow', 'env:APP_*', '--deny', 'env:COLOUR')).toBe(
    '[masked] absent [masked] absent absent absent',
  );
  expect(await see('--allow', 'env')).toBe('[masked] [masked] [masked] absent red absent');
  expect(await see('--allow', 'env:OPENAI_API_KEY')).toBe('absent absent absent [masked] red absent');
});

test('doctor runs a command in the sandbox', async () => {
  const { code, stdout } = await truerun(['doctor', '-m', 'script/demo'], workspace().launch());
  expect([code, stdout]).toEqual([0, expect.stringMatching(/^ok +sandbox +\S+bwrap ran a command/)]);
});

test('a flag that only the sandbox can enforce is refused when commands would run without one', async () => {
  const ran = await workspace().run(['true'], ['--sandbox', 'off', '--deny', 'net']);
  expect([ran.code, ran.requests, ran.result.error?.message]).toEqual([
    2,
    [],
    expect.stringContaining('--deny net needs the sandbox'),
  ]);
});
