// The zod that the build gives to the AI SDK's adapters. They make a thousand schemas before the first token is read,
// most of them `z.string()` or `z.number().nullish()` over again. Schemas never change, so one of each will do.
import * as zod from 'zod/v4';

export * from 'zod/v4';
export * as z from './zod.ts';

function once<T>(make: () => T): () => T {
  let made: T | undefined;
  return () => (made ??= make());
}

function shared<Make extends (...options: never[]) => zod.ZodType>(make: Make): Make {
  const plain = once(() => {
    const schema = make();
    return Object.assign(schema, {
      optional: once(() => zod.optional(schema)),
      nullable: once(() => zod.nullable(schema)),
      nullish: once(() => zod.nullish(schema)),
    });
  });
  return ((...options: never[]) => (options.length > 0 ? make(...options) : plain())) as Make;
}

export const string: typeof zod.string = shared(zod.string);
export const number: typeof zod.number = shared(zod.number);
export const boolean: typeof zod.boolean = shared(zod.boolean);
export const unknown: typeof zod.unknown = shared(zod.unknown);
