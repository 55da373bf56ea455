import { dataFolder } from '../config/folders.ts';
import type { Env } from '../contract/env.ts';
import { Failure } from '../contract/failure.ts';
import type { Secrets } from '../contract/secrets.ts';
import type { Session } from '../session/session.ts';
import { SessionStore } from '../session/store.ts';
import type { Options } from './options.ts';
import type { Setup } from './setup.ts';

export function storeOf(env: Env, secrets?: Secrets): SessionStore {
  const folder = dataFolder(env);
  if (folder) return new SessionStore(folder, secrets);
  const message = 'There is no folder for sessions. Set HOME or XDG_DATA_HOME, or pass --no-save.';
  throw new Failure('setup_failed', message, 'INVOCATION_SESSION_CREATE_FAILED');
}

/** The stored session that the options name, if there is one. */
export function earlierSession(options: Options, dir: string, store: () => SessionStore): string | undefined {
  const { session, sessionId, fork } = options;
  const sources = [options.continue, session !== undefined, sessionId !== undefined && !fork].filter(Boolean);
  if (sources.length > 1) throw refusal('Give only one of --continue, --session and --session-id.');
  if (fork && sources.length === 0) throw refusal('--fork needs --continue or --session.');
  if (session !== undefined) return session;
  if (!options.continue) return sessionId !== undefined && store().has(sessionId) ? sessionId : undefined;
  const latest = store().latest(dir);
  if (latest) return latest;
  throw refusal(`There is no session to continue in ${dir}. Run once without --continue, or use --session-id.`);
}

/** Opens, forks or creates the conversation's session, and gives the store for its children too. */
export function openSession({ options, dir, env, secrets, draft }: Setup): [Session, SessionStore] {
  const disk = (): SessionStore => storeOf(env, secrets);
  const earlier = earlierSession(options, dir, disk);
  const store = options.save === false ? new SessionStore(undefined) : disk();
  const place = { dir, id: options.sessionId, draft };
  if (earlier === undefined) return [store.create(place), store];
  if (options.save !== false) return [options.fork ? store.fork(earlier, place) : store.open(earlier), store];
  // With --no-save the run goes on from a copy, and the stored session stays as it was.
  const entries = disk().read(earlier);
  const copy = store.create({ dir, id: options.fork ? options.sessionId : earlier });
  for (const entry of entries) copy.append(entry);
  return [copy, store];
}

function refusal(message: string): Failure {
  return new Failure('invalid_input', message);
}
