// What a hook's exit code and output mean, in Claude Code's protocol.
import type { HookEvent } from '../../options/config/hooks.ts';
import { isObject, tryParseJSON } from '../../util/json.ts';
import type { LineResult } from './process.ts';

const BLOCKING_EXIT_CODE = 2;
/** An interpreter exits with 1, which does not block, when the script or a module that it imports is missing. */
const MISSING_MODULE = /^(Error( \[\w+\])?: Cannot find (module|package)|ModuleNotFoundError:) /m;

export interface HookAnswer {
  /** `stop` ends the run. */
  decision?: 'allow' | 'ask' | 'block' | 'stop' | undefined;
  reason?: string | undefined;
  updatedInput?: Record<string, unknown> | undefined;
  /** For the model. */
  context?: string | undefined;
  /** For the user. */
  warnings: string[];
}

const DECISIONS = new Map<unknown, HookAnswer['decision']>([
  ['allow', 'allow'],
  ['approve', 'allow'],
  ['ask', 'ask'],
  ['deny', 'block'],
  ['block', 'block'],
]);

/** Why the hook never got to give an answer, if it did not. */
export function findBreakdown({ exitCode, stderr }: LineResult): string | undefined {
  if (exitCode > 128 && exitCode < 160) return `it was killed by signal ${exitCode - 128}`;
  const missing = exitCode === 1 ? MISSING_MODULE.exec(stderr) : null;
  if (missing) return `it could not start: ${stderr.slice(missing.index).split('\n')[0]}`;
  return exitCode === 126 || exitCode === 127 ? `it could not start: ${stderr.trim()}` : undefined;
}

/** What a hook decided, from its exit code and its output. */
export function parseAnswer(event: HookEvent, { exitCode, stdout, stderr }: LineResult): HookAnswer {
  const parsed = tryParseJSON(stdout.trim());
  const json = isObject(parsed) ? parsed : undefined;
  const answer = json ? parseJsonAnswer(event, json) : { warnings: [] };
  const isBlockable = event !== 'SessionStart' && event !== 'SessionEnd';
  if (exitCode === BLOCKING_EXIT_CODE && isBlockable && answer.decision !== 'stop') {
    return { ...answer, decision: 'block', reason: answer.reason ?? stderr.trim() };
  }
  if (exitCode !== 0 && !answer.decision)
    answer.warnings.push(`exited with code ${exitCode}: ${stderr.trim() || 'no message'}`);
  if (!isBlockable) return { ...answer, decision: undefined, context: answer.context ?? readPlainContext() };
  if (event === 'UserPromptSubmit') return { ...answer, context: answer.context ?? readPlainContext() };
  if (!json && stdout.trimStart().startsWith('{'))
    answer.warnings.push('wrote JSON that does not parse, so it was ignored.');
  return answer;

  function readPlainContext(): string | undefined {
    return exitCode === 0 && !json ? asText(stdout) : undefined;
  }
}

function parseJsonAnswer(event: HookEvent, json: Record<string, unknown>): HookAnswer {
  const specific = isObject(json.hookSpecificOutput) ? json.hookSpecificOutput : {};
  const isTool = event === 'PreToolUse';
  const given = (isTool ? specific.permissionDecision : undefined) ?? json.decision ?? undefined;
  const answer: HookAnswer = {
    decision: DECISIONS.get(given),
    reason: asText(specific.permissionDecisionReason) ?? asText(json.reason),
    updatedInput: isTool && isObject(specific.updatedInput) ? specific.updatedInput : undefined,
    context: asText(specific.additionalContext),
    warnings: asText(json.systemMessage) ? [`says: ${asText(json.systemMessage)}`] : [],
  };
  if (json.continue === false) return { ...answer, decision: 'stop', reason: asText(json.stopReason) ?? answer.reason };
  // A word that we do not know may have been meant to refuse the call.
  if (isTool && given !== undefined && !answer.decision) {
    return { ...answer, decision: 'block', reason: `Its decision ${JSON.stringify(given)} is not allow, ask or deny.` };
  }
  // The agent can only read a note if it goes back to work.
  if ((event === 'Stop' || event === 'SubagentStop') && answer.context) {
    return { ...answer, decision: 'block', reason: [answer.reason, answer.context].filter(Boolean).join('\n') };
  }
  return isTool || answer.decision === 'block' ? answer : { ...answer, decision: undefined };
}

function asText(value: unknown): string | undefined {
  return (typeof value === 'string' && value.trim()) || undefined;
}
