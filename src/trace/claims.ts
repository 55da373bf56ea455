// What an end line claims, checked against the rest of the line and against the lines before it. The attribute names
// are spelled out again here on purpose: a check that shared the writer's table would share its mistakes.
import type { EndEvent, EventOf, RunResult } from '../protocol/events.ts';
import { exitCodeFor, reasons, TEMPORARY_FAILURE } from '../protocol/reasons.ts';
import { singleCallUsage, toTokenBuckets, type Usage } from '../protocol/usage.ts';
import type { Entry, Ledger } from './ledger.ts';
import { failureMessage, millis } from './spans.ts';

/** What is wrong, if anything. */
export type Fault = string | undefined;

const usageAttributes = Object.entries({
  status: 'truerun.usage.status',
  inputTokens: 'truerun.usage.input_tokens',
  outputTokens: 'truerun.usage.output_tokens',
  cacheReadTokens: 'truerun.usage.cache_read_tokens',
  cacheWriteTokens: 'truerun.usage.cache_write_tokens',
  reasoningTokens: 'truerun.usage.reasoning_tokens',
  costUSD: 'truerun.usage.cost_usd',
  costStatus: 'truerun.usage.cost_status',
  calls: 'truerun.usage.calls',
  callsWithoutUsage: 'truerun.usage.calls_without_usage',
} satisfies Record<keyof Usage, string>) as [keyof Usage, string][];

const FAILED_FINISHES = new Set(['error', 'content-filter']);

export function differs(field: string, found: unknown, expected: unknown, because: string): Fault {
  if ((found ?? null) === (expected ?? null)) return undefined;
  const shown = (value: unknown): string => JSON.stringify(value ?? undefined) ?? 'absent';
  return `has ${field} ${shown(found)}, but ${because} makes it ${shown(expected)}`;
}

function attributeDiffers({ span }: EndEvent, name: string, expected: unknown, because: string): Fault {
  return differs(name, span.attributes[name], expected, because);
}

export function claimFault(end: EndEvent, entry: Entry, ledger: Ledger): Fault {
  return (
    falseSuccess(end, entry, ledger) ??
    verdictFault(end, entry) ??
    timeFault(end, entry) ??
    usageFault(end, entry) ??
    ownFault(end, entry, ledger)
  );
}

/** The fault that this product exists to prevent. It is looked for first, so that it is the one named. */
function falseSuccess(end: EndEvent, { kind, lastAttempt, preludes }: Entry, { failedSession }: Ledger): Fault {
  const succeeded = end.status === 'completed' || (end.type === 'invocation_complete' && end.exitCode === 0);
  if (!succeeded) return undefined;
  const claim = 'claims success, but';
  if (kind === 'attempt' && 'finish' in end && FAILED_FINISHES.has(end.finish ?? '')) {
    return `${claim} its message finished in ${end.finish}`;
  }
  if (lastAttempt && (kind === 'session' || kind === 'child')) {
    const { line, reason, finish } = lastAttempt;
    if (reason !== 'completed') return `${claim} its last message finished in error (${reason}, line ${line})`;
    if (finish === 'length') return `${claim} its last message was cut by length (line ${line})`;
  }
  if (kind === 'invocation' && failedSession) {
    return `${claim} its session finished in error (${failedSession.reason}, line ${failedSession.line})`;
  }
  const told = preludes.invocation_error ?? preludes.session_error ?? preludes.error;
  return told && `${claim} follows its own ${told.type} line`;
}

function verdictFault(end: EndEvent, { kind }: Entry): Fault {
  const reason = end.terminalReason;
  const failed = reason !== 'completed';
  const aborted = kind === 'attempt' && reasons[reason].stop === 'cancelled';
  const because = `the reason ${reason}`;
  return (
    differs('status', end.status, failed ? (aborted ? 'aborted' : 'error') : 'completed', because) ??
    differs('span.status', end.span.status, failed ? 'ERROR' : 'OK', because) ??
    attributeDiffers(end, 'truerun.terminal_reason', reason, because) ??
    attributeDiffers(end, 'error.type', failed ? reason : undefined, because) ??
    attributeDiffers(end, 'truerun.invocation.id', end.invocationID, 'its invocationID') ??
    (failed === (failureMessage(end) !== undefined) ? undefined : `has ${failed ? 'no' : 'an'} error, with ${because}`)
  );
}

function timeFault({ span, durationMs }: EndEvent, { latest }: Entry): Fault {
  const ended = millis(span.endTimeUnixNano);
  if (ended < latest) return 'has an end time before its own start, or before the end of a span inside it';
  const measured = ended - millis(span.startTimeUnixNano);
  if (Math.abs(durationMs - measured) <= 1) return undefined;
  return differs('durationMs', durationMs, Math.round(measured), 'its span');
}

/** The usage of one call, worked out afresh from its counts and its cost. */
function restated({ status, costUSD, ...counts }: Usage): Usage {
  const cost = costUSD === null ? null : { input: costUSD, output: 0, cache: { read: 0, write: 0 } };
  return singleCallUsage(counts, cost, status === 'partial');
}

function usageFault(end: EndEvent, entry: Entry): Fault {
  const { usage } = end;
  const { costUSD } = usage;
  const own = entry.kind === 'attempt' && usage.calls > 0;
  const expected = own ? restated(usage) : entry.usage;
  const because = own ? 'the rest of its usage' : 'the sum of the spans inside it';
  for (const [field, attribute] of usageAttributes) {
    // Dollars that are summed in another order differ in their last digits.
    const near = field === 'costUSD' && costUSD && Math.abs(costUSD - (expected.costUSD ?? 0)) <= costUSD * 1e-9;
    const fault =
      (near ? undefined : differs(`usage.${field}`, usage[field], expected[field], because)) ??
      attributeDiffers(end, attribute, usage[field], 'its usage');
    if (fault) return fault;
  }
  return undefined;
}

function ownFault(end: EndEvent, entry: Entry, ledger: Ledger): Fault {
  switch (end.type) {
    case 'invocation_complete':
      return resultFault(end, entry, ledger);
    case 'session_complete':
    case 'subagent_complete':
      return sessionFault(end, entry);
    case 'message_complete':
    case 'subagent_message_complete':
      return (
        differs('usageStatus', end.usageStatus, end.usage.status, 'its usage') ??
        differs('tokens.total', end.tokens?.total, toTokenBuckets(end.usage)?.total, 'its usage') ??
        attributeDiffers(end, 'gen_ai.usage.input_tokens', end.usage.inputTokens, 'its usage') ??
        attributeDiffers(end, 'gen_ai.usage.output_tokens', end.usage.outputTokens, 'its usage')
      );
    case 'tool_use':
      return differs('part.state.status', end.part.state.status, end.status, 'its status');
    case 'compaction_complete':
      return undefined;
  }
}

function sessionFault(end: EventOf<'session_complete' | 'subagent_complete'>, { kind, preludes }: Entry): Fault {
  const reason = end.terminalReason;
  if (reason === 'completed') return undefined;
  const because = `the reason ${reason}`;
  const category = kind === 'session' ? (reasons[reason].session ?? 'unknown') : undefined;
  return (
    differs('the error.name before it', preludes.error?.error.name, reason, because) ??
    differs('the session_error.reason before it', preludes.session_error?.reason, category, because)
  );
}

function resultFault(result: RunResult, { preludes }: Entry, { denials, sideEffect, failedSession }: Ledger): Fault {
  const reason = result.terminalReason;
  if (reasons[reason].exit === undefined) return `has the reason ${reason}, which only a span below the root can have`;
  if (reason !== 'completed' && !failedSession && !preludes.invocation_error) {
    return `has the reason ${reason}, but no session_error or invocation_error came before it`;
  }
  if (!result.sideEffects && (sideEffect || reason === 'lost')) {
    return `has sideEffects false, but ${sideEffect ? `the tool on line ${sideEffect} ran` : 'the run was lost'}`;
  }
  const exitCode = exitCodeFor(result.span.status, reason);
  const because = `the reason ${reason}`;
  return (
    differs('exitCode', result.exitCode, exitCode, because) ??
    attributeDiffers(result, 'process.exit.code', exitCode, because) ??
    differs('retryable', result.retryable, exitCode === TEMPORARY_FAILURE, because) ??
    differs('denials', result.denials, denials, 'the number of permission_rejected lines')
  );
}
