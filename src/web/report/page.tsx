// The page of `truerun report --html`. It has no script.
import type { VNode } from 'preact';
import { formatKnownCost, formatPassRate } from '../../trace/format.ts';
import type { ReportRow, RunsReport } from '../../trace/report/sum.ts';
import {
  figures,
  formatCostPerPass,
  formatFailures,
  formatKey,
  formatMedian,
  formatProblem,
  listCaveats,
} from '../../trace/report/table.ts';
import { formatCount, plural } from '../../util/text.ts';
import { type BarColour, BarList, type BarRow, Panel } from '../charts.tsx';
import { type Page, renderPage } from '../page.tsx';
import chartStyles from '../charts.css?bundle';
import styles from './report.css?bundle';

/** The table has every row. A chart has those with the most runs. */
const MAX_CHART_ROWS = 20;

export function renderReportPage(report: RunsReport): Page {
  const title = `${plural(report.total.runs, 'run')} by ${report.by}`;
  const body = <Report report={report} title={title} />;
  return renderPage({ title: `${title} · truerun report`, body, styles: [chartStyles, styles] });
}

function Report({ report, title }: { report: RunsReport; title: string }): VNode {
  const { rows, total } = report;
  const largest = new Set(rows.toSorted((a, b) => b.runs - a.runs).slice(0, MAX_CHART_ROWS));
  const charted = rows.filter((row) => largest.has(row));
  const failures = toFailureBars(total);
  return (
    <main class="page report">
      <header>
        <p class="muted">truerun report</p>
        <h1>{title}</h1>
      </header>
      <div class="figure-panels report-totals">
        <Panel title="Pass rate" figure={formatPassRate(total.completed, total.runs)} note={formatPasses(total)} />
        <Panel title="Cost" figure={formatKnownCost(total.usage)} />
        <Panel title="Cost per pass" figure={formatCostPerPass(total)} />
        <Panel title="Median time" figure={formatMedian(total)} />
      </div>
      <Table report={report} />
      {charted.length < rows.length && (
        <p class="muted">The charts show the {MAX_CHART_ROWS} rows with the most runs.</p>
      )}
      <div class="figure-panels report-charts">
        <Panel title="Pass rate">
          <BarList rows={charted.map(toPassBar)} />
        </Panel>
        <Panel title="Cost per pass, failed runs included">
          <BarList rows={toScaledBars(charted, 'cost', (row) => row.costPerPassUSD, formatCostPerPass)} />
        </Panel>
        <Panel title="Median time">
          <BarList rows={toScaledBars(charted, 'time', (row) => row.time?.medianMs, formatMedian)} />
        </Panel>
        <Panel title="Why runs did not pass">
          {failures.length > 0 ? <BarList rows={failures} /> : <p>Every run passed.</p>}
        </Panel>
      </div>
      <Caveats report={report} />
    </main>
  );
}

function Table({ report: { by, rows } }: { report: RunsReport }): VNode {
  return (
    <section class="card report-table" aria-label="All figures" tabIndex={0}>
      <table>
        <thead>
          <tr>
            {[by, ...Object.keys(figures), 'failures'].map((heading) => (
              <th key={heading} scope="col">
                {heading}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row) => (
            <tr key={row.key}>
              <th scope="row">{formatKey(row)}</th>
              {Object.entries(figures).map(([heading, format]) => (
                <td key={heading}>{format(row)}</td>
              ))}
              <td class="muted">{formatFailures(row).replaceAll(/(?<=\d) /g, '\u00a0')}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Caveats({ report }: { report: RunsReport }): VNode | null {
  const caveats = listCaveats(report);
  if (caveats.length === 0) return null;
  return (
    <Panel title="About the streams">
      <p>{caveats.join(' ')}</p>
      <ul class="report-problems">
        {report.problems.map((problem, at) => (
          <li key={at}>{formatProblem(problem)}</li>
        ))}
      </ul>
    </Panel>
  );
}

const formatPasses = ({ completed, runs }: ReportRow): string => `${formatCount(completed)} of ${formatCount(runs)}`;

function toPassBar(row: ReportRow): BarRow {
  return {
    label: formatKey(row),
    figure: `${formatPassRate(row.completed, row.runs)} (${formatPasses(row)})`,
    segments: [{ share: row.passRate, colour: 'ok' }],
  };
}

/** The largest value fills the width. One that is unknown has no bar, and its figure says so. */
function toScaledBars(
  rows: ReportRow[],
  colour: BarColour,
  getValue: (row: ReportRow) => number | null | undefined,
  format: (row: ReportRow) => string,
): BarRow[] {
  const largest = Math.max(...rows.map((row) => getValue(row) ?? 0)) || 1;
  return rows.map((row) => ({
    label: formatKey(row),
    figure: format(row),
    segments: [{ share: (getValue(row) ?? 0) / largest, colour }],
  }));
}

function toFailureBars({ reasons, runs, completed }: ReportRow): BarRow[] {
  return Object.entries(reasons)
    .filter(([reason]) => reason !== 'completed')
    .map(([reason, count]) => ({
      label: reason,
      figure: formatCount(count),
      segments: [{ share: count / (runs - completed), colour: 'failed' }],
    }));
}
