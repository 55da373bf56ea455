import type { ChildProcess } from 'node:child_process';
import { createReadStream } from 'node:fs';
import type { RunEvent, RunResult } from '../../src/protocol/events.ts';
import { verify } from '../../src/trace/verify.ts';
import type { Turn } from '../support/model-server.ts';
import type { Agent } from './agents.ts';
import { printTable } from './measure.ts';
import { trial } from './trial.ts';

interface Case {
  name: string;
  succeeds: boolean;
  /** The last turn repeats. */
  turns: (agent: Agent) => Turn[];
  signal?: NodeJS.Signals;
  readAfterMs?: number;
}

const done = { text: 'all-done' };
const failing = (name: string, turn: Turn): Case => ({ name, succeeds: false, turns: () => [turn] });

const CASES: Case[] = [
  { name: 'success', succeeds: true, turns: () => [done] },
  { name: 'no usage', succeeds: true, turns: ({ wire }) => [{ ...done, usage: wire === 'anthropic' ? {} : null }] },
  { name: 'one 429', succeeds: true, turns: () => [{ status: 429, headers: { 'retry-after': '1' } }, done] },
  {
    name: '2 MB to a slow reader',
    succeeds: true,
    turns: () => [{ text: ['x '.repeat(1e6), done.text] }],
    readAfterMs: 2000,
  },
  failing('error finish', { text: 'Half', finish: 'error' }),
  {
    name: 'call cut by length',
    succeeds: false,
    turns: (agent) => [
      { calls: [{ ...agent.read('a'), input: agent.wire === 'google' ? {} : '{"pa' }], finish: 'length' },
    ],
  },
  failing('content filter', { text: 'Half', finish: 'content-filter' }),
  failing('no finish', { text: 'Half', finish: null }),
  failing('connection reset', { text: 'Half', end: 'reset' }),
  failing('error inside HTTP 200', { text: 'Half', streamError: { message: 'Overloaded', status: 500 } }),
  failing('HTTP 401', { status: 401 }),
  failing('HTTP 500', { status: 500 }),
  { ...failing('SIGTERM', { text: 'Half', end: 'hang' }), signal: 'SIGTERM' },
  { ...failing('SIGINT', { text: 'Half', end: 'hang' }), signal: 'SIGINT' },
];

/** What is wrong with a wrapped run's events, if anything. The mock counts 10 tokens in and 5 out for each reply. */
async function findStreamFault(file: string, code: number, sent: Turn[]): Promise<string | undefined> {
  let last: RunEvent | undefined;
  const report = await verify(createReadStream(file), (event) => (last = event));
  if (report.state !== 'whole' || report.exitCode !== code) return report.message;
  const { usage } = last as RunResult;
  if (usage.calls !== sent.length) return `${usage.calls} calls for ${sent.length}`;
  const isWhole = (turn: Turn) => !turn.status && !turn.end && !turn.streamError && turn.finish !== null;
  const counted = sent.filter((turn) => isWhole(turn) && turn.usage === undefined).length;
  // Anthropic counts the input before a reply can break.
  const begun = sent.filter((turn) => !isWhole(turn) && !turn.status).length;
  const inputs = [counted, counted + begun].map((replies) => replies * 10);
  const isRight = inputs.includes(usage.inputTokens ?? 0) && (usage.outputTokens ?? 0) === counted * 5;
  return isRight ? undefined : `${usage.inputTokens} in and ${usage.outputTokens} out for ${counted} whole replies`;
}

async function judge(agent: Agent, { succeeds, turns, signal, readAfterMs }: Case): Promise<string> {
  let child: ChildProcess;
  const script = turns(agent);
  const { code, stdout, sent, home } = await trial(agent, {
    limitMs: 20_000,
    readAfterMs,
    onSpawn: (spawned) => (child = spawned),
    turn(index) {
      if (signal) setTimeout(() => child.kill(signal), 300);
      return script[index] ?? script.at(-1)!;
    },
  });
  if (code === null) return 'still running';
  if (succeeds && code === 0 && !stdout.includes(done.text)) return 'WRONG 0, answer lost';
  const fault = agent.eventsFile && (await findStreamFault(agent.eventsFile(home), code, sent));
  if (fault) return `WRONG ${code}, ${fault}`;
  return (code === 0) === succeeds ? `right ${code}` : `WRONG ${code}`;
}

/** For each fault, whether the exit code was right: zero exactly when the run did its job. */
export async function truthTable(agents: Agent[]): Promise<void> {
  const rows: string[][] = [];
  for (const each of CASES) {
    const verdicts: string[] = [];
    for (const agent of agents) verdicts.push(await judge(agent, each));
    rows.push([each.name, ...verdicts]);
  }
  const totals = agents.map(
    (_, at) => `${rows.filter((row) => row[at + 1]!.startsWith('right')).length} of ${CASES.length}`,
  );
  printTable([['exit code', ...agents.map(({ name }) => name)], ...rows, ['right', ...totals]]);
}
