import type { VNode } from 'preact';
import { useRef } from 'preact/hooks';
import type { ApiAccount } from '../../protocol/service-api.ts';
import { navigate } from './address.ts';
import type { Api } from './api.ts';
import { createIdempotencyKey, readFields, useAction } from './controls.tsx';

const splitLines = (text: string | undefined): string[] | undefined =>
  text?.split('\n').flatMap((line) => line.trim() || []);

function parseLabel(pair: string): [string, string] {
  const at = pair.indexOf('=');
  if (at < 0) throw new Error(`The label "${pair}" has no value. Write KEY=VALUE.`);
  return [pair.slice(0, at).trim(), pair.slice(at + 1).trim()];
}

function toRequest({ setup, check, labels, maxCost, approvals, ...texts }: Record<string, string | undefined>): object {
  return {
    ...texts,
    setup: splitLines(setup),
    check: splitLines(check),
    labels: labels && Object.fromEntries(splitLines(labels)!.map(parseLabel)),
    maxCost: maxCost && Number(maxCost),
    approvals: approvals && true,
  };
}

/** The button that starts a run, with its form. The form keeps what was typed, so that a similar run is quick to start. */
export function NewRun({ api, account }: { api: Api; account: ApiAccount }): VNode {
  const dialog = useRef<HTMLDialogElement>(null);
  const key = useRef(createIdempotencyKey());
  const renewKey = (): void => void (key.current = createIdempotencyKey());
  const action = useAction();
  const submit = (event: SubmitEvent): void => {
    const fields = readFields(event);
    action.start('start the run', async () => {
      const headers = { 'idempotency-key': key.current };
      const { id } = await api.json<{ id: string }>('runs', { method: 'POST', body: toRequest(fields), headers });
      renewKey();
      dialog.current?.close();
      navigate(`#${id}`);
    });
  };
  return (
    <>
      <button class="primary" onClick={() => dialog.current!.showModal()}>
        New run
      </button>
      <dialog ref={dialog} class="card" aria-labelledby="new-run-title">
        <form class="fields two-columns" onSubmit={submit} onInput={renewKey}>
          <h2 id="new-run-title" class="wide">
            New run
          </h2>
          <label class="wide">
            Task
            <textarea name="message" rows={4} required placeholder="Fix the failing test in the cart" />
          </label>
          <Choice label="Model" name="model" options={account.models} none="The server's default" />
          <Choice label="Agent" name="engine" options={account.engines} none="truerun's own" />
          {account.repos.length > 0 && (
            <>
              <label>
                Repository
                <input name="repo" list="repos" placeholder={account.repos[0]} autocomplete="off" />
                <datalist id="repos">
                  {account.repos.map((repo) => (
                    <option key={repo} value={repo.replace(/\*.*/, '')} />
                  ))}
                </datalist>
              </label>
              <label>
                Branch, tag or commit
                <input name="ref" placeholder="HEAD" />
              </label>
            </>
          )}
          <label>
            Folder on the server
            <input name="dir" placeholder="." />
          </label>
          <label>
            Cost limit in dollars
            <input name="maxCost" type="number" min="0" step="any" />
          </label>
          <label>
            Set-up commands, one on each line
            <textarea name="setup" rows={2} placeholder="npm ci" />
          </label>
          <label>
            Checks, one on each line
            <textarea name="check" rows={2} placeholder="npm test" />
          </label>
          <label class="wide">
            Labels, one on each line
            <textarea name="labels" rows={2} placeholder="team=payments" />
          </label>
          <label class="wide tick">
            <input name="approvals" type="checkbox" /> Wait for my approval where a rule asks for it
          </label>
          <div class="wide actions">
            <button type="button" onClick={() => dialog.current!.close()}>
              Close
            </button>
            <button class="primary" aria-disabled={action.isBusy}>
              Start run
            </button>
            {action.message}
          </div>
        </form>
      </dialog>
    </>
  );
}

function Choice({
  label,
  name,
  options,
  none,
}: {
  label: string;
  name: string;
  options: string[];
  none: string;
}): VNode {
  return (
    <label>
      {label}
      <select name={name} disabled={options.length === 0}>
        <option value="">{none}</option>
        {options.map((option) => (
          <option key={option}>{option}</option>
        ))}
      </select>
    </label>
  );
}
