// What a person can do to a run. Each control gets the run from the record that is shown beside it.
import type { VNode } from 'preact';
import { useState } from 'preact/hooks';
import type { ApiRun, PendingApproval } from '../../protocol/service-api.ts';
import { isObject } from '../../util/json.ts';
import { printable } from '../../util/text.ts';
import { navigate } from './address.ts';
import type { Api } from './api.ts';
import { ActionButton, createIdempotencyKey, readFields, useAction, useIsMounted } from './controls.tsx';

interface RunProps {
  api: Api;
  run: ApiRun;
}

/** The buttons beside a run's title. */
export function RunActions({ api, run: { id, state, hasPatch } }: RunProps): VNode {
  const action = useAction();
  const isMounted = useIsMounted();
  const [isCancelling, setCancelling] = useState(false);
  const [isConfirming, setConfirming] = useState(false);
  const [retryKey] = useState(createIdempotencyKey);

  const cancel = (): void =>
    action.start('cancel the run', async () => {
      await api.json(`runs/${id}/cancel`, { method: 'POST' });
      setCancelling(true);
    });
  const retry = (): void =>
    action.start('retry the run', async () => {
      const headers = { 'idempotency-key': retryKey };
      const next = await api.json<{ id: string }>(`runs/${id}/retry`, { method: 'POST', headers });
      if (isMounted.current) navigate(`#${next.id}`);
    });
  const remove = (): void =>
    action.start('delete the run', async () => {
      await api.json(`runs/${id}`, { method: 'DELETE' });
      if (isMounted.current) navigate(location.pathname + location.search);
    });
  const download = (): void =>
    action.start('download the patch', async () => saveFile(`${id}.patch`, await api.blob(`runs/${id}/patch`)));

  const button = (key: string, text: string, onPress: () => void, kind?: 'danger'): VNode => (
    <ActionButton key={key} action={action} onPress={onPress} kind={kind}>
      {text}
    </ActionButton>
  );
  const listButtons = (): (VNode | false)[] => {
    if (state !== 'done') return [button('cancel', isCancelling ? 'Cancelling…' : 'Cancel run', cancel, 'danger')];
    // "Keep" takes the place and the focus of "Delete", so that pressing twice deletes nothing.
    if (isConfirming) {
      return [
        <span key="question">Delete this run with its events and patch?</span>,
        button('confirm', 'Delete for good', remove, 'danger'),
        button('delete', 'Keep', () => setConfirming(false)),
      ];
    }
    return [
      hasPatch && button('patch', 'Download patch', download),
      button('retry', 'Retry', retry),
      button('delete', 'Delete', () => setConfirming(true)),
    ];
  };
  return (
    <div class="actions">
      {listButtons()}
      {action.message}
    </div>
  );
}

/** A plain link could not send the token. */
function saveFile(name: string, content: Blob): void {
  const href = URL.createObjectURL(content);
  Object.assign(document.createElement('a'), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** What a running run may be told. It stays at the foot of the window, so that a question is seen from anywhere. */
export function RunInputs({ api, run }: RunProps): VNode | null {
  // Another program has no inbox, and asks for no approval.
  if (run.request?.engine) return null;
  return (
    <section class="card run-inputs" aria-label="Answer or steer the run">
      <div aria-live="polite">
        {run.pendingApprovals.map((approval) => (
          <Approval key={approval.callID} api={api} run={run} approval={approval} />
        ))}
      </div>
      <Steer api={api} run={run} />
    </section>
  );
}

function Approval({ api, run, approval }: RunProps & { approval: PendingApproval }): VNode {
  const { callID, tool, description, input, expiresAt } = approval;
  const action = useAction();
  const answer = (allow: boolean): void =>
    action.start('send the answer', () =>
      api.json(`runs/${run.id}/approvals/${encodeURIComponent(callID)}`, { method: 'POST', body: { allow } }),
    );
  return (
    <div class="approval" role="group" aria-label={`Approval for ${tool}`}>
      <div>
        <h2>
          The agent asks to use <code>{printable(tool)}</code>
        </h2>
        <pre tabIndex={0}>{formatInput(input)}</pre>
        <p class="muted">
          It needs <code>{description}</code>. With no answer by {new Date(expiresAt).toLocaleTimeString()}, it is
          refused.
        </p>
      </div>
      <div class="actions">
        <ActionButton action={action} onPress={() => answer(false)}>
          Refuse
        </ActionButton>
        <ActionButton action={action} onPress={() => answer(true)} kind="primary">
          Allow
        </ActionButton>
        {action.message}
      </div>
    </div>
  );
}

/** The whole input, since it is what is being allowed. Characters that hide or reorder text are spelled out. */
function formatInput(input: unknown): string {
  const format = (value: unknown): string => (typeof value === 'string' ? value : JSON.stringify(value, null, 2));
  const lines = isObject(input)
    ? Object.entries(input).map(([name, value]) => `${name}: ${format(value)}`)
    : [format(input)];
  return printable(lines.join('\n').replaceAll('\x1b', '\\x1b'));
}

function Steer({ api, run }: RunProps): VNode {
  const action = useAction();
  const [wasSent, setSent] = useState(false);
  const submit = (event: SubmitEvent): void => {
    const field = (event.currentTarget as HTMLFormElement).querySelector('input')!;
    const body = readFields(event);
    action.start('send the message', async () => {
      await api.json(`runs/${run.id}/messages`, { method: 'POST', body });
      // More may have been typed while it was sent.
      if (field.value.trim() === body.message) field.value = '';
      setSent(true);
    });
  };
  return (
    <form class="actions steer" onSubmit={submit} onInput={() => setSent(false)}>
      <input
        name="message"
        aria-label="Message to the agent"
        placeholder="Steer the agent with a message"
        autocomplete="off"
        required
      />
      <button aria-disabled={action.isBusy}>Send</button>
      <p class="muted" role="status">
        {wasSent && 'Sent. The agent reads it at its next turn.'}
      </p>
      {action.message}
    </form>
  );
}
