import { asSchema, type FlexibleSchema } from 'ai';
import { Failure, messageOf } from '../contract/failure.ts';
import type { Tool } from '../tools/tool.ts';
import { truncate } from '../tools/truncate.ts';
import type { ExtraTool } from './options.ts';

type Execute = (input: unknown, options: { abortSignal: AbortSignal; toolCallId: string; messages: [] }) => unknown;

export function toolsOf(extra: Record<string, ExtraTool>): Promise<Tool[]> {
  return Promise.all(
    Object.entries(extra).map(([name, tool]) =>
      toolOf(name, tool).catch((error: unknown) => {
        const fix =
          'Give it a name of letters, digits, _ and -, an execute function, and a zod or jsonSchema() inputSchema.';
        throw new Failure('invalid_input', `The extra tool "${name}" is not usable: ${messageOf(error)}. ${fix}`);
      }),
    ),
  );
}

async function toolOf(
  name: string,
  { description, inputSchema, execute, sideEffects = true }: ExtraTool,
): Promise<Tool> {
  if (!/^[A-Za-z_][\w-]{0,63}$/.test(name)) throw new Error('providers would refuse its name');
  if (typeof execute !== 'function') throw new Error('it has no execute');
  const schema = asSchema(inputSchema as FlexibleSchema);
  return {
    name,
    description: typeof description === 'string' ? description : '',
    parameters: { ...(await schema.jsonSchema), $schema: undefined },
    permission: name,
    sideEffects,
    parallel: !sideEffects,
    async parse(value) {
      const checked = (await schema.validate?.(value)) ?? { success: true, value };
      if (checked.success) return checked.value;
      throw new Failure('tool_invalid_input', `Invalid arguments for ${name}: ${checked.error.message}`);
    },
    access: () => [{ permission: name, patterns: ['*'] }],
    async run(input, { signal, callID }) {
      const result = await lastOf(
        (execute as Execute)(input, { abortSignal: signal, toolCallId: callID, messages: [] }),
      );
      return { output: truncate(typeof result === 'string' ? result : (JSON.stringify(result) ?? '')) };
    },
  };
}

/** The AI SDK lets a tool yield its progress, and takes the last value for its result. */
async function lastOf(result: unknown): Promise<unknown> {
  if (!(Symbol.asyncIterator in Object(result))) return result;
  let last: unknown;
  for await (const value of result as AsyncIterable<unknown>) last = value;
  return last;
}
