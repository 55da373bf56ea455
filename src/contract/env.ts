/** Environment variables. They are passed down, so that concurrent runs in one process share nothing. */
export type Env = Readonly<Record<string, string | undefined>>;
