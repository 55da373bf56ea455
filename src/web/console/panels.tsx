// The three figures above the list of runs.
import type { VNode } from 'preact';
import { type Reason, reasons } from '../../protocol/reasons.ts';
import type { ApiBudget, ApiQueue, QueueSample, UsageRow } from '../../protocol/service-api.ts';
import { addUsage, noUsage } from '../../protocol/usage.ts';
import { formatKnownCost, formatPassRate } from '../../trace/format.ts';
import { formatCount, plural } from '../../util/text.ts';
import { Bar, type BarColour, BarList, type BarRow, Panel } from '../charts.tsx';
import { followLink, linkToList } from './address.ts';

const MAX_REASONS = 6;
const MAX_BUDGETS = 4;
const NEARLY_SPENT = 0.8;

const countRuns = (rows: UsageRow[], which: 'runs' | 'completed'): number =>
  rows.reduce((sum, row) => sum + row[which], 0);

function pickColour(reason: string | null): BarColour {
  if (reason === 'completed') return 'ok';
  return reasons[reason as Reason]?.stop === 'cancelled' ? 'neutral' : 'failed';
}

/** `rows` has one row for each reason. */
export function PassRatePanel({ rows, query }: { rows: UsageRow[] | undefined; query: URLSearchParams }): VNode {
  if (!rows) return <Panel title="Pass rate" />;
  const [runs, completed] = [countRuns(rows, 'runs'), countRuns(rows, 'completed')];
  if (runs === 0) return <Panel title="Pass rate" figure="–" note="No run ended in this time" />;
  const sorted = rows.toSorted((a, b) => b.completed - a.completed || b.runs - a.runs);
  const countColour = (colour: BarColour): number =>
    countRuns(
      rows.filter(({ key }) => pickColour(key) === colour),
      'runs',
    );
  const colours = ['ok', 'failed', 'neutral'] as const;
  const note = `${formatCount(completed)} of ${plural(runs, 'run')}`;
  return (
    <Panel title="Pass rate" figure={formatPassRate(completed, runs)} note={note}>
      <Bar segments={colours.map((colour) => ({ colour, share: countColour(colour) / runs }))} />
      <ul class="legend reason-counts">
        {sorted.slice(0, MAX_REASONS).map(({ key, runs: count }) => (
          <li key={key}>
            <Swatch colour={pickColour(key)} />
            <a href={linkToList(query, { reason: key ?? '', state: '' })} onClick={followLink}>
              {key}
            </a>
            <span class="bar-figure">{formatCount(count)}</span>
          </li>
        ))}
        {sorted.length > MAX_REASONS && (
          <li class="muted">and {plural(sorted.length - MAX_REASONS, 'other reason')}</li>
        )}
      </ul>
    </Panel>
  );
}

interface SpendProps {
  rows: UsageRow[] | undefined;
  budgets: ApiBudget[];
  namesTenants: boolean;
}

export function SpendPanel({ rows, budgets, namesTenants }: SpendProps): VNode {
  if (!rows) return <Panel title="Spend" />;
  const usage = rows.reduce((sum, row) => addUsage(sum, row.usage), noUsage);
  const completed = countRuns(rows, 'completed');
  const perPass = usage.costUSD && completed ? formatKnownCost({ ...usage, costUSD: usage.costUSD / completed }) : '';
  const bars = budgets
    .flatMap((budget) => toBudgetBars(budget, namesTenants))
    .toSorted((a, b) => b.segments[0]!.share - a.segments[0]!.share);
  return (
    <Panel title="Spend" figure={formatKnownCost(usage)} note={perPass && `${perPass} per pass`}>
      {bars.length > 0 ? <BarList rows={bars.slice(0, MAX_BUDGETS)} /> : <p class="muted">No budget is set.</p>}
      {bars.length > MAX_BUDGETS && (
        <details>
          <summary class="muted">{plural(bars.length - MAX_BUDGETS, 'more budget')}</summary>
          <BarList rows={bars.slice(MAX_BUDGETS)} />
        </details>
      )}
    </Panel>
  );
}

function toBudgetBars({ tenant, per, cost, tokens, spent }: ApiBudget, namesTenant: boolean): BarRow[] {
  const toBar = (used: number, limit: number, figure: string): BarRow => {
    const share = used >= limit ? 1 : used / limit;
    const colour = share === 1 ? 'failed' : share >= NEARLY_SPENT ? 'warning' : 'cost';
    const label = `${namesTenant ? tenant : 'Budget'} ${per === 'day' ? 'today' : 'this month'}`;
    return { label: share === 1 ? `${label}, used up` : label, figure, segments: [{ share, colour }] };
  };
  const dollars = (costUSD: number): string => formatKnownCost({ costUSD, costStatus: 'reported' });
  const compact = (count: number): string => count.toLocaleString('en', { notation: 'compact' });
  return [
    ...(cost === undefined ? [] : [toBar(spent.cost, cost, `${dollars(spent.cost)} of ${dollars(cost)}`)]),
    ...(tokens === undefined
      ? []
      : [toBar(spent.tokens, tokens, `${compact(spent.tokens)} of ${compact(tokens)} tokens`)]),
  ];
}

export function QueuePanel({ queue, title }: { queue: ApiQueue | undefined; title: string }): VNode {
  if (!queue) return <Panel title={title} />;
  const { queued, running, workers, slots, history } = queue;
  const capacity = workers === 0 ? 'no worker is up' : `${plural(slots, 'slot')} on ${plural(workers, 'worker')}`;
  return (
    <Panel title={title} figure={`${formatCount(queued)} waiting`} note={`${formatCount(running)} running`}>
      {history.length > 1 ? <QueueChart history={history} /> : <p class="muted">The chart needs a few more seconds.</p>}
      <ul class="legend">
        <li>
          <Swatch colour="warning" /> waiting
        </li>
        <li>
          <Swatch colour="cost" /> running
        </li>
        <li class="muted capacity">{capacity}</li>
      </ul>
    </Panel>
  );
}

/** The waiting runs are stacked on the running ones. */
function QueueChart({ history }: { history: QueueSample[] }): VNode {
  const [from, to] = [history[0]!.at, history.at(-1)!.at];
  const countAll = ({ queued, running }: QueueSample): number => queued + running;
  const peak = Math.max(...history.map(countAll));
  const toArea = (count: (sample: QueueSample) => number): string => {
    const points = history.map((sample) => `${(sample.at - from) / (to - from)},${1 - count(sample) / (peak || 1)}`);
    return `0,1 ${points.join(' ')} 1,1`;
  };
  const start = new Date(from).toLocaleTimeString([], { timeStyle: 'short' });
  const description = `Since ${start}, at most ${plural(peak, 'run')} waited or ran at once.`;
  return (
    <figure class="queue-chart">
      <svg viewBox="0 0 1 1" preserveAspectRatio="none" role="img" aria-label={description}>
        <polygon class="fill-warning" points={toArea(countAll)} />
        <polygon class="fill-cost" points={toArea(({ running }) => running)} />
      </svg>
      <figcaption class="muted">
        <span>{start}</span>
        <span>peak {formatCount(peak)}</span>
        <span>now</span>
      </figcaption>
    </figure>
  );
}

function Swatch({ colour }: { colour: BarColour }): VNode {
  return (
    <svg class="swatch" aria-hidden="true">
      <rect class={`fill-${colour}`} width="100%" height="100%" />
    </svg>
  );
}
