// The conversation and the waterfall, under one toolbar.
import type { VNode } from 'preact';
import { useContext, useEffect, useLayoutEffect, useMemo, useRef, useState } from 'preact/hooks';
import { formatDuration } from '../../trace/format.ts';
import { findWorkStart, isFailureOrigin } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import type { Navigation } from './navigation.ts';
import { listConversationRows, listWaterfallRows, type Row, toRow } from './rows.ts';
import { SpanSearch } from './search.ts';
import { ConversationRow, WaterfallRow } from './span-row.tsx';
import { Toolbar } from './toolbar.tsx';
import { findEnd, ViewContext } from './view-context.ts';
import { VirtualList } from './virtual-list.tsx';

const TYPING_PAUSE_MS = 150;

/** The search for a query, once the reader has paused in typing it. Clearing it takes effect at once. */
function useSearch(query: string): SpanSearch | undefined {
  const [search, setSearch] = useState<SpanSearch>();
  useEffect(() => {
    if (!query) return setSearch(undefined);
    const timer = setTimeout(() => setSearch(new SpanSearch(query)), TYPING_PAUSE_MS);
    return () => clearTimeout(timer);
  }, [query]);
  return query ? search : undefined;
}

/** Moves the focus from row to row with the up and down arrows. */
function moveFocus(event: KeyboardEvent): void {
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const lines = [...(event.currentTarget as HTMLElement).querySelectorAll<HTMLElement>('.line')];
  const at = lines.indexOf(event.target as HTMLElement);
  if (!step || at === -1) return;
  event.preventDefault();
  lines[at + step]?.focus();
}

/** Each run has an axis of its own, so a stream of several has no times on it. */
function Axis({ roots }: { roots: TraceSpan[] }): VNode {
  const { now } = useContext(ViewContext);
  const duration = findEnd(roots[0]!, now) - findWorkStart(roots[0]!);
  return (
    <div class="axis" aria-hidden="true">
      <span>Span</span>
      <span class="ticks">
        {roots.length === 1 && [0, 0.25, 0.5, 0.75].map((share) => <span>{formatDuration(duration * share)}</span>)}
      </span>
      <span class="duration">Time</span>
      <span class="cost">Cost</span>
    </div>
  );
}

export interface ExplorerProps {
  spans: TraceSpan[];
  roots: TraceSpan[];
  navigation: Navigation;
}

export function Explorer({ spans, roots, navigation }: ExplorerProps): VNode {
  const { list, query, onlyFailures, opened, folded, selected, target } = navigation.position;
  const section = useRef<HTMLElement>(null);
  const search = useSearch(query.trim());
  const failures = useMemo(() => spans.filter(isFailureOrigin), [spans]);
  const found = useMemo(() => {
    if (!search && !onlyFailures) return undefined;
    return (onlyFailures ? failures : spans)
      .filter((span) => !search || search.match(span))
      .map((span) => toRow(span, 0));
  }, [spans, failures, search, onlyFailures]);
  const isWaterfall = list === 'Waterfall';
  const rows = useMemo(
    () => found ?? (isWaterfall ? listWaterfallRows(spans, folded) : listConversationRows(roots, opened, selected)),
    [found, isWaterfall, spans, roots, folded, opened, selected],
  );
  const isFiltered = found !== undefined;
  useLayoutEffect(() => {
    if (target || isFiltered) section.current!.scrollIntoView({ block: 'nearest' });
  }, [target, isFiltered]);

  const renderRow = (row: Row): VNode => {
    const { span } = row;
    const props = {
      row,
      isOpen: opened.has(span),
      isSelected: span === selected,
      match: search?.match(span),
      onToggle: () => navigation.toggleDetails(span),
    };
    if (!isWaterfall) return <ConversationRow {...props} />;
    return (
      <WaterfallRow
        {...props}
        isFolded={folded.has(span)}
        onFold={found ? undefined : () => navigation.toggleFold(span)}
      />
    );
  };
  const focusRow = (element: HTMLElement): void => {
    if (target?.takesFocus) element.querySelector<HTMLElement>('.line')?.focus({ preventScroll: true });
  };
  return (
    <section
      class={`card explorer ${list.toLowerCase()}${isFiltered ? ' filtered' : ''}`}
      aria-label="Spans"
      ref={section}
      onKeyDown={moveFocus}
    >
      <Toolbar spans={spans} failures={failures} matches={found?.length} navigation={navigation} />
      {isWaterfall && <Axis roots={roots} />}
      {rows.length === 0 ? (
        <p class="remark">{found ? 'No span matches.' : 'The run has no conversation.'}</p>
      ) : (
        // Another list or another filter starts at its top.
        <VirtualList
          key={[list, onlyFailures, search && query].join()}
          label={list}
          items={rows}
          target={target}
          onArrive={focusRow}
        >
          {renderRow}
        </VirtualList>
      )}
    </section>
  );
}
