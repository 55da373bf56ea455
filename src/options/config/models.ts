import type { Config } from './schema.ts';

/** Every PROVIDER/MODEL that the config describes. */
export function configuredModels({ provider = {} }: Config): string[] {
  return Object.entries(provider).flatMap(([name, { models = {} }]) =>
    Object.keys(models).map((id) => `${name}/${id}`),
  );
}
