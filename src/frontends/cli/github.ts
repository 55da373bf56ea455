// What a run tells GitHub Actions: an annotation, a job summary and, for the action, the step's outputs.
import { randomUUID } from 'node:crypto';
import { appendFileSync } from 'node:fs';
import type { RunResult } from '../../protocol/events.ts';
import { formatDuration, formatUsage } from '../../trace/format.ts';
import { summarizeJob } from '../../trace/job-summary.ts';
import type { Env } from '../../util/env.ts';
import { errorMessage } from '../../util/errors.ts';
import { clip, fenced, printable } from '../../util/text.ts';
import { printProblem, stderr } from './stdio.ts';

/** GitHub drops a step's summary above 1 MiB, and one step may hold several runs. */
const MAX_SHOWN = 30_000;
const MAX_ANNOTATION = 4000;
const MAX_CHANGED_FILES = 100;

/** The run has ended, so nothing here can change its verdict. */
export function report(result: RunResult, env: Env): void {
  if (result.error) stderr().write(annotation(result.terminalReason, result.error.message));
  append(env.GITHUB_STEP_SUMMARY, 'job summary', summary(result));
  append(env.TRUERUN_STEP_OUTPUTS, "step's outputs", outputs(result));
}

function append(path: string | undefined, what: string, text: string): void {
  try {
    if (path) appendFileSync(path, text);
  } catch (error) {
    printProblem(`Cannot write the ${what}: ${errorMessage(error)}.`);
  }
}

function annotation(reason: string, message: string): string {
  const escaped = printable(clip(message, MAX_ANNOTATION)).replace(/[%\n]/g, encodeURIComponent);
  return `::error title=truerun ${reason}::${escaped}\n`;
}

function summary(result: RunResult): string {
  const { exitCode, terminalReason, durationMs, usage, sideEffects, denials, error } = result;
  const cells = [exitCode, formatDuration(durationMs), formatUsage(usage), sideEffects ? 'yes' : 'no', denials];
  const table = [
    '| exit code | time | usage | side effects | calls refused |',
    '| --- | --- | --- | --- | --- |',
    `| ${cells.join(' | ')} |`,
  ];
  const job = summarizeJob(result, MAX_CHANGED_FILES).join('\n');
  // As Markdown, a model's text could load an image from anywhere, or pass for our own verdict.
  const texts = [error?.message, job, formatAnswer(result)].flatMap((text) =>
    text ? fenced(printable(clip(text, MAX_SHOWN)), 'text') : [],
  );
  const heading = `### ${exitCode === 0 ? '✅' : '❌'} truerun: ${terminalReason}`;
  return `\n${[heading, table.join('\n'), ...texts].join('\n\n')}\n`;
}

function outputs(result: RunResult): string {
  const { terminalReason, exitCode, retryable, sideEffects, usage } = result;
  const values = {
    reason: terminalReason,
    'exit-code': exitCode,
    retryable,
    'side-effects': sideEffects,
    cost: usage.costUSD ?? '',
    text: formatAnswer(result),
  };
  // The delimiter is made after the model has answered, so no answer can contain it.
  const delimiter = randomUUID();
  return Object.entries(values)
    .map(([name, value]) => `${name}<<${delimiter}\n${value}\n${delimiter}\n`)
    .join('');
}

function formatAnswer({ output, text }: RunResult): string {
  return output === undefined ? text : JSON.stringify(output);
}
