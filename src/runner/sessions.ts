import { existsSync } from 'node:fs';
import { MASK, type Secrets } from '../core/secrets.ts';
import { identifyRepository, isSameRepository } from '../environment/repository.ts';
import type { RunSpec } from '../options/spec.ts';
import { Failure } from '../protocol/failure.ts';
import { findProjectIdentity, type ProjectIdentity, type Session } from '../session/session.ts';
import { SessionStore } from '../session/store.ts';
import { dataFolder, type Env } from '../util/env.ts';
import type { Setup } from './setup.ts';

/** The session store in the user's data folder. It throws if there is no such folder. */
export function openStore(env: Env, secrets?: Secrets): SessionStore {
  const folder = dataFolder(env);
  if (folder) return new SessionStore(folder, secrets);
  const message = 'There is no folder for sessions. Set HOME or XDG_DATA_HOME, or pass --no-save.';
  throw new Failure('setup_failed', message, 'INVOCATION_SESSION_CREATE_FAILED');
}

/** The stored session that the options name, if there is one. */
function findEarlierSession(spec: RunSpec, dir: string, store: () => SessionStore): string | undefined {
  const { session, sessionId, fork } = spec;
  const sources = [spec.continue, session !== undefined, sessionId !== undefined && !fork].filter(Boolean);
  if (sources.length > 1) throw invalidInput('Give only one of --continue, --session and --session-id.');
  if (fork && sources.length === 0) throw invalidInput('--fork needs --continue or --session.');
  if (session !== undefined) return session;
  if (!spec.continue) return sessionId !== undefined && store().has(sessionId) ? sessionId : undefined;
  const latest = store().latest(dir);
  if (latest) return latest;
  throw invalidInput(`There is no session to continue in ${dir}. Run once without --continue, or use --session-id.`);
}

/** Whether the options name a stored session to go on from. */
export function continuesSession({ spec, env }: Setup): boolean {
  const { session, sessionId } = spec;
  return spec.continue || session !== undefined || (sessionId !== undefined && openStore(env).has(sessionId));
}

/** Opens, forks or creates the conversation's session, and gives the store for its children too. */
export function openSession(setup: Setup, draft: boolean): [Session, SessionStore] {
  const { spec, env, secrets, sessionPlace } = setup;
  const dir = sessionPlace?.project ?? setup.dir;
  const disk = (): SessionStore =>
    sessionPlace ? new SessionStore(sessionPlace.folder, secrets) : openStore(env, secrets);
  const earlier = findEarlierSession(spec, dir, disk);
  const store = spec.save ? disk() : new SessionStore(undefined);
  const project = { dir, repository: sessionPlace?.isRemote ? null : identifyRepository(setup.dir) };
  const place = { dir, id: spec.sessionId, draft };
  let session: Session | undefined;
  try {
    if (earlier === undefined) session = store.create(place);
    else if (spec.save && !spec.fork) {
      session = store.open(earlier);
      checkProject(session, project, setup);
    } else {
      const entries = disk().read(earlier);
      checkProject({ id: earlier, dir: disk().readWorkspace(earlier), entries }, project, setup);
      // With --no-save the run goes on from a copy in memory, and the stored session stays as it was.
      session = store.create({ ...place, id: spec.fork ? spec.sessionId : earlier }, entries);
    }
    storeProject(session, project);
    return [session, store];
  } catch (error) {
    session?.close();
    throw error;
  }
}

/** Refuses a session from another project, whose history would otherwise reach this project's model and output. */
function checkProject(
  { id, dir, entries }: Pick<Session, 'id' | 'dir' | 'entries'>,
  current: ProjectIdentity,
  { spec, env, dir: workspace }: Setup,
): void {
  // 1.0 stored only the folder. Once that is gone, nothing tells a fresh checkout from another repository.
  const earlier = findProjectIdentity(entries) ?? (existsSync(dir) && { dir, repository: identifyRepository(dir) });
  if (!earlier) return;
  const session = `Session ${JSON.stringify(id)}`;
  if (earlier.repository && current.repository) {
    if (isSameRepository(earlier.repository, current.repository, workspace, env)) return;
    throw invalidInput(
      `${session} belongs to another repository, which was in ${earlier.dir}. Use another id, or start a new session.`,
    );
  }
  // A plain folder is known only by its path, and may have become a repository since.
  if (spec.fork || (!earlier.repository && earlier.dir === current.dir)) return;
  const owner = earlier.repository ? `the repository that was in ${earlier.dir}` : `another folder, ${earlier.dir}`;
  throw invalidInput(`${session} belongs to ${owner}. Use another id, or copy the session here with --fork.`);
}

function storeProject(session: Session, project: ProjectIdentity): void {
  const stored = findProjectIdentity(session.entries);
  if (JSON.stringify(stored) === JSON.stringify(project)) return;
  // 1.0 did not record that it had masked a key, so any mask in its messages counts as one.
  const masked = !stored && session.entries.some((entry) => JSON.stringify(entry).includes(MASK));
  session.append({ type: 'settings', project, ...(masked && { masked }) });
}

function invalidInput(message: string): Failure {
  return new Failure('invalid_input', message);
}
