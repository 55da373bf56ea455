import type { ToolResultOutput } from '@ai-sdk/provider-utils';
import { asSchema, type FlexibleSchema } from 'ai';
import { Failure } from '../../protocol/failure.ts';
import { withOutputLimit } from '../../tools/output.ts';
import type { Tool } from '../../tools/tool.ts';
import { refuseUnknownArguments } from '../../tools/unknown-arguments.ts';
import { errorMessage } from '../../util/errors.ts';

/** A tool of the host's own, in the shape that the AI SDK's `tool()` gives. It fails by throwing. */
export interface ExtraTool {
  description?: unknown;
  /** A zod schema, another Standard Schema, or the AI SDK's `jsonSchema()`. */
  inputSchema: object;
  /** A result that is not a string reaches the model as JSON. */
  execute?: (input: never, options: never) => unknown;
  /** Unless this is false or absent, each call is put to `onPermission`, until a rule allows the tool. */
  needsApproval?: unknown;
  /** What the model is shown of the result. Of content, only the text reaches it. */
  toModelOutput?: (options: never) => unknown;
  /** False when a call changes nothing. Such calls may overlap, and do not set `sideEffects`. */
  sideEffects?: boolean;
}

type Execute = (input: unknown, options: { abortSignal: AbortSignal; toolCallId: string; messages: [] }) => unknown;
type Show = (call: {
  toolCallId: string;
  input: unknown;
  output: unknown;
}) => ToolResultOutput | Promise<ToolResultOutput>;

/** Converts the host's `extraTools` to our own tools. Throws `invalid_input` if one cannot be used. */
export function convertExtraTools(extra: Record<string, ExtraTool>): Promise<Tool[]> {
  return Promise.all(
    Object.entries(extra).map(([name, tool]) =>
      convertTool(name, tool).catch((error: unknown) => {
        const fix =
          'Give it a name of letters, digits, _ and -, an execute function, and a zod or jsonSchema() inputSchema.';
        throw new Failure('invalid_input', `The extra tool "${name}" is not usable: ${errorMessage(error)}. ${fix}`);
      }),
    ),
  );
}

async function convertTool(
  name: string,
  { description, inputSchema, execute, needsApproval, toModelOutput, sideEffects = true }: ExtraTool,
): Promise<Tool> {
  if (!/^[A-Za-z_][\w-]{0,63}$/.test(name)) throw new Error('providers would refuse its name');
  if (typeof execute !== 'function') throw new Error('it has no execute');
  const schema = asSchema(inputSchema as FlexibleSchema);
  const parameters = { ...(await schema.jsonSchema), $schema: undefined };
  return {
    name,
    description: typeof description === 'string' ? description : '',
    parameters,
    permission: name,
    asks: Boolean(needsApproval),
    sideEffects,
    parallel: !sideEffects,
    async parse(value) {
      refuseUnknownArguments(name, parameters, value);
      const checked = (await schema.validate?.(value)) ?? { success: true, value };
      if (checked.success) return checked.value;
      throw new Failure('tool_invalid_input', `Invalid arguments for ${name}: ${checked.error.message}`);
    },
    access: () => [{ permission: name, patterns: ['*'] }],
    run: withOutputLimit(async (input, { signal, callID }) => {
      const result = await awaitLastValue(
        (execute as Execute)(input, { abortSignal: signal, toolCallId: callID, messages: [] }),
      );
      const shown = await (toModelOutput as Show | undefined)?.({ toolCallId: callID, input, output: result });
      return { output: toText(shown ? unwrapModelOutput(shown) : result) };
    }),
  };
}

function unwrapModelOutput(shown: ToolResultOutput): unknown {
  if (shown.type === 'execution-denied') throw new Error(shown.reason ?? 'The tool refused the call.');
  if (shown.type === 'error-text' || shown.type === 'error-json') throw new Error(toText(shown.value));
  if (shown.type !== 'content') return shown.value;
  return shown.value.map((part) => (part.type === 'text' ? part.text : `[${part.type}, not shown]`)).join('\n');
}

function toText(value: unknown): string {
  if (typeof value === 'string') return value;
  return JSON.stringify(value, (_key, item: unknown) => toJsonValue(item)) ?? '';
}

/** JSON refuses a BigInt, which database drivers give for ids, and shows a Map, a Set or an Error as `{}`. */
function toJsonValue(value: unknown): unknown {
  if (value instanceof Map || value instanceof Set) return [...value];
  return typeof value === 'bigint' || value instanceof Error ? String(value) : value;
}

/** The AI SDK lets a tool yield its progress, and takes the last value for its result. */
async function awaitLastValue(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) last = value;
  return last;
}
