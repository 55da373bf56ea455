import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { type ModelRequest, modelServer, type Turn } from '../support/model-server.ts';
import type { Agent } from './agents.ts';
import { type Measured, measure, type Measuring } from './measure.ts';

export const scratch = mkdtempSync(join(tmpdir(), 'truerun-bench-'));
export const workspace = join(scratch, 'work');
mkdirSync(workspace);
process.on('exit', () => rmSync(scratch, { recursive: true, force: true }));

export interface Trial extends Partial<Measuring> {
  turn: (index: number, request: ModelRequest) => Turn;
  /** A collector to export to. */
  endpoint?: string;
  /** Lets the agent run commands in its sandbox. */
  usesShell?: boolean;
}

/** One run of one agent. Each agent keeps its home from run to run, so its own caches are warm. */
export async function trial(
  agent: Agent,
  { turn, endpoint, usesShell, ...options }: Trial,
): Promise<Measured & { turns: number; sent: Turn[]; home: string }> {
  let turns = 0;
  const sent: Turn[] = [];
  const server = await modelServer(
    agent.wire,
    (request) => {
      // A request that offers no tools is a side request, such as for a title.
      sent.push(request.bytes.includes('"tools":[{') ? turn(turns++, request) : { text: 'A title' });
      return sent.at(-1)!;
    },
    { keepRequests: false, checkHistory: false },
  );
  const home = join(scratch, agent.name.replace(/\W+/g, '-'));
  mkdirSync(home, { recursive: true });
  const { command, env } = agent.launch(server, home, 'Do the task');
  const exporting = endpoint && { OTEL_EXPORTER_OTLP_ENDPOINT: endpoint, ...agent.exporting?.(home, endpoint) };
  const measured = await measure(command, {
    cwd: workspace,
    env: {
      PATH: process.env.PATH!,
      HOME: home,
      TRUERUN_SANDBOX: 'off',
      ...env,
      ...exporting,
      ...(usesShell && agent.shellEnv),
    },
    ...options,
  });
  await server.close();
  return { ...measured, ms: measured.ms - (agent.handicapMs ?? 0), turns, sent, home };
}
