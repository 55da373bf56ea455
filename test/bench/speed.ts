import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { join } from 'node:path';
import type { Turn } from '../support/model-server.ts';
import type { Agent } from './agents.ts';
import { median, printTable } from './measure.ts';
import { trial, workspace } from './trial.ts';

interface Workload {
  name: string;
  /** The most that our figure may be, as a share of the best peer's. */
  target: number;
  unit: 'ms' | 'MB' | 'KB';
  runs: number;
  /** How many files to read, one a turn, and of how many lines each. */
  reads?: [files: number, lines: number];
  /** It reads them with `cat`, in the agent's sandbox. */
  usesShell?: boolean;
  deltas?: number;
  exporting?: boolean;
  /** The one peer to compare with, where it is not the best. */
  against?: string;
}

const WORKLOADS: Workload[] = [
  { name: 'one turn', target: 0.5, unit: 'ms', runs: 21 },
  { name: 'one turn, exporting', target: 0.5, unit: 'ms', runs: 11, exporting: true },
  { name: 'one turn, peak memory', target: 0.55, unit: 'MB', runs: 5 },
  { name: 'first request', target: 1, unit: 'KB', runs: 1 },
  { name: '200 small reads', target: 0.5, unit: 'ms', runs: 3, reads: [200, 1] },
  { name: '50 reads of 48 KB', target: 0.5, unit: 'ms', runs: 3, reads: [50, 800] },
  { name: '50 reads of 48 KB, peak memory', target: 1, unit: 'MB', runs: 3, reads: [50, 800] },
  { name: '50 short commands', target: 0.25, unit: 'ms', runs: 5, reads: [50, 1], usesShell: true, against: 'codex' },
  { name: '100,000 deltas', target: 1, unit: 'ms', runs: 3, deltas: 100_000, against: 'codex' },
];
const LAST_WORD = 'all-done';

const fileOf = (index: number) => join(workspace, `file-${index}.txt`);
const markOf = (index: number) => `mark-of-file-${index}-`;

/** Undefined for a run that did not do the whole job. */
async function sample(agent: Agent, { unit, reads: [files] = [0, 0], deltas = 0, exporting, usesShell }: Workload) {
  let [bytes, returned, exported] = [0, 0, 0];
  const collector = createServer((request, response) => {
    exported += Number(request.url === '/v1/traces');
    request.resume().on('end', () => response.setHeader('content-type', 'application/json').end('{}'));
  });
  await once(collector.listen(0, '127.0.0.1'), 'listening');
  const answer: Turn = { text: [...Array.from({ length: deltas }, () => 'word '), LAST_WORD] };
  const ran = await trial(agent, {
    memory: unit === 'MB',
    usesShell,
    endpoint: exporting ? `http://127.0.0.1:${(collector.address() as AddressInfo).port}` : undefined,
    turn(index, request) {
      if (index === 0) bytes = request.bytes.length;
      else returned += Number(request.bytes.lastIndexOf(markOf(index - 1)) !== -1);
      if (index >= files) return answer;
      return { calls: [usesShell ? agent.shell!(`cat ${fileOf(index)}`) : agent.read(fileOf(index))] };
    },
  });
  collector.close().closeAllConnections();
  const whole = ran.code === 0 && returned === files && ran.stdout.includes(LAST_WORD) && (!exporting || exported > 0);
  if (whole) return { ms: ran.ms, MB: ran.mb, KB: bytes / 1000 }[unit];
  console.error(
    `Discarded a run of ${agent.name}: exit ${ran.code}, ${returned} of ${files} reads, ${exported} exports.`,
  );
  return undefined;
}

export async function speedTable(agents: Agent[], only: RegExp): Promise<void> {
  const rows: string[][] = [];
  for (const workload of WORKLOADS.filter(({ name }) => only.test(name))) {
    const { name, unit, target, runs, reads: [files, lines] = [0, 0], against } = workload;
    for (let index = 0; index < files; index++) {
      const line = (at: number) => `${markOf(index)}${at} `.padEnd(59, 'lorem ipsum ');
      writeFileSync(fileOf(index), `${Array.from({ length: lines }, (_, at) => line(at)).join('\n')}\n`);
    }
    const samples = new Map(
      agents
        .filter((agent) => (agent.exporting || !workload.exporting) && (agent.shell || !workload.usesShell))
        .map((agent) => [agent, [] as number[]]),
    );
    // Agents take turns, so that a busy moment falls on all of them. The first round only warms up.
    for (let round = 0; round <= runs; round++) {
      for (const [agent, values] of samples) {
        const value = await sample(agent, workload);
        if (round > 0 && value !== undefined) values.push(value);
      }
    }
    const figureOf = (agent: Agent) => median(samples.get(agent) ?? []);
    const rivals = agents.filter((agent) => !agent.ours && (against ?? agent.name) === agent.name);
    const best = Math.min(...rivals.map(figureOf).filter(Number.isFinite));
    const ratio = Math.max(...agents.filter((agent) => agent.ours).map(figureOf)) / best;
    const figures = agents
      .map(figureOf)
      .map((figure) => (Number.isNaN(figure) ? '' : figure.toFixed(unit === 'KB' ? 1 : 0)));
    const verdict = ratio > 0 ? `${ratio.toFixed(2)}${ratio > target ? ' (miss)' : ''}` : '';
    rows.push([`${name}, ${unit}`, ...figures, verdict, `${target}${against ? ` of ${against}` : ''}`]);
  }
  if (rows.length > 0)
    printTable([['workload', ...agents.map(({ name }) => name), 'our worst / best peer', 'target'], ...rows]);
}
