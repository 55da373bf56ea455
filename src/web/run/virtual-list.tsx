// Binds TanStack's virtualizer to Preact. Rows may have any height, and only those near the viewport are in the DOM.
import {
  defaultRangeExtractor,
  elementScroll,
  observeElementOffset,
  observeElementRect,
  type Range,
  Virtualizer,
} from '@tanstack/virtual-core';
import type { ComponentChild, VNode } from 'preact';
import { useCallback, useLayoutEffect, useReducer, useRef, useState } from 'preact/hooks';

/** A list of up to this many rows is drawn whole, so that the browser's own search and printing see all of it. */
const MAX_WHOLE = 150;
const OVERSCAN = 12;
const ESTIMATED_HEIGHT = 33;

export interface VirtualListProps<Item> {
  label: string;
  items: Item[];
  /** The list scrolls to this item whenever it is given a new object. */
  target: { key: string } | undefined;
  /** Called once the target is in the DOM, which takes some frames, unless the reader has moved the focus by then. */
  onArrive: (element: HTMLElement) => void;
  children: (item: Item) => ComponentChild;
}

function extractRange(range: Range): number[] {
  return range.count > MAX_WHOLE ? defaultRangeExtractor(range) : Array.from({ length: range.count }, (_, at) => at);
}

export function VirtualList<Item extends { key: string }>({
  label,
  items,
  target,
  onArrive,
  children,
}: VirtualListProps<Item>): VNode {
  const scroller = useRef<HTMLDivElement>(null);
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const options = {
    count: items.length,
    getItemKey: useCallback((index: number) => items[index]!.key, [items]),
    getScrollElement: () => scroller.current,
    estimateSize: () => ESTIMATED_HEIGHT,
    rangeExtractor: extractRange,
    overscan: OVERSCAN,
    // The rows above a target stay in sight, since they are often what led to it.
    scrollPaddingStart: 2 * ESTIMATED_HEIGHT,
    initialRect: { width: innerWidth, height: innerHeight },
    scrollToFn: elementScroll,
    observeElementRect,
    observeElementOffset,
    onChange: () => redraw(),
  };
  const [virtualizer] = useState(() => new Virtualizer<HTMLDivElement, HTMLDivElement>(options));
  virtualizer.setOptions(options);
  // These two are the library's interface for adapters, despite their names.
  useLayoutEffect(() => virtualizer._didMount(), [virtualizer]);
  useLayoutEffect(() => virtualizer._willUpdate());

  useLayoutEffect(() => {
    const index = target ? items.findIndex(({ key }) => key === target.key) : -1;
    if (index === -1) return;
    const focused = document.activeElement;
    const onSettled = (): void => {
      const element = virtualizer.elementsCache.get(target!.key);
      // The focus falls to the body when its row scrolls out of the DOM.
      if (element && [focused, document.body].includes(document.activeElement)) onArrive(element);
    };
    virtualizer.scrollToIndex(index, { align: 'start', onSettled });
  }, [target]);

  const visible = virtualizer.getVirtualItems();
  return (
    <div class="scroller" ref={scroller} role="group" aria-label={label} tabIndex={0}>
      <div role="list" style={{ height: `${virtualizer.getTotalSize()}px`, paddingTop: `${visible[0]?.start ?? 0}px` }}>
        {visible.map(({ key, index }) => (
          <div
            key={key}
            role="listitem"
            aria-posinset={index + 1}
            aria-setsize={items.length}
            data-index={index}
            ref={virtualizer.measureElement}
          >
            {children(items[index]!)}
          </div>
        ))}
      </div>
    </div>
  );
}
