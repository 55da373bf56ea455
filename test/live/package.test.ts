// Installs the package as users do, outside the checkout, and uses each of its interfaces there.
import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { text } from 'node:stream/consumers';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { checked, parseEvents, serveModel } from '../support/truerun.ts';

const checkout = fileURLToPath(new URL('../..', import.meta.url));
const exec = promisify(execFile);
/** What npm sets for its scripts would point the inner npm back at the checkout. */
const npmEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_(local_|global_)?prefix|package|lifecycle)/.test(name)),
);
const npm = (cwd: string, ...args: string[]) =>
  exec('npm', [...args, '--loglevel=error', '--no-audit', '--no-fund'], { cwd, env: npmEnv });

async function useCommand(box: Sandbox, truerun: string) {
  const model = await serveModel('anthropic', [
    { calls: [{ name: 'grep', input: { pattern: 'teh' } }] },
    { calls: [{ name: 'edit', input: { filePath: 'note.txt', oldString: 'teh', newString: 'the' } }] },
    { calls: [{ name: 'bash', input: { command: 'cat note.txt' } }] },
    { text: 'Fixed.' },
  ]);
  const bodies: string[] = [];
  const collector = createServer(
    (request, response) => void text(request).then((body) => (bodies.push(body), response.end('{}'))),
  );
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => void collector.close());
  const OTEL_EXPORTER_OTLP_ENDPOINT = `http://127.0.0.1:${(collector.address() as AddressInfo).port}`;
  const options = { cwd: box.dir, env: { ...box.env, ...model.env, OTEL_EXPORTER_OTLP_ENDPOINT } };

  box.write('note.txt', 'teh end');
  const { stdout } = await exec(
    truerun,
    ['run', '--no-stdin', '--print-logs', '--format=json', '--allow=bash', '-m', model.model, 'Fix it'],
    options,
  );
  const { all, result } = checked(parseEvents(stdout), 0);
  expect(all('tool_use').map(({ part }) => part.state.output)).toMatchObject([
    expect.stringContaining('note.txt'),
    expect.any(String),
    'the end',
  ]);
  expect(bodies.join()).toContain(result.spanID);

  const agent = spawn(truerun, ['acp', '-m', 'script/ok'], options);
  const frames = createInterface({ input: agent.stdout })[Symbol.asyncIterator]();
  const ask = async (method: string, params: object) => {
    agent.stdin.write(`${JSON.stringify({ jsonrpc: '2.0', id: method, method, params })}\n`);
    for (;;) {
      const frame = JSON.parse((await frames.next()).value);
      if (frame.id === method) return frame.result;
    }
  };
  await ask('initialize', { protocolVersion: 1, clientCapabilities: {} });
  const { sessionId } = await ask('session/new', { cwd: box.dir, mcpServers: [] });
  expect(await ask('session/prompt', { sessionId, prompt: [{ type: 'text', text: 'Hi' }] })).toMatchObject({
    stopReason: 'end_turn',
  });
  agent.stdin.end();
  expect(await once(agent, 'close')).toEqual([0, null]);
}

/** Type-checks and runs the examples of docs/library.md. */
async function useLibrary(box: Sandbox) {
  const doc = readFileSync(join(checkout, 'docs/library.md'), 'utf8');
  const names = [...doc.matchAll(/```ts\n(.*?)```/gs)].map(([, source], index) => {
    box.write(`example-${index}.ts`, source!);
    return `example-${index}`;
  });
  box.write(
    'wrong.ts',
    "import { run } from 'truerun';\n// @ts-expect-error\nrun({ maxTurn: 1 });\n// @ts-expect-error\n(await run({}).result).exitCode.length;\n",
  );
  const compilerOptions = { strict: true, module: 'nodenext', target: 'es2023', types: ['node'], skipLibCheck: false };
  box.write('tsconfig.json', JSON.stringify({ compilerOptions }));
  await exec(join(checkout, 'node_modules/.bin/tsc'), [], { cwd: box.dir }).catch((error) => expect.fail(error.stdout));
  const outputs = [];
  for (const name of names)
    outputs.push((await exec(process.execPath, [`${name}.js`], { cwd: box.dir, env: box.env })).stdout);
  expect(outputs).toEqual([
    expect.stringContaining('glob completed'),
    'completed\n',
    expect.stringMatching(/MALFORMED.*\nwhole 1\n/),
  ]);
}

async function useAsDependency(source: string) {
  const box = sandbox({ 'package.json': '{"type": "module"}' });
  await npm(box.dir, 'install', source, 'zod', '@types/node@22');
  await useLibrary(box);
  await useCommand(box, join(box.dir, 'node_modules/.bin/truerun'));
}

test("npm pack's tarball holds only what runs, and all of it works", async () => {
  const { root } = sandbox();
  const [{ filename, files }] = JSON.parse((await npm(checkout, 'pack', '--json', '--pack-destination', root)).stdout);
  const needed = /^(dist\/.*\.(c?js|d\.ts)|package\.json|README\.md|src\/model\/prices\/LICENSE)$/;
  expect(files.map(({ path }) => path).filter((path) => !needed.test(path))).toEqual([]);
  await useAsDependency(join(root, filename));
});

test('a git URL works as a dependency', () => useAsDependency(`git+file://${checkout}`));

test('a git URL installs the command, and without --install-links says so rather than leave a dead link', async () => {
  const box = sandbox();
  const install = ['install', '--global', '--prefix', join(box.root, 'global'), `git+file://${checkout}`];
  await expect(npm(box.dir, ...install)).rejects.toThrow('Add --install-links');
  await npm(box.dir, ...install, '--install-links');
  await useCommand(box, join(box.root, 'global/bin/truerun'));
});
