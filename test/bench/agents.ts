// How to start each agent headless against the loopback model server.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import type { AgentName } from '../live/tools.ts';
import { apiKey, type ModelServer, type Turn, type Wire, wires } from '../support/model-server.ts';

export interface Agent {
  name: string;
  ours: boolean;
  wire: Wire;
  /** Start-up time that is its Node build's fault and not its own. */
  handicapMs?: number;
  version: string;
  read(path: string): NonNullable<Turn['calls']>[number];
  /** A call that runs a shell line in its sandbox. Absent if it has none, or none that is on by default. */
  shell?: (line: string) => NonNullable<Turn['calls']>[number];
  /** The variables that let it do so. */
  shellEnv?: Record<string, string>;
  /** One retry at most, so that the truth table does not wait for back-off. */
  launch(server: ModelServer, home: string, prompt: string): { command: string[]; env: Record<string, string> };
  /** Where its events go, if it is wrapped. */
  eventsFile?: (home: string) => string;
  /** What turns export on, beside the usual variables. Absent if it cannot export traces. */
  exporting?: (home: string, endpoint: string) => Record<string, string>;
}

const program = fileURLToPath(new URL('../../dist/truerun.cjs', import.meta.url));

export const truerun: Agent[] = wires.map((wire) => ({
  name: `truerun (${wire})`,
  ours: true,
  wire,
  version: versionOf([process.execPath, program]),
  read: (filePath) => ({ name: 'read', input: { filePath } }),
  shell: (command) => ({ name: 'bash', input: { command } }),
  shellEnv: { TRUERUN_SANDBOX: 'on', TRUERUN_PERMISSION: '{"bash": "allow"}' },
  launch: (server, _home, prompt) => ({
    command: [process.execPath, program, 'run', '--format', 'json', '--max-retries', '1', '-m', server.model, prompt],
    env: server.env,
  }),
  exporting: () => ({}),
}));

function versionOf([file, ...args]: string[]): string {
  return /\d+\.\d+\.\d+/.exec(execFileSync(file!, [...args, '--version'], { encoding: 'utf8', stdio: 'pipe' }))![0];
}

export function installed(name: string): string | undefined {
  return (process.env.PATH ?? '')
    .split(delimiter)
    .map((folder) => join(folder, name))
    .find(existsSync);
}

function put(path: string, text: string, flag = 'w'): void {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text, { flag });
}

function emptyStartMs(node: string): number {
  const times = Array.from({ length: 15 }, () => {
    const start = performance.now();
    execFileSync(node, ['-e', '0'], { env: {} });
    return performance.now() - start;
  });
  return times.toSorted((a, b) => a - b)[7]!;
}

const PEERS: Record<AgentName, (path: string) => Omit<Agent, 'name' | 'ours'>> = {
  pi(path) {
    // pi needs Node 22. If that is a slower build than ours, the difference is taken off its times.
    const node = process.env.BENCH_PI_NODE ?? installed('node')!;
    const command = [node, realpathSync(path)];
    return {
      wire: 'openai-compatible',
      version: versionOf(command),
      handicapMs: Math.max(0, emptyStartMs(node) - emptyStartMs(process.execPath)),
      read: (file) => ({ name: 'read', input: { path: file } }),
      launch(server, home, prompt) {
        const models = [{ id: 'mock-model', contextWindow: 100_000_000 }];
        const providers = { mock: { api: 'openai-completions', baseUrl: server.url, apiKey, models } };
        put(join(home, '.pi/agent/models.json'), JSON.stringify({ providers }));
        put(join(home, '.pi/agent/settings.json'), JSON.stringify({ retry: { maxRetries: 1, baseDelayMs: 100 } }));
        return {
          command: [...command, '--mode', 'json', '--offline', '--model', 'mock/mock-model', '-p', prompt],
          env: {},
        };
      },
    };
  },
  codex: (path) => ({
    wire: 'openai',
    version: versionOf([path]),
    read: (file) => ({ name: 'exec_command', input: { cmd: `cat ${file}` } }),
    shell: (cmd) => ({ name: 'exec_command', input: { cmd } }),
    launch(server, home, prompt) {
      const config = [
        'model = "mock-model"\nmodel_provider = "mock"\ncheck_for_update_on_startup = false',
        // With no network, its plug-in sync and analytics would hold up each exit for five seconds.
        '[features]\nplugins = false\n[analytics]\nenabled = false',
        `[model_providers.mock]\nname = "mock"\nbase_url = "${server.url}"\nenv_key = "OPENAI_API_KEY"`,
        'wire_api = "responses"\nrequest_max_retries = 1\nstream_max_retries = 1\n',
      ];
      put(join(home, '.codex/config.toml'), config.join('\n'));
      const command = [path, 'exec', '--json', '--skip-git-repo-check', '--sandbox', 'read-only', prompt];
      return { command, env: { OPENAI_API_KEY: apiKey } };
    },
    exporting(home, endpoint) {
      const exporter = `{ otlp-http = { endpoint = "${endpoint}/v1/traces", protocol = "json" } }`;
      put(join(home, '.codex/config.toml'), `[otel]\ntrace_exporter = ${exporter}\n`, 'a');
      return {};
    },
  }),
  claude: (path) => ({
    wire: 'anthropic',
    version: versionOf([path]),
    read: (file) => ({ name: 'Read', input: { file_path: file } }),
    launch: (server, _home, prompt) => ({
      command: [path, '-p', prompt, '--output-format', 'stream-json', '--verbose', '--model', 'claude-sonnet-4-5'],
      env: {
        ANTHROPIC_BASE_URL: server.origin,
        ANTHROPIC_API_KEY: apiKey,
        CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: '1',
        CLAUDE_CODE_MAX_RETRIES: '1',
      },
    }),
    exporting: () => ({
      CLAUDE_CODE_ENABLE_TELEMETRY: '1',
      CLAUDE_CODE_ENHANCED_TELEMETRY_BETA: '1',
      OTEL_TRACES_EXPORTER: 'otlp',
      OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json',
    }),
  }),
  gemini: (path) => ({
    wire: 'google',
    version: versionOf([path]),
    read: (file) => ({ name: 'read_file', input: { file_path: file } }),
    launch(server, home, prompt) {
      const settings = {
        security: { auth: { selectedType: 'gemini-api-key' } },
        general: { maxAttempts: 2 },
        privacy: { usageStatisticsEnabled: false },
      };
      put(join(home, '.gemini/settings.json'), JSON.stringify(settings));
      return {
        command: [path, '--skip-trust', '--output-format', 'stream-json', '--model', 'gemini-2.5-pro', '-p', prompt],
        env: { GOOGLE_GEMINI_BASE_URL: server.origin, GEMINI_API_KEY: apiKey },
      };
    },
  }),
  // It has no setting for retries.
  opencode: (path) => ({
    wire: 'openai-compatible',
    version: versionOf([path]),
    read: (filePath) => ({ name: 'read', input: { filePath } }),
    launch(server, home, prompt) {
      const options = { baseURL: server.url, apiKey };
      const provider = { mock: { npm: '@ai-sdk/openai-compatible', options, models: { 'mock-model': {} } } };
      put(join(home, '.config/opencode/opencode.json'), JSON.stringify({ provider }));
      return { command: [path, 'run', '--format', 'json', '--model', 'mock/mock-model', prompt], env: {} };
    },
  }),
};

/** gemini and opencode take seconds for one turn, so their times would say nothing new. */
export const timedPeers: AgentName[] = ['pi', 'codex', 'claude'];

export function installedPeers(names: AgentName[]): Agent[] {
  return names.flatMap((name) => {
    const path = installed(name);
    return path ? { name, ours: false, ...PEERS[name](path) } : [];
  });
}

/** The same command with the same settings, under `truerun wrap` in the sandbox. */
export function wrap(peer: Agent): Agent {
  const eventsFile = (home: string) => join(home, 'events.ndjson');
  return {
    ...peer,
    name: `${peer.name}, wrapped`,
    eventsFile,
    launch(server, home, prompt) {
      const { command } = peer.launch(server, home, prompt);
      // pi is started through a Node of our choice, but wrap knows a program by its own name.
      const args = command.slice(peer.name === 'pi' ? 2 : 1);
      rmSync(eventsFile(home), { force: true });
      const flags = ['--sandbox', 'on', '--max-retries', '1', '--events', eventsFile(home)];
      return { command: [process.execPath, program, 'wrap', ...flags, '--', peer.name, ...args], env: server.env };
    },
  };
}
