// How the context grew and where the money went, over the turns of the main conversation.
import type { VNode } from 'preact';
import { useContext, useMemo } from 'preact/hooks';
import { toTokenBuckets } from '../../protocol/usage.ts';
import { formatCost } from '../../trace/format.ts';
import { spanOutcome } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { formatCount, plural } from '../../util/text.ts';
import { ViewContext } from './view-context.ts';

/** With more turns than this, a bar stands for the highest of several. */
const MAX_BARS = 200;
/** A short run's bars are no wider than those of a run of this many turns. */
const MIN_SLOTS = 12;

interface ChartProps {
  name: string;
  class: string;
  turns: TraceSpan[];
  /** Null where it is unknown, which is drawn as a gap. */
  measure: (turn: TraceSpan) => number | null;
  format: (value: number) => string;
  remark?: string | undefined;
}

function BarChart({ name, class: className, turns, measure, format, remark = '' }: ChartProps): VNode | null {
  const { links } = useContext(ViewContext);
  const step = Math.ceil(turns.length / MAX_BARS);
  const bars: ({ turn: TraceSpan; number: number; value: number } | undefined)[] = [];
  let unknown = 0;
  for (const [at, turn] of turns.entries()) {
    const [value, slot] = [measure(turn), Math.floor(at / step)];
    if (value === null) unknown++;
    else if (value > (bars[slot]?.value ?? -1)) bars[slot] = { turn, number: at + 1, value };
  }
  if (bars.length === 0) return null;
  const peak = Math.max(0, ...bars.flatMap((bar) => bar?.value ?? []));
  const slots = Math.ceil(turns.length / step);
  const width = 100 / Math.max(MIN_SLOTS, slots);
  const gaps = unknown > 0 ? `, unknown for ${plural(unknown, 'turn')}` : '';
  const caption = `peak ${format(peak)}${remark}${gaps}`;
  return (
    <figure class={`card chart ${className}`}>
      <figcaption>
        <b>{name}</b> <span class="muted">{caption}</span>
      </figcaption>
      <svg role="img" aria-label={`${name}: ${caption}`}>
        {['0%', '45%', '90%'].map((y) => (
          <line x2="100%" y1={y} y2={y} />
        ))}
        {bars.map((bar, slot) => {
          if (!bar) return null;
          const height = Math.max(1, (90 * bar.value) / (peak || 1));
          return (
            <g class={spanOutcome(bar.turn)} onClick={() => links?.reveal(bar.turn)}>
              <title>{`Turn ${formatCount(bar.number)}: ${format(bar.value)}`}</title>
              <rect class="target" x={`${slot * width}%`} width={`${width}%`} height="90%" />
              <rect
                x={`${slot * width}%`}
                y={`${90 - height}%`}
                width={`${width * (slots > 60 ? 1 : 0.8)}%`}
                height={`${height}%`}
              />
            </g>
          );
        })}
        <text y="100%" dy="6">
          turn 1
        </text>
        <text x={`${(slots - 0.2) * width}%`} y="100%" dy="6" text-anchor="end">
          {formatCount(turns.length)}
        </text>
      </svg>
    </figure>
  );
}

export function TurnCharts({ spans }: { spans: TraceSpan[] }): VNode | null {
  return useMemo(() => {
    const turns = spans.filter(
      ({ kind, parent, side, reason }) => kind === 'attempt' && parent?.kind === 'session' && !side && reason,
    );
    if (turns.length < 2) return null;
    const limit = turns.findLast(({ contextLimit }) => contextLimit)?.contextLimit;
    return (
      <div class="panels charts">
        <BarChart
          name="Context by turn"
          class="context"
          turns={turns}
          measure={({ usage }) => toTokenBuckets(usage)?.total ?? null}
          format={(tokens) => `${formatCount(tokens)} tokens`}
          remark={limit ? ` of ${formatCount(limit)}` : undefined}
        />
        <BarChart
          name="Cost by turn"
          class="spend"
          turns={turns}
          measure={({ usage }) => usage.costUSD}
          format={formatCost}
        />
      </div>
    );
  }, [spans]);
}
