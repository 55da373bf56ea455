import { setTimeout as sleep } from 'node:timers/promises';
import {
  APICallError,
  type LanguageModelV4,
  type LanguageModelV4Prompt,
  type LanguageModelV4StreamPart,
} from '@ai-sdk/provider';
import { simulateReadableStream } from 'ai';
import { z } from 'zod';
import { parseJsonc } from '../../../options/config/jsonc.ts';
import { Failure } from '../../../protocol/failure.ts';
import { MIB } from '../../../util/bytes.ts';
import { describeFileError, readText } from '../../../util/files.ts';
import type { ModelRequest } from '../../model.ts';
import { scenarios, type Script, type ScriptTurn } from './scenarios.ts';

const MAX_SCRIPT_BYTES = 64 * MIB;

const count = z.number().int().nonnegative();
const turnSchema = z.strictObject({
  text: z.string().optional(),
  reasoning: z.string().optional(),
  calls: z.array(z.strictObject({ name: z.string(), input: z.unknown() })).optional(),
  finish: z.enum(['stop', 'tool-calls', 'length', 'content-filter', 'error', 'interrupted', 'other']).optional(),
  rawFinish: z.string().optional(),
  usage: z.strictObject({ input: count.optional(), output: count.optional() }).nullish(),
  error: z.strictObject({ status: z.number().int().min(400).max(599), message: z.string() }).optional(),
  delayMs: count.max(2 ** 31 - 1).optional(),
});
const turnsSchema = z.array(turnSchema).min(1);
const scriptSchema: z.ZodType<Script> = z.strictObject({ turns: turnsSchema, children: turnsSchema.optional() });

/** A model that plays the built-in scenario, or the JSON file, of this name. */
export function createScriptModel(name: string): LanguageModelV4 {
  const script = Object.hasOwn(scenarios, name) ? scenarios[name]! : readScript(name);
  const played = new Map<string, number>();
  const unused = (): never => {
    throw new Error('A script only streams.');
  };
  return {
    specificationVersion: 'v4',
    provider: 'script',
    modelId: name,
    supportedUrls: {},
    doGenerate: unused,
    async doStream({ prompt, providerOptions, abortSignal }) {
      const { sessionID, isChild } = providerOptions!.script as ModelRequest['caller'];
      const turns = isChild ? (script.children ?? scenarios.ok!.turns) : script.turns;
      const index = played.get(sessionID) ?? 0;
      played.set(sessionID, index + 1);
      const turn = turns[index] ?? turns.at(-1)!;
      if (turn.delayMs) await sleep(turn.delayMs, undefined, { signal: abortSignal });
      if (turn.error) {
        const { message, status: statusCode } = turn.error;
        throw new APICallError({ message, statusCode, url: 'script:', requestBodyValues: {} });
      }
      const chunks = toStreamParts(turn, findLastResult(prompt));
      return { stream: simulateReadableStream({ chunks, initialDelayInMs: null, chunkDelayInMs: null }) };
    },
  };
}

function readScript(path: string): Script {
  try {
    return scriptSchema.parse(parseJsonc({ name: path, text: readText(path, MAX_SCRIPT_BYTES) }));
  } catch (error) {
    const problem = error instanceof z.ZodError ? z.prettifyError(error) : describeFileError(error);
    const names = Object.keys(scenarios).join(', ');
    throw new Failure(
      'invalid_input',
      `script/${path} is not usable: ${problem}\nName a JSON file, or one of ${names}.`,
    );
  }
}

function findLastResult(prompt: LanguageModelV4Prompt): string {
  const part = prompt.findLast((message) => message.role === 'tool')?.content.at(-1);
  const output = part?.type === 'tool-result' ? part.output : undefined;
  return output?.type === 'text' || output?.type === 'error-text' ? output.value : '';
}

function toStreamParts(turn: ScriptTurn, result: string): LanguageModelV4StreamPart[] {
  const { calls = [], usage = { input: 10, output: 5 } } = turn;
  const unified = turn.finish ?? (calls.length > 0 ? 'tool-calls' : 'stop');
  const blocks = (['reasoning', 'text'] as const).flatMap((kind): LanguageModelV4StreamPart[] => {
    const delta = turn[kind]?.replaceAll('{{result}}', () => result);
    const id = kind;
    return delta
      ? [
          { type: `${kind}-delta`, id, delta },
          { type: `${kind}-end`, id },
        ]
      : [];
  });
  return [
    ...blocks,
    ...calls.map(({ name, input }): LanguageModelV4StreamPart => {
      return { type: 'tool-call', toolCallId: '', toolName: name, input: JSON.stringify(input ?? {}) };
    }),
    {
      type: 'finish',
      finishReason: { unified, raw: turn.rawFinish ?? unified },
      usage: {
        inputTokens: { total: usage?.input, noCache: usage?.input, cacheRead: undefined, cacheWrite: undefined },
        outputTokens: { total: usage?.output, text: usage?.output, reasoning: undefined },
        raw: { inputTokens: usage?.input, outputTokens: usage?.output },
      },
    },
  ];
}
