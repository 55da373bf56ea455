// What a plain run loads decides how fast it starts.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { apiKey, wires } from '../support/model-server.ts';
import { says, serveOllama } from '../support/ollama.ts';
import { sandbox } from '../support/sandbox.ts';
import { play, program, run, serveModel } from '../support/truerun.ts';

const SPY = `
const vm = require('node:vm');
const chunks = [];
vm.Script = class extends vm.Script {
  constructor(source, options) {
    super(source, options);
    if (options?.cachedData) chunks.push({ size: source.length, bytes: Buffer.byteLength(source), compiled: this.cachedDataRejected });
  }
};
process.on('exit', () => {
  const builtIn = process.moduleLoadList.map((name) => name.replace('NativeModule ', ''));
  const packages = Object.keys(require.cache).filter((path) => path.includes('node_modules'));
  require('node:fs').writeFileSync('loaded.json', JSON.stringify({ chunks, builtIn, packages }));
});`;

/** The main chunk, the SDK's utilities and one adapter, with about 1% to spare. */
const MAX_KB = { google: 820, anthropic: 795, openai: 875, 'openai-compatible': 620 };

test.each(wires)('a plain run on %s loads only what it needs, from bytecode', async (wire) => {
  const box = sandbox({ 'spy.cjs': SPY });
  const turns = [{ calls: [{ name: 'read', input: { filePath: 'spy.cjs' } }] }, { text: 'Done.' }];
  const options = { box, env: { NODE_OPTIONS: `--require ${join(box.dir, 'spy.cjs')}` } };
  // The first run fills the cache.
  await play(wire, turns, [], options);
  const { code } = await play(wire, turns, [], options);
  const { chunks, builtIn, packages } = JSON.parse(box.read('loaded.json'));

  expect(code).toBe(0);
  expect(builtIn.filter((name) => /undici|^(crypto|tls|https|http2|worker_threads|readline)$/.test(name))).toEqual([]);
  expect(packages).toEqual([]);
  expect(chunks.map(({ compiled }) => compiled)).toEqual(chunks.map(() => false));
  // One character beyond ASCII would double the memory that a chunk's source takes.
  expect(chunks.filter(({ size, bytes }) => size !== bytes)).toEqual([]);
  const kb = chunks.reduce((sum, { size }) => sum + size, 0) / 1024;
  expect(kb).toBeGreaterThan(MAX_KB[wire] / 2);
  expect(kb).toBeLessThan(MAX_KB[wire]);
});

test.each([
  ['openrouter/any', 'openai-compatible', 'OPENROUTER'],
  ['azure/any', 'openai', 'AZURE'],
] as const)("a plain run on %s does not load Node's own fetch", async (model, wire, prefix) => {
  const box = sandbox({ 'spy.cjs': SPY });
  const { url } = await serveModel(wire, [{ text: 'Done.' }]);
  const env = { [`${prefix}_API_KEY`]: apiKey, [`${prefix}_BASE_URL`]: url, NODE_OPTIONS: '--require ./spy.cjs' };
  expect((await run(['-m', model, 'Do the task'], { box, env })).code).toBe(0);
  expect(JSON.parse(box.read('loaded.json')).builtIn.filter((name) => name.includes('undici'))).toEqual([]);
});

test('nor does one on Ollama', async () => {
  const box = sandbox({ 'spy.cjs': SPY });
  const { address } = await serveOllama([says('Done.')]);
  const env = { OLLAMA_HOST: address, NODE_OPTIONS: '--require ./spy.cjs' };
  expect((await run(['-m', 'ollama/chat', 'Do the task'], { box, env })).code).toBe(0);
  expect(JSON.parse(box.read('loaded.json')).builtIn.filter((name) => name.includes('undici'))).toEqual([]);
});

test('the build leaves a command that runs by itself', () => {
  expect(execFileSync(program, ['--version'], { encoding: 'utf8' })).toMatch(/^\d+\.\d+\.\d+\n$/);
});
