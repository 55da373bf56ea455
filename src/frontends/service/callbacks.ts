// Sends one callback, signed as Standard Webhooks. The queue decides when, and tries again after a failure.
import { request } from '../../net/http.ts';
import { errorCode, errorMessage } from '../../util/errors.ts';
import { version } from '../../util/version.ts';
import { toApiRun } from './http/context.ts';
import type { CallbackBody } from './http/schemas.ts';
import { matchCallback } from './policy/allowlists.ts';
import type { ServerPolicy } from './policy/server-policy.ts';
import type { Backend, Callback } from './queue/backend.ts';

const TIMEOUT_MS = 15_000;

/** Rejects unless the receiver answered with 2xx. No message holds the URL, whose path or query may be a secret. */
export async function sendCallback(
  backend: Backend,
  policy: ServerPolicy,
  { id, runID, kind }: Callback,
): Promise<void> {
  const run = await backend.get(runID);
  // There is nothing to tell of an approval that was answered, or of a deleted run, whose id a new run may have now.
  if (run?.meta.callback === undefined || (kind === 'approval' ? run.pendingApprovals.length === 0 : !run.result))
    return;
  // The config may have changed since the run was accepted.
  const owner = policy.callers.findOwner(run.meta.tenant);
  const url = owner && matchCallback(run.meta.callback, owner.callbacks);
  if (!url) throw new Error("its URL is no longer in its tenant's callbacks");

  const body = JSON.stringify({ type: `run.${kind}`, ...toApiRun(run) } satisfies CallbackBody);
  await postSigned(url, id, body, owner.callbackSecret!);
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
