// The small pieces with which every part of the view refers to a span.
import type { ComponentChildren, VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { formatDuration } from '../../trace/format.ts';
import { formatEnding, type SpanOutcome, spanOutcome } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { findEnd, ViewContext } from './view-context.ts';

/** Drawn, since fonts differ in which marks they have and in how wide they are. */
const ICON_PATHS = {
  ok: 'M3.5 8.5l3 3 6-7',
  failed: 'M4 4l8 8M12 4l-8 8',
  cancelled: 'M8 2.5a5.5 5.5 0 1 0 .01 0zM4.2 11.8l7.6-7.6',
  open: 'M8 2.5a5.5 5.5 0 1 0 .01 0zM8 5.5V8l1.8 1.2',
  chevron: 'M6 4l4 4-4 4',
} satisfies Record<SpanOutcome | 'chevron', string>;

/** It is decoration: words beside it say the same. */
export function Icon({ name }: { name: keyof typeof ICON_PATHS }): VNode {
  return (
    <svg class={`icon ${name}`} viewBox="0 0 16 16" aria-hidden="true">
      <path d={ICON_PATHS[name]} />
    </svg>
  );
}

/** How a span ended. Success is the usual case, so only a screen reader is told of it. */
export function Ending({ span }: { span: TraceSpan }): VNode {
  const outcome = spanOutcome(span);
  const { now } = useContext(ViewContext);
  return (
    <span class={outcome === 'ok' ? 'visually-hidden' : `badge ${outcome}`}>
      {formatEnding(span, now !== undefined)}
    </span>
  );
}

export function Duration({ span }: { span: TraceSpan }): VNode {
  const { now } = useContext(ViewContext);
  return <span class="duration">{formatDuration(findEnd(span, now) - span.start)}</span>;
}

export function SpanLink({ span, children }: { span: TraceSpan; children: ComponentChildren }): VNode {
  const { links } = useContext(ViewContext);
  if (!links) return <span>{children}</span>;
  const follow = (event: MouseEvent): void => {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    links.reveal(span);
  };
  return (
    <a href={links.href(span)} onClick={follow}>
      {children}
    </a>
  );
}
