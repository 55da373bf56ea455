// The console's first screen: the figures, the filters and the list of runs.
import type { VNode } from 'preact';
import { reasons } from '../../protocol/reasons.ts';
import type { ApiAccount, ApiQueue, ApiRun, UsageRow } from '../../protocol/service-api.ts';
import { followLink, linkToList, navigate } from './address.ts';
import type { Api } from './api.ts';
import { PollProblem, readFields, useTitle } from './controls.tsx';
import { PassRatePanel, QueuePanel, SpendPanel } from './panels.tsx';
import { type Polled, usePoll } from './poll.ts';
import { RunTable } from './run-table.tsx';

const LIST_POLL_MS = 2000;
const FIGURES_POLL_MS = 5000;
const FILTERS = ['state', 'reason', 'tenant', 'label'];
const DEFAULT_PERIOD = '24h';
const PERIODS = { '1h': 'Last hour', '24h': 'Last 24 hours', '7d': 'Last 7 days', '30d': 'Last 30 days' };
const RUN_REASONS = Object.entries(reasons).flatMap(([reason, { exit }]) => (exit === undefined ? [] : reason));

interface OverviewProps {
  api: Api;
  account: Polled<ApiAccount>;
  query: URLSearchParams;
  /** Behind a run, the list keeps its rows and asks for nothing. */
  isShown: boolean;
}

/** A link may have gained other parameters on its way, which the server would refuse. */
const pickParameters = (query: URLSearchParams, names: string[]): URLSearchParams =>
  new URLSearchParams([...query].filter(([name, value]) => value && names.includes(name)));

export function Overview({ api, account, query, isShown }: OverviewProps): VNode | null {
  const usePath = <Answer,>(path: string | undefined, pauseMs: number): Polled<Answer> =>
    usePoll(
      isShown ? path : undefined,
      (signal) => api.json<Answer>(path!, { signal }),
      () => pauseMs,
    );
  const isOperator = account.value?.operator ?? false;
  const tenant = query.get('tenant') ?? '';
  const since = query.get('since') || DEFAULT_PERIOD;
  const usageQuery = new URLSearchParams({ by: 'reason', since, ...(tenant && { tenant }) });

  type Rows = { rows: UsageRow[] };
  const listPath = `runs?${pickParameters(query, [...FILTERS, 'after'])}`;
  const list = usePath<{ runs: ApiRun[]; next: string | null }>(listPath, LIST_POLL_MS);
  const usage = usePath<Rows>(`usage?${usageQuery}`, FIGURES_POLL_MS);
  const queue = usePath<ApiQueue>('queue', LIST_POLL_MS);
  useTitle(isShown ? 'Runs' : undefined);
  if (!isShown) return null;

  const tenants = account.value?.tenants ?? [];
  const budgets = (account.value?.budgets ?? []).filter((budget) => !tenant || budget.tenant === tenant);
  const isFiltered = pickParameters(query, FILTERS).size > 0;
  const hasTenants = isOperator && tenants.length > 0;
  return (
    <div class="overview">
      <PollProblem polls={[list, usage, queue, account]} />
      <div class="title-row">
        <h1>Runs</h1>
        {hasTenants && (
          <Filter query={query} name="tenant" label="Tenant" any="All" options={[...tenants, account.value!.tenant]} />
        )}
        <Filter query={query} name="since" label="Figures for" value={since} options={PERIODS} />
      </div>
      <div class="figure-panels" role="group" aria-label="Figures" tabIndex={0}>
        <PassRatePanel rows={usage.value?.rows} query={query} />
        <SpendPanel rows={usage.value?.rows} budgets={budgets} namesTenants={isOperator} />
        <QueuePanel queue={queue.value} title={tenant && isOperator ? 'Queue of all tenants' : 'Queue'} />
      </div>
      <section class="card" aria-label="List of runs">
        <div class="filters">
          <Filter query={query} name="state" label="State" any="Any" options={['queued', 'running', 'done']} />
          <Filter query={query} name="reason" label="Outcome" any="Any" options={RUN_REASONS} />
          <LabelFilter query={query} />
          {isFiltered && (
            <a href={linkToList(query, Object.fromEntries(FILTERS.map((name) => [name, ''])))} onClick={followLink}>
              Clear filters
            </a>
          )}
        </div>
        {list.value?.runs.length ? (
          <RunTable runs={list.value.runs} query={query} showsTenant={hasTenants} />
        ) : (
          <p class="empty">{describeEmptyList(list, isFiltered || query.has('after'))}</p>
        )}
        <Pages query={query} next={list.value?.next} />
      </section>
    </div>
  );
}

function describeEmptyList({ value, error }: Polled<unknown>, isFiltered: boolean): string {
  if (!value) return error ? 'The runs could not be listed.' : 'Loading…';
  return isFiltered ? 'No run matches these filters.' : 'There are no runs yet. Start one with "New run".';
}

interface FilterProps {
  query: URLSearchParams;
  name: string;
  label: string;
  /** The values, or each value with its text. */
  options: string[] | Record<string, string>;
  /** The text of the choice that filters nothing. */
  any?: string;
  value?: string;
}

function Filter({ query, name, label, options, any, value = query.get(name) ?? '' }: FilterProps): VNode {
  const texts = new Map(Array.isArray(options) ? options.map((each) => [each, each]) : Object.entries(options));
  // An address that was typed may hold a value that is not on offer.
  if (value && !texts.has(value)) texts.set(value, value);
  return (
    <label>
      {label}
      <select value={value} onChange={(event) => navigate(linkToList(query, { [name]: event.currentTarget.value }))}>
        {any && <option value="">{any}</option>}
        {[...texts].map(([option, text]) => (
          <option key={option} value={option}>
            {text}
          </option>
        ))}
      </select>
    </label>
  );
}

function LabelFilter({ query }: { query: URLSearchParams }): VNode {
  const labels = query.getAll('label');
  const add = (event: SubmitEvent): void => {
    const { label = '' } = readFields(event);
    (event.currentTarget as HTMLFormElement).reset();
    navigate(linkToList(query, { label: [...new Set([...labels, label])] }));
  };
  return (
    <>
      <form onSubmit={add}>
        <label>
          Label
          <input name="label" placeholder="key=value" pattern="[^=]+=.*" title="KEY=VALUE" enterkeyhint="search" />
        </label>
      </form>
      {labels.map((label) => (
        <a
          key={label}
          class="chip chosen"
          href={linkToList(query, { label: labels.filter((other) => other !== label) })}
          onClick={followLink}
          aria-label={`Remove the filter ${label}`}
        >
          {label} ×
        </a>
      ))}
    </>
  );
}

function Pages({ query, next }: { query: URLSearchParams; next: string | null | undefined }): VNode | null {
  if (!next && !query.has('after')) return null;
  return (
    <nav class="pages" aria-label="Pages">
      {query.has('after') && (
        <a href={linkToList(query, {})} onClick={followLink}>
          Newest runs
        </a>
      )}
      {next && (
        <a href={linkToList(query, { after: next })} onClick={followLink}>
          Older runs
        </a>
      )}
    </nav>
  );
}
