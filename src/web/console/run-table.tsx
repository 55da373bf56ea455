import type { VNode } from 'preact';
import { reasons } from '../../protocol/reasons.ts';
import { measureRunTime } from '../../protocol/run-time.ts';
import type { ApiRun } from '../../protocol/service-api.ts';
import { formatDuration, formatKnownCost } from '../../trace/format.ts';
import { oneLine } from '../../util/text.ts';
import { followLink, linkToList } from './address.ts';
import { formatDateTime } from './controls.tsx';

const MAX_LABELS = 4;
const MAX_LABEL = 40;
const MAX_CAUSE = 200;

interface RunTableProps {
  runs: ApiRun[];
  query: URLSearchParams;
  showsTenant: boolean;
}

export function RunTable({ runs, query, showsTenant }: RunTableProps): VNode {
  return (
    <table class="runs">
      <thead>
        <tr>
          <th class="runs-outcome">Outcome</th>
          <th>Run</th>
          {showsTenant && <th class="runs-tenant">Tenant</th>}
          <th class="runs-figure">Submitted</th>
          <th class="runs-figure">Took</th>
          <th class="runs-figure runs-cost">Cost</th>
        </tr>
      </thead>
      <tbody>
        {runs.map((run) => (
          <tr key={run.id}>
            <td class="runs-outcome">
              <OutcomeBadge run={run} />
            </td>
            <td class="runs-title">
              <a href={`#${run.id}`}>{run.title || run.id}</a> <LabelLinks run={run} query={query} />
              {run.result?.error && <p class="muted runs-cause">{oneLine(run.result.error.message, MAX_CAUSE)}</p>}
            </td>
            {showsTenant && <td class="runs-tenant">{run.tenant}</td>}
            <td class="runs-figure">
              <time title={formatDateTime(run.createdAt)}>{formatAge(run.createdAt)}</time>
            </td>
            <td class="runs-figure">{run.result && formatDuration(measureRunTime(run.result))}</td>
            <td class="runs-figure runs-cost">{run.result && formatKnownCost(run.result.usage)}</td>
          </tr>
        ))}
      </tbody>
    </table>
  );
}

export function OutcomeBadge({ run: { state, result, pendingApprovals } }: { run: ApiRun }): VNode {
  if (pendingApprovals.length > 0) return <span class="badge waiting">needs approval</span>;
  if (!result) return <span class={`badge ${state === 'running' ? 'open' : ''}`}>{state}</span>;
  const reason = result.terminalReason;
  const tone = reason === 'completed' ? 'ok' : reasons[reason]?.stop === 'cancelled' ? 'cancelled' : 'failed';
  return <span class={`badge ${tone}`}>{reason}</span>;
}

/** A run's first labels, each a link that filters the list by it. */
function LabelLinks({ run, query }: { run: ApiRun; query: URLSearchParams }): VNode {
  const labels = Object.entries(run.labels).map((pair) => pair.join('='));
  return (
    <>
      {labels.slice(0, MAX_LABELS).map((label) => (
        <a
          key={label}
          class="chip"
          href={linkToList(query, { label: [...new Set([...query.getAll('label'), label])] })}
          onClick={followLink}
        >
          {oneLine(label, MAX_LABEL)}
        </a>
      ))}
      {labels.length > MAX_LABELS && <span class="chip">{labels.length - MAX_LABELS} more</span>}
    </>
  );
}

function formatAge(ms: number): string {
  const seconds = Math.max(0, Math.floor((Date.now() - ms) / 1000));
  const units = { d: 86_400, h: 3600, m: 60 };
  const [unit, size] = Object.entries(units).find(([, length]) => seconds >= length) ?? ['s', 1];
  return `${Math.floor(seconds / size)}${unit} ago`;
}
