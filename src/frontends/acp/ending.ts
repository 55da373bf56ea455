// Converts a span's verdict to ACP's stop reason, error and usage. Both versions render this one value.
import type { Verdict } from '../../protocol/events.ts';
import { STDERR_FOLLOWS } from '../../protocol/failure.ts';
import { type Reason, type ReasonRow, reasons } from '../../protocol/reasons.ts';
import { toTokenBuckets, type Usage } from '../../protocol/usage.ts';

export interface RpcError {
  code: number;
  message: string;
}

/** How a piece of work ended, in ACP's terms. */
export interface Ending {
  stopReason: NonNullable<ReasonRow['stop']> | 'error';
  /** Present exactly when the stop reason is `error`. */
  error?: RpcError | undefined;
  usage?: TurnUsage | undefined;
  _meta?: { quota: unknown; jetbrains?: unknown };
}

interface TurnUsage {
  totalTokens: number;
  inputTokens: number;
  outputTokens: number;
  cachedReadTokens: number | null;
  cachedWriteTokens: number | null;
  thoughtTokens: number | null;
}

const INTERNAL_ERROR = -32603;
const SEE_LOG = "The agent's log has the details.";

/** The real messages may hold a stack, a server's stderr or a broken stream's bytes. */
const SAFE_MESSAGES: Partial<Record<Reason, string>> = {
  internal_error: `truerun hit a bug of its own. ${SEE_LOG}`,
  lost: `An MCP server that the session needs was lost. Send the prompt again to restart it. ${SEE_LOG}`,
  stream_incomplete: `The connection to the model's provider was lost. Send the prompt again. ${SEE_LOG}`,
};

/** The form of an error message that may be sent to the client. */
export function safeMessage(reason: Reason | undefined, message: string): string {
  // This message says what did not start. After a colon it quotes another program, so that part is left out.
  if (reason === 'setup_failed') return message.replace(/:\s.*/s, `. ${SEE_LOG}`);
  const fixed = reason && SAFE_MESSAGES[reason];
  const at = message.indexOf(STDERR_FOLLOWS);
  return fixed ?? (at < 0 ? message : message.slice(0, at));
}

export function toRpcError(reason: Reason, message: string): RpcError {
  return { code: reasons[reason].rpc ?? INTERNAL_ERROR, message: safeMessage(reason, message) };
}

/** What a client is told of how a piece of work ended. */
export function toEnding({ terminalReason: reason, usage }: Verdict, message: string | null | undefined): Ending {
  const { stop, meaning } = reasons[reason];
  return {
    stopReason: stop ?? 'error',
    error: stop ? undefined : toRpcError(reason, message ?? meaning),
    usage: toTurnUsage(usage),
  };
}

/** Input excludes what was cached, and output includes reasoning. ACP has no way to say that either is unknown. */
function toTurnUsage(usage: Usage): TurnUsage | undefined {
  const tokens = toTokenBuckets(usage);
  if (usage.calls === 0 || !tokens || tokens.input === null || usage.outputTokens === null) return undefined;
  return {
    totalTokens: tokens.total,
    inputTokens: tokens.input,
    outputTokens: usage.outputTokens,
    cachedReadTokens: tokens.cache.read,
    cachedWriteTokens: tokens.cache.write,
    thoughtTokens: tokens.reasoning,
  };
}

/** `_meta.quota`, as JetBrains' clients read it. */
export function toQuotaMeta(total: Usage, byModel: Map<string, Usage>): object {
  const models = [...byModel].map(([model, usage]) => ({ model, token_count: tokenCount(usage) }));
  return { token_count: tokenCount(total), model_usage: models.filter((each) => each.token_count) };
}

function tokenCount(usage: Usage): object | null {
  const known = toTurnUsage(usage);
  if (!known) return null;
  const { cachedReadTokens, cachedWriteTokens, thoughtTokens, ...counts } = known;
  return {
    ...counts,
    cachedInputTokens: cachedReadTokens,
    cacheWriteInputTokens: cachedWriteTokens,
    reasoningOutputTokens: thoughtTokens,
  };
}
