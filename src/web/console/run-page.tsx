// One run. The page is keyed by the run's id, so nothing of one run is ever shown or pressed under another's title.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { ApiRun } from '../../protocol/service-api.ts';
import { RunModel } from '../run/model.ts';
import { RunView } from '../run/run-view.tsx';
import { followLink } from './address.ts';
import { type Api, ApiError } from './api.ts';
import { formatDateTime, PollProblem, useTitle } from './controls.tsx';
import { usePoll } from './poll.ts';
import { RunActions, RunInputs } from './run-actions.tsx';
import { OutcomeBadge } from './run-table.tsx';

const LIVE_POLL_MS = 700;
/** A run that has ended can still be deleted. */
const ENDED_POLL_MS = 15_000;
/** A larger patch can be downloaded, but is not shown. */
const MAX_SHOWN_PATCH = 4 * 1024 * 1024;

interface Snapshot {
  /** Null if there is no such run. */
  run: ApiRun | null;
  isLive?: boolean;
  patch?: string | undefined;
}

/** Fetches a run's record, and gives its model only the events that are new. */
class RunFollower {
  readonly model = new RunModel();
  readonly #api: Api;
  readonly #id: string;
  #seq = -1;
  #patch: { text: string | undefined } | undefined;

  constructor(api: Api, id: string) {
    this.#api = api;
    this.#id = id;
  }

  async update(signal: AbortSignal): Promise<Snapshot> {
    // Other text, such as `..`, could lead the request to another route.
    if (!/^\w+$/.test(this.#id)) return { run: null };
    try {
      const run = await this.#api.json<ApiRun>(`runs/${this.#id}`, { signal });
      const isBehind = (): boolean => this.#seq < (run.result?.seq ?? Infinity);
      if (isBehind()) await this.#addEvents(signal);
      if (run.hasPatch) this.#patch ??= await this.#loadPatch(signal);
      return { run, isLive: isBehind(), patch: this.#patch?.text };
    } catch (error) {
      if (error instanceof ApiError && error.status === 404) return { run: null };
      throw error;
    }
  }

  async #addEvents(signal: AbortSignal): Promise<void> {
    for await (const events of this.#api.events(this.#id, this.#seq, signal)) {
      this.#seq = events.at(-1)!.seq;
      this.model.add(events);
    }
  }

  async #loadPatch(signal: AbortSignal): Promise<{ text: string | undefined }> {
    const blob = await this.#api.blob(`runs/${this.#id}/patch`, { signal }, MAX_SHOWN_PATCH);
    return { text: blob.size > MAX_SHOWN_PATCH ? undefined : await blob.text() };
  }
}

export function RunPage({ api, id }: { api: Api; id: string }): VNode {
  const follower = useMemo(() => new RunFollower(api, id), [api, id]);
  const poll = usePoll(
    id,
    (signal) => follower.update(signal),
    ({ isLive }) => (isLive ? LIVE_POLL_MS : ENDED_POLL_MS),
  );
  const { run, isLive, patch } = poll.value ?? {};
  useTitle(formatTabTitle(run));
  // The key drops the message of a Cancel that failed, once the run has ended anyway.
  const actions = run && <RunActions key={run.state === 'done'} api={api} run={run} />;
  return (
    <div class="run-page">
      <PollProblem polls={[poll]} />
      <nav class="run-facts" aria-label="About this run">
        <a href={location.pathname + location.search} onClick={followLink}>
          ← Runs
        </a>
        {run && <Facts run={run} />}
      </nav>
      {run === undefined && <h1 class="empty">Loading the run…</h1>}
      {run === null && (
        <div class="card empty">
          <h1>No such run</h1>
          <p>
            This token can see no run <code>{id}</code>. It may have been deleted or be past the server's retention, or
            the link may be wrong.
          </p>
        </div>
      )}
      {/* A run that has not started has the same view, so that its buttons stay in place when it starts. */}
      {run && (
        <RunView
          model={follower.model}
          live={isLive}
          title={run.title || undefined}
          actions={actions}
          placeholder={<Unstarted run={run} />}
          patch={patch}
          hashPrefix={`#${id}/`}
        />
      )}
      {run?.state === 'running' && <RunInputs api={api} run={run} />}
    </div>
  );
}

function formatTabTitle(run: ApiRun | null | undefined): string {
  if (!run) return run === null ? 'No such run' : 'Loading';
  const state = run.pendingApprovals.length > 0 ? 'needs approval' : (run.result?.terminalReason ?? run.state);
  return `${state}: ${run.title}`;
}

/** What the run's events do not say. */
function Facts({ run: { tenant, request } }: { run: ApiRun }): VNode {
  return (
    <>
      <span>tenant {tenant}</span>
      {request?.repo && <span>{[request.repo, request.ref].filter(Boolean).join(' at ')}</span>}
    </>
  );
}

function Unstarted({ run }: { run: ApiRun }): VNode {
  return (
    <div class="card unstarted">
      <p>
        <OutcomeBadge run={run} /> {run.state === 'queued' ? 'It is waiting for a free worker.' : 'It is starting.'}
      </p>
      <p class="muted">
        Submitted {formatDateTime(run.createdAt)} as <code>{run.id}</code>
      </p>
      <pre>{run.request?.message}</pre>
    </div>
  );
}
