// A trace as HTML. It needs no script and no style attribute, so a page that shows it can forbid both.
import { formatCount, formatDuration, formatUsage } from './format.ts';
import { summarizeJob } from './job-summary.ts';
import {
  formatLabel,
  formatNote,
  formatSpanDuration,
  type Gap,
  gapLabel,
  indentLevel,
  marks,
  outline,
  spanOutcome,
  type SpanRow,
  countSpans,
  timeExtent,
} from './outline.ts';
import { stylesheet } from './stylesheet.ts';
import { summarizeTrace } from './summary.ts';
import type { Trace } from './tree.ts';
import { rowPrinter } from './waterfall.ts';

export { stylesheet };

/** The rest are listed as plain text, which costs a browser next to nothing until it is opened. */
const MAX_ROWS = 2000;
const ROWS_PER_LIST = 1000;
const LIST_COLUMNS = 140;

class Markup {
  readonly text: string;

  constructor(text: string) {
    this.text = text;
  }
}

type Part = string | number | Markup | Part[];

function escaped(part: Part): string {
  if (Array.isArray(part)) return part.map(escaped).join('');
  return part instanceof Markup ? part.text : String(part).replace(/[&<>"']/g, (mark) => `&#${mark.charCodeAt(0)};`);
}

/** Whatever is put in is escaped, unless it was made here. */
function markup(literal: TemplateStringsArray, ...parts: Part[]): Markup {
  return new Markup(String.raw({ raw: literal }, ...parts.map(escaped)));
}

/** The verdict and the spans, to be put in a page that has `stylesheet`. Each `<details>` has a lasting id. */
export function drawTrace(trace: Trace, { live = false }: { live?: boolean } = {}): string {
  const { state, verdict, messages, path, root, durationMs, usage } = summarizeTrace(trace, live);
  const job = summarizeJob(root?.run?.result ?? {}, 50);
  const items = outline(trace, MAX_ROWS).map((item) => (Array.isArray(item) ? drawGap(item) : drawRow(item, live)));
  return markup`<article class="trace">
<header class="${state}"><h1>${marks[state]} ${verdict}</h1>
<p class="totals"><span>${formatDuration(durationMs)}</span><span>${countSpans(trace.spans)}</span><span>${formatUsage(usage)}</span></p>
${messages.map((message) => markup`<p class="message">${message}</p>`)}
${path.length > 0 ? markup`<p class="path">at ${path.map((span) => span?.name ?? '…').join(' › ')}</p>` : ''}
${job.length > 0 ? markup`<p class="job">${job.join('\n')}</p>` : ''}</header>
<section aria-label="Spans">
<div class="heads" aria-hidden="true"><span>Span</span><span>Time</span><span class="duration">Took</span><span>Reason</span><span>Usage or subject</span></div>
${items}</section></article>`.text;
}

function drawRow(row: SpanRow, live: boolean): Markup {
  const { span, onFailurePath } = row;
  const state = spanOutcome(span);
  const [from, to] = timeExtent(row);
  const width = Math.max(0.6, (to - from) * 100);
  const left = Math.min(from * 100, 100 - width);
  return markup`<details id="span-${span.id}" class="span ${state} ${span.kind}${onFailurePath && !live ? ' blamed' : ''}"><summary>\
<span class="name indent-${indentLevel(span)}"><i aria-hidden="true">${marks[state]}</i>${formatLabel(span)}</span>\
<svg aria-hidden="true"><rect x="${left.toFixed(2)}%" width="${width.toFixed(2)}%" height="100%" rx="2"/></svg>\
<span class="duration">${formatSpanDuration(span)}</span>\
<span class="reason">${span.reason ?? (live ? 'running' : 'open')}</span>\
<span class="note">${formatNote(span)}</span></summary>
<dl>${listDetails(row).map(([label, text]) => (text ? markup`<dt>${label}</dt><dd>${text}</dd>` : ''))}</dl></details>\n`;
}

function listDetails({ span, root }: SpanRow): [string, string][] {
  const { usage } = span;
  const counts = {
    'model calls': usage.calls,
    'calls without usage': usage.callsWithoutUsage,
    'cache reads': usage.cacheReadTokens,
    'cache writes': usage.cacheWriteTokens,
    'reasoning tokens': usage.reasoningTokens,
  };
  const more = Object.entries(counts).map(([name, count]) => (count ? ` · ${name}: ${formatCount(count)}` : ''));
  const started =
    span === root ? new Date(span.start).toJSON() : `${formatDuration(span.start - root.start)} into the run`;
  return [
    ...Object.entries(span.content.texts),
    ['Usage', usage.calls ? formatUsage(usage) + more.join('') : ''],
    ['Started', started],
    ['Span', `${span.id} in trace ${root.run?.traceID}`],
    ['Attributes', span.content.attributes],
  ];
}

function drawGap(gap: Gap): Markup[] {
  return Array.from({ length: Math.ceil(gap.length / ROWS_PER_LIST) }, (_, index) => {
    const rows = gap.slice(index * ROWS_PER_LIST, (index + 1) * ROWS_PER_LIST);
    const { span, root } = rows[0]!;
    const label = `${gapLabel(rows)}, from ${formatDuration(span.start - root.start)} into the run`;
    return markup`<details id="more-${span.id}" class="gap"><summary><span class="name indent-${indentLevel(span)}">${label}</span></summary>
<pre>${rows.map(rowPrinter(rows, LIST_COLUMNS)).join('\n')}</pre></details>\n`;
  });
}
