// Figures and bars for the report and the console. Bars are SVG, since the pages' policy allows no style attribute.
import type { ComponentChildren, VNode } from 'preact';

export type BarColour = 'ok' | 'failed' | 'warning' | 'neutral' | 'cost' | 'time';

/** A part of a bar. Its share is of the bar's full width, from 0 to 1. */
export interface Segment {
  share: number;
  colour: BarColour;
}

/** A bar is hidden from screen readers, so its figure must stand beside it as text. */
export function Bar({ segments }: { segments: Segment[] }): VNode {
  let start = 0;
  return (
    <svg class="meter" aria-hidden="true">
      {segments.map(({ share, colour }, at) => {
        const x = (start += share) - share;
        return <rect key={at} class={`fill-${colour}`} x={`${x * 100}%`} width={`${share * 100}%`} height="100%" />;
      })}
    </svg>
  );
}

export interface BarRow {
  label: ComponentChildren;
  figure: string;
  segments: Segment[];
}

export function BarList({ rows }: { rows: BarRow[] }): VNode {
  return (
    <ul class="bar-list">
      {rows.map(({ label, figure, segments }, at) => (
        <li key={at}>
          <span>{label}</span>
          <span class="bar-figure">{figure}</span>
          <Bar segments={segments} />
        </li>
      ))}
    </ul>
  );
}

/** A card with a heading, and with one large figure if it is given one. */
export function Panel(props: { title: string; figure?: string; note?: string; children?: ComponentChildren }): VNode {
  return (
    <section class="card figure-panel">
      <h2>{props.title}</h2>
      {props.figure && (
        <p class="headline">
          <strong>{props.figure}</strong> <span class="muted">{props.note}</span>
        </p>
      )}
      {props.children}
    </section>
  );
}
