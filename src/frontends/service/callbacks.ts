// Sends one callback, signed as Standard Webhooks. The queue decides when, and tries again after a failure.
import { request } from '../../net/http.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { version } from '../../util/version.ts';
import { matchCallback } from './allowlists.ts';
import { toRunView } from './http/context.ts';
import type { CallbackBody } from './http/schemas.ts';
import type { ServerPolicy } from './policy.ts';
import type { Backend, Callback } from './queue/backend.ts';

const TIMEOUT_MS = 15_000;
/** A queue sends only so many callbacks at once, and one tenant's silent receiver must not take all those places. */
const MAX_UNANSWERED_PER_TENANT = 16;

const unanswered = new Map<string, number>();

/** Rejects unless the receiver answered with 2xx. No message holds the URL, whose path or query may be a secret. */
export async function sendCallback(
  backend: Backend,
  policy: ServerPolicy,
  { id, runID, kind }: Callback,
): Promise<void> {
  const run = await backend.get(runID);
  // There is nothing left to tell of a run that was deleted, or of an approval that was answered.
  if (run?.meta.callback === undefined || (kind === 'approval' && run.pendingApprovals.length === 0)) return;
  // The config may have changed since the run was accepted.
  const owner = policy.callers.findOwner(run.meta.tenant);
  const url = owner && matchCallback(run.meta.callback, owner.callbacks);
  if (!url) throw new Error("its URL is no longer in its tenant's callbacks");

  const count = (change: number): unknown => unanswered.set(owner.name, (unanswered.get(owner.name) ?? 0) + change);
  if (unanswered.get(owner.name) === MAX_UNANSWERED_PER_TENANT) {
    throw new Error(`${MAX_UNANSWERED_PER_TENANT} others of its tenant are still waiting for an answer`);
  }
  count(1);
  const body = JSON.stringify({ type: `run.${kind}`, ...toRunView(run) } satisfies CallbackBody);
  await postSigned(url, id, body, owner.callbackSecret!).finally(() => count(-1));
}

async function postSigned(url: string, id: string, body: string, secret: string): Promise<void> {
  const { Webhook } = await import('standardwebhooks');
  const now = new Date();
  const headers = {
    'content-type': 'application/json',
    'user-agent': `truerun/${version}`,
    'webhook-id': id,
    'webhook-timestamp': String(Math.floor(now.getTime() / 1000)),
    'webhook-signature': new Webhook(secret).sign(id, now, body),
  };
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await request(url, {
    method: 'POST',
    headers,
    body,
    signal,
    redirect: 'manual',
    repeatable: true,
  }).catch((error: unknown) => {
    throw new Error(
      signal.aborted ? `no answer came in ${TIMEOUT_MS / 1000}s` : (errorCode(error) ?? errorMessage(error)),
    );
  });
  response.body.destroy();
  if (response.status < 300) return;
  throw new Error(
    `the answer was ${response.status}${response.status < 400 ? ', and a redirect is never followed' : ''}`,
  );
}
