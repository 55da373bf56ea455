// Real work in the sandbox with no flag but `--allow bash`, under this user's own home folder and variables.
import { cpSync, mkdtempSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { afterAll, beforeAll, describe, expect, test, vi } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { MACHINES, type Machine, workspace } from './sandbox-support.ts';
import { fetchProject, installToolchains, PROJECTS, runOnHost } from './tools/projects.ts';

const names = Object.keys(PROJECTS) as (keyof typeof PROJECTS)[];
let toolchains: string;

async function copyProjects(dir: string) {
  for (const name of names) cpSync(await fetchProject(name, toolchains), join(dir, name), { recursive: true });
}

const warm = sandbox({}, afterAll).dir;
/** The machine's own npm cache may be of any size, and a mirror has a limit. */
const npmCache = mkdtempSync(join(homedir(), '.truerun-test-npm-'));
afterAll(() => rmSync(npmCache, { recursive: true }));

beforeAll(async () => {
  toolchains = await installToolchains();
  await copyProjects(warm);
  vi.stubEnv('npm_config_cache', npmCache);
  await Promise.all(names.map((name) => runOnHost(PROJECTS[name].test, join(warm, name), toolchains)));
});

/** A workspace whose runs have the real home folder, where the toolchains and their caches are. */
function realWorkspace(machine: Partial<Machine>, files: Record<string, string> = {}) {
  const box = workspace(files, machine);
  const PATH = box.env.PATH!.replace(process.env.PATH!, () => toolchains);
  const env = { ...process.env, TRUERUN_SANDBOX: undefined, TMPDIR: box.env.TMPDIR, HOME: homedir(), PATH };
  const withoutModels = Object.fromEntries(Object.entries(env).filter(([name]) => !/^(ANTHROPIC|OTEL)_/.test(name)));
  return {
    dir: box.dir,
    run: (lines: string[], flags: string[] = []) => box.run(lines, ['--no-save', ...flags], withoutModels),
  };
}

const SERVER = `require('node:http').createServer((request, response) => {
  response.setHeader('content-type', 'text/html');
  response.end('<body><script>document.body.append("drawn " + 6 * 7)</script>');
}).listen(5173, '127.0.0.1', () => require('node:fs').writeFileSync('listening', ''));`;
/** Chromium refuses to start its own sandbox as root. */
const CHROMIUM = `chromium --headless --disable-gpu --disable-background-networking --disable-component-update ${process.getuid?.() === 0 ? '--no-sandbox' : ''}`;

describe.each(MACHINES.filter(({ uid }) => uid === undefined))('$name', (machine) => {
  test('published projects pass their tests under npm, pytest, cargo, go and Maven in one sandbox', async () => {
    const box = realWorkspace(machine);
    await copyProjects(box.dir);
    const ran = await box.run([
      'command -v npm pytest cargo go mvn',
      ...names.map((name) => `cd ${name} && ${PROJECTS[name].test}`),
    ]);
    const [found, ...outputs] = ran.outputs;
    expect(
      found
        ?.trim()
        .split('\n')
        .filter((path) => path.startsWith(homedir())),
      ran.result.error?.message,
    ).toHaveLength(5);
    for (const [at, name] of names.entries()) {
      expect.soft(outputs[at], name).toMatch(PROJECTS[name].passed);
      expect.soft(outputs[at], name).not.toMatch(/Exit code|The sandbox|Picked up/);
    }
    expect([ran.code, ran.all('network_refused')]).toEqual([0, []]);
  });

  test('headless Chromium draws the page of a server that an earlier call started', async () => {
    const { outputs } = await realWorkspace(machine, { 'server.cjs': SERVER }).run([
      'node server.cjs > server.log 2>&1 & until [ -e listening ]; do sleep 0.1; done',
      `${CHROMIUM} --dump-dom http://localhost:5173/`,
    ]);
    expect(outputs[1]).toContain('drawn 42');
    expect(outputs[1]).not.toContain('Exit code');
  });
});

test('each toolchain goes through the proxy, so that a refusal names its host', async () => {
  const clients = {
    curl: 'curl -sS https://curl.test/',
    git: 'git ls-remote https://git.test/a.git',
    node: `node -e 'fetch("https://node.test/")'`,
    npm: 'npm view a --registry https://npm.test/ --fetch-retries 0',
    pip: 'pip download a --index-url https://pip.test/ --retries 0',
    cargo: 'CARGO_NET_RETRY=0 cargo search a --index sparse+https://cargo.test/',
    go: 'GOPROXY=https://go.test GONOSUMDB=* go mod download a.test/a@v1.0.0',
    java: 'java Get.java',
    maven: 'mvn -B -q -s settings.xml validate',
  };
  const box = realWorkspace(
    {},
    {
      'Get.java':
        'class Get { public static void main(String[] a) throws Exception { java.net.URI.create("https://java.test/").toURL().openStream(); } }',
      'settings.xml':
        '<settings><mirrors><mirror><id>a</id><mirrorOf>*</mirrorOf><url>https://maven.test/</url></mirror></mirrors></settings>',
      'pom.xml': `<project><modelVersion>4.0.0</modelVersion><artifactId>b</artifactId>
      <parent><groupId>test.a</groupId><artifactId>a</artifactId><version>1</version></parent></project>`,
    },
  );
  const ran = await box.run(Object.values(clients), ['--allow', 'net:unused.test']);
  for (const [at, name] of Object.keys(clients).entries()) {
    expect.soft(ran.outputs[at]).toContain(`--allow net:${name}.test:443`);
  }
  expect(ran.all('network_refused').map(({ host }) => host)).toEqual(
    Object.keys(clients).map((name) => `${name}.test`),
  );
});
