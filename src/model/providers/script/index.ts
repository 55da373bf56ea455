import type { Provider } from '../../provider.ts';

/** Plays a script instead of calling a model, so that truerun and a user's failure handling can be tried with no key. */
export const script: Provider = {
  ignoresNpm: true,
  system: 'script',
  variables: {},
  keyless: 'always',
  create: async (name) => (await import('./adapter.ts')).createScriptModel(name),
  // Each session plays its own turns, so the adapter is told which one calls.
  options: (_name, { caller }) => caller,
  dialect: { usageFields: { inputTokens: 'inputTokens', outputTokens: 'outputTokens' } },
};
