import { execFile, spawn } from 'node:child_process';
import { once } from 'node:events';
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { type AddressInfo, connect, createServer } from 'node:net';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { chatModel, collector, conda, jaeger, llamaCpp } from './install.ts';

const host = '127.0.0.1';
const startTimeoutMs = 300_000;
const stopTimeoutMs = 5000;

export interface Service {
  pid: number;
  /** What the program has printed so far. */
  log(): string;
  /** Resolves once the process is gone, and is safe to call again. */
  stop(signal?: NodeJS.Signals): Promise<void>;
}

const handedOut = new Set<number>();

export async function freePort(): Promise<number> {
  const server = createServer().listen(0, host);
  await once(server, 'listening');
  const { port } = server.address() as AddressInfo;
  await once(server.close(), 'close');
  // The system may offer a port again before the program that it is meant for has bound it.
  if (handedOut.has(port)) return freePort();
  handedOut.add(port);
  return port;
}

const freeAddress = async () => `${host}:${await freePort()}`;

export async function answers(url: string, init?: RequestInit): Promise<boolean> {
  const response = await fetch(url, { ...init, signal: AbortSignal.timeout(2000) });
  await response.arrayBuffer();
  return response.ok;
}

const acceptsOtlp = (url: string) =>
  answers(`${url}/v1/traces`, { method: 'POST', headers: { 'content-type': 'application/json' }, body: '{}' });

/** The program gets only `env`, so that the user's own OTEL_ and proxy settings cannot send its traffic elsewhere. */
export async function start(
  command: string,
  args: string[],
  env: object,
  ready: () => Promise<boolean>,
): Promise<Service> {
  const child = spawn(command, args, { env: { ...env }, stdio: ['ignore', 'pipe', 'pipe'] });
  await once(child, 'spawn');
  let log = '';
  for (const stream of [child.stdout, child.stderr]) stream.setEncoding('utf8').on('data', (text) => (log += text));
  const kill = () => child.kill('SIGKILL');
  process.once('exit', kill);
  let running = true;
  const closed = once(child, 'close').then(() => {
    running = false;
    process.off('exit', kill);
  });

  async function stop(signal: NodeJS.Signals = 'SIGTERM'): Promise<void> {
    child.kill(signal);
    const timer = setTimeout(kill, stopTimeoutMs);
    await closed;
    clearTimeout(timer);
  }

  const deadline = Date.now() + startTimeoutMs;
  while (!(await ready().catch(() => false))) {
    if (!running || Date.now() > deadline) {
      await stop('SIGKILL');
      throw new Error(`${command} did not become ready:\n${log.slice(-4000)}`);
    }
    await sleep(50);
  }
  return { pid: child.pid!, log: () => log, stop };
}

/** The model is too small to decide on a tool call, but it copies one, which llama.cpp then sends as a real call. */
export const toolCallPrompt = (name: string, input: Record<string, string>) => {
  const fields = Object.entries(input).map((pair) => pair.map((text) => JSON.stringify(text)).join(': '));
  return `Repeat this exactly: <tool_call>{"name": "${name}", "arguments": {${fields.join(', ')}}}</tool_call>`;
};

/** llama.cpp's server. `url` ends in /v1, and `env` and `model` point truerun at it. */
export async function startLlama(extraArgs: string[] = []) {
  const port = await freePort();
  const url = `http://${host}:${port}/v1`;
  const args = ['--model', await chatModel(), '--alias', 'chat', '--host', host, '--port', String(port)];
  // One thread: llama.cpp's workers spin while they wait for each other, which is very slow on a busy host.
  args.push('--threads', '1', '--parallel', '1', '--ctx-size', '8192', '--temp', '0', '--jinja');
  args.push('--chat-template-file', fileURLToPath(new URL('chat.jinja', import.meta.url)), ...extraArgs);
  const service = await start(join(await llamaCpp(), 'llama-server'), args, {}, () => answers(`${url}/health`));
  const env = { OPENAI_COMPATIBLE_BASE_URL: url, OPENAI_COMPATIBLE_API_KEY: 'unused-local-key' };
  return { ...service, url, env, model: 'openai-compatible/chat' };
}

/**
 * The model's own template drops tools, and this one lets Ollama parse a call. It names only `read` and leaves out the
 * system prompt, since any change of wording there would change what so small a model does.
 */
const ollamaTemplate = `{{- if .Tools }}<|im_start|>system
You can call these functions: read<|im_end|>
{{ end }}{{- range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ if eq .Role "tool" }}user{{ else }}{{ .Role }}{{ end }}
{{ .Content }}{{ if .ToolCalls }}<tool_call>{{ range .ToolCalls }}{"name": "{{ .Function.Name }}", "arguments": {{ .Function.Arguments }}}{{ end }}</tool_call>{{ end }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
`;

/** Ollama with the model `chat`, whose default window is `window` tokens. `address` is host:port. */
export async function startOllama(version: string, window: number) {
  const binary = join(await conda(`ollama=${version}=cpu*`), 'ollama');
  const [address, home] = [await freeAddress(), await mkdtemp(join(tmpdir(), 'truerun-ollama-'))];
  const env = { HOME: home, OLLAMA_HOST: address, OLLAMA_CONTEXT_LENGTH: String(window), OLLAMA_NO_CLOUD: '1' };
  const parameters = 'PARAMETER num_thread 1\nPARAMETER temperature 0';
  await writeFile(
    join(home, 'Modelfile'),
    `FROM ${await chatModel()}\n${parameters}\nTEMPLATE """${ollamaTemplate}"""`,
  );
  const service = await start(binary, ['serve'], env, () => answers(`http://${address}/api/version`));
  await promisify(execFile)(binary, ['create', 'chat'], { cwd: home, env });
  return {
    ...service,
    address,
    async stop(signal?: NodeJS.Signals) {
      await service.stop(signal);
      await rm(home, { recursive: true, force: true });
    },
  };
}

/** Jaeger with storage in memory. `url` is the query API, `otlpUrl` takes OTLP over HTTP, and `grpc` is host:port. */
export async function startJaeger() {
  const [query, http, grpc] = [await freeAddress(), await freeAddress(), await freeAddress()];
  // The built-in configuration takes a dozen fixed ports.
  const config = {
    extensions: {
      jaeger_storage: { backends: { memory: { memory: { max_traces: 10_000 } } } },
      jaeger_query: {
        storage: { traces: 'memory' },
        http: { endpoint: query },
        grpc: { endpoint: await freeAddress() },
      },
    },
    receivers: { otlp: { protocols: { http: { endpoint: http }, grpc: { endpoint: grpc } } } },
    exporters: { jaeger_storage_exporter: { trace_storage: 'memory' } },
    service: {
      extensions: ['jaeger_storage', 'jaeger_query'],
      pipelines: { traces: { receivers: ['otlp'], exporters: ['jaeger_storage_exporter'] } },
      telemetry: { metrics: { level: 'none' } },
    },
  };
  const url = `http://${query}`;
  const otlpUrl = `http://${http}`;
  // Jaeger traces its own queries unless it is told not to.
  const env = { OTEL_TRACES_SAMPLER: 'always_off', OTEL_EXPORTER_OTLP_ENDPOINT: `http://${grpc}` };
  const ready = async () => (await answers(`${url}/api/services`)) && acceptsOtlp(otlpUrl);
  const service = await start(await jaeger(), [`--config=yaml:${JSON.stringify(config)}`], env, ready);
  return { ...service, url, otlpUrl, grpc };
}

/** A collector with the committed configuration. Metrics and logs that it receives are printed in full to `log()`. */
export async function startCollector(backend: { grpc: string }) {
  const [http, grpc] = [await freeAddress(), await freeAddress()];
  const config = fileURLToPath(new URL('../../../otel-collector/config.yaml', import.meta.url));
  const env = {
    COLLECTOR_HTTP: http,
    COLLECTOR_GRPC: grpc,
    JAEGER_GRPC: backend.grpc,
    COLLECTOR_VERBOSITY: 'detailed',
  };
  const url = `http://${http}`;
  const service = await start(await collector(), [`--config=file:${config}`], env, () => acceptsOtlp(url));
  return { ...service, url, grpcUrl: `http://${grpc}` };
}

/** Valkey with every write synced to its append-only file. `stop` also removes the data. */
export async function startValkey() {
  const binary = join(await conda('valkey-server=9.1.0'), 'valkey-server');
  const port = await freePort();
  const dir = await mkdtemp(join(tmpdir(), 'truerun-valkey-'));
  const settings = { bind: host, port, dir, appendonly: 'yes', appendfsync: 'always', save: '' };
  const args = Object.entries(settings).flatMap(([name, setting]) => [`--${name}`, String(setting)]);
  // The port opens before the file is loaded, and until then the answer is an error.
  async function ready(): Promise<boolean> {
    const socket = connect(port, host);
    try {
      socket.write('PING\r\n');
      return String(await once(socket, 'data', { signal: AbortSignal.timeout(2000) })).startsWith('+PONG');
    } finally {
      socket.destroy();
    }
  }

  let service = await start(binary, args, {}, ready);
  return {
    url: `redis://${host}:${port}`,
    port,
    dir,
    get pid() {
      return service.pid;
    },
    log: () => service.log(),
    /** Ends the process as a crash would, and keeps the data. */
    kill: () => service.stop('SIGKILL'),
    /** Starts again on the same port and data, after a crash if it is still running. */
    async restart() {
      await service.stop('SIGKILL');
      service = await start(binary, args, {}, ready);
    },
    async stop(signal?: NodeJS.Signals) {
      await service.stop(signal);
      await rm(dir, { recursive: true, force: true });
    },
  };
}

/** Starts the Prometheus on PATH with this config file, and keeps its data beside it. */
export async function startPrometheus(config: string) {
  const address = await freeAddress();
  const url = `http://${address}`;
  const args = [`--config.file=${config}`, `--storage.tsdb.path=${config}.data`, `--web.listen-address=${address}`];
  return { url, ...(await start('prometheus', args, { PATH: process.env.PATH }, () => answers(`${url}/-/ready`))) };
}
