// From a model's turn to what happens next. Finish reasons are values, and only a known good one is a success.
import { Failure } from '../protocol/failure.ts';
import { failureOf, incomplete } from './errors.ts';
import type { Model } from './model.ts';
import { safeCode } from './refusal.ts';
import type { Reply } from './reply.ts';

/** `cut` asks the model to continue; `paused` just calls it again. */
export type TurnEnding = 'answer' | 'tools' | 'cut' | 'paused';

type Ending = 'normal' | 'calls' | 'cut' | 'paused' | 'error' | 'blocked' | 'unknown' | 'none';

const UNIFIED: Record<NonNullable<Reply['finish']>['unified'], Ending> = {
  stop: 'normal',
  'tool-calls': 'calls',
  length: 'cut',
  'content-filter': 'blocked',
  error: 'error',
  interrupted: 'none',
  other: 'unknown',
};

/** Raw words, in lower case, that adapters file under `other`. */
const RAW: Partial<Record<Ending, string[]>> = {
  normal: ['stop', 'eos', 'eos_token', 'end_turn', 'stop_sequence'],
  calls: ['tool_calls', 'tool_use', 'function_call'],
  cut: ['length', 'max_tokens', 'model_length', 'model_context_window_exceeded'],
  blocked: ['content_filter', 'refusal', 'image_prohibited_content', 'image_recitation', 'model_armor'],
  error: [
    'error',
    'malformed_function_call',
    'malformed_response',
    'malformed_model_output',
    'malformed_tool_use',
    'missing_thought_signature',
    'too_many_tool_calls',
    'unexpected_tool_call',
  ],
};

function endingOf({ finish, incomplete: flagged }: Reply, model: Model): Ending {
  if (!finish) return 'none';
  const raw = finish.raw?.toLowerCase();
  const ending = UNIFIED[finish.unified];
  if (raw === 'pause_turn') return 'paused';
  const looksNormal = ending === 'normal' || ending === 'calls';
  if (ending !== 'unknown' && !(flagged && looksNormal)) return ending;
  if (!raw) return 'unknown';
  if (model.normalFinish?.some((word) => word.toLowerCase() === raw)) return 'normal';
  return (Object.keys(RAW) as Ending[]).find((kind) => RAW[kind]?.includes(raw)) ?? 'unknown';
}

/** Throws the failure if the turn is one. Our own abort comes first, then errors, then the finish or its lack. */
export function classify(reply: Reply, model: Model, signal: AbortSignal): TurnEnding {
  signal.throwIfAborted();
  // A socket that breaks after an error event is only that error's aftermath.
  const problem = reply.streamed ?? reply.thrown;
  if (problem) throw failureOf(problem.error, reply.httpStatus, model);

  const word = reply.finish?.raw ?? (reply.incomplete ? 'incomplete' : reply.finish?.unified);
  const fail = (reason: Failure['reason'], advice: string): Failure =>
    new Failure(reason, `The turn of ${model.name} ended with the finish reason "${word}"${advice}`, safeCode(word));
  const hasCalls = reply.calls.length > 0;
  switch (endingOf(reply, model)) {
    case 'normal':
      if (reply.callsBegun > reply.calls.length) throw incomplete(model, 'ended inside a tool call');
      return hasCalls ? 'tools' : 'answer';
    case 'calls':
      if (hasCalls) return 'tools';
      throw fail('model_error', ', but it held no tool call. Run it again, or try another model.');
    case 'paused':
      return hasCalls ? 'tools' : 'paused';
    case 'cut':
      return 'cut';
    case 'error':
      throw fail('model_error', '. Run it again, or try another model.');
    case 'blocked':
      throw fail(
        'content_filter',
        ': the provider blocked or refused it. Change the prompt or the files that it reads.',
      );
    case 'unknown':
      throw fail(
        'unknown_finish',
        `, so the answer may be cut off. If that is this server's word for a normal end, add it to provider.${model.providerID}.normal_finish in config.`,
      );
    case 'none':
      throw incomplete(model, 'ended with no finish reason');
  }
}
