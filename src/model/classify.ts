// Decides what follows a model's response. Only a finish reason that is known to be good counts as a success.
import { Failure } from '../protocol/failure.ts';
import type { FinishKind } from './dialect.ts';
import { classifyError, incompleteStream, toSafeCode } from './errors.ts';
import type { Model } from './model.ts';
import { dialects } from './providers/index.ts';
import type { ModelResponse } from './response.ts';

/** How an accepted turn ended. After `cut` the model is asked to continue, and after `paused` it is just called again. */
export type TurnEnding = 'answer' | 'tools' | 'cut' | 'paused';

type Ending = FinishKind | 'unknown' | 'none';

const ENDING_BY_FINISH: Record<NonNullable<ModelResponse['finish']>['unified'], Ending> = {
  stop: 'normal',
  'tool-calls': 'calls',
  length: 'cut',
  'content-filter': 'blocked',
  error: 'error',
  interrupted: 'none',
  other: 'unknown',
};

/** No server uses such a word for a normal end. */
const FAILURE_WORD = /fail|error|malformed|invalid|exception/;

/** What any provider means by this finish word. */
function findFinishKind(word: string): FinishKind | undefined {
  const rows = dialects.flatMap(({ finishWords = {} }) => Object.entries(finishWords));
  return rows.find(([, words]) => words.includes(word))?.[0] as FinishKind | undefined;
}

function readEnding({ finish, incomplete }: ModelResponse, model: Model): Ending {
  if (!finish) return 'none';
  const raw = finish.raw?.toLowerCase();
  const ending = ENDING_BY_FINISH[finish.unified];
  const rawKind = findFinishKind(raw ?? '');
  // The AI SDK has no finish reason for a pause, and reports it as a normal end.
  if (rawKind === 'paused') return rawKind;
  // It reports a full context window as a cut, though there is no room to continue.
  if (rawKind === 'overflow') return rawKind;
  const looksNormal = ending === 'normal' || ending === 'calls';
  if (ending !== 'unknown' && !(incomplete && looksNormal)) return ending;
  if (!raw) return 'unknown';
  if (model.normalFinish?.some((word) => word.toLowerCase() === raw)) return 'normal';
  return rawKind ?? (FAILURE_WORD.test(raw) ? 'error' : 'unknown');
}

/** Returns how the turn ended, or throws its failure. Our own abort comes first, then any error, then the finish reason. */
export function classify(response: ModelResponse, model: Model, signal: AbortSignal): TurnEnding {
  signal.throwIfAborted();
  // A socket that breaks after an error event is only a consequence of that error.
  const problem = response.streamError ?? response.thrownError;
  if (problem) throw classifyError(problem.error, response.httpStatus, model);

  const word = response.finish?.raw ?? (response.incomplete ? 'incomplete' : response.finish?.unified);
  const fail = (reason: Failure['reason'], advice: string): Failure =>
    new Failure(reason, `The turn of ${model.name} ended with the finish reason "${word}"${advice}`, toSafeCode(word));
  const hasCalls = response.calls.length > 0;
  switch (readEnding(response, model)) {
    case 'normal':
      if (response.callsBegun > response.calls.length) throw incompleteStream(model, 'ended inside a tool call');
      return hasCalls ? 'tools' : 'answer';
    case 'calls':
      if (hasCalls) return 'tools';
      throw fail('model_error', ', but it held no tool call. Run it again, or try another model.');
    case 'paused':
      return hasCalls ? 'tools' : 'paused';
    case 'cut':
      return 'cut';
    case 'overflow':
      throw fail('context_limit', ': its context window is full. Give it less to read, or use a larger model.');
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
      throw incompleteStream(model, 'ended with no finish reason');
  }
}
