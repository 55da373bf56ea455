/** The environment for an npm that a script starts. What npm sets for its scripts would point it back at the checkout. */
export const npmEnv = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_(local_|global_)?prefix|package|lifecycle)/.test(name)),
) as Record<string, string>;
