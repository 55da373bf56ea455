// Where the reader is in a run: the list that is shown, its filters, the open spans, and the span in the address.
import { useLayoutEffect, useMemo, useReducer, useRef } from 'preact/hooks';
import type { Trace, TraceSpan } from '../../trace/tree.ts';
import { isFrame } from './rows.ts';

export type ListName = 'Conversation' | 'Waterfall';

export interface Position {
  list: ListName;
  query: string;
  onlyFailures: boolean;
  /** The spans whose details are shown. */
  opened: ReadonlySet<TraceSpan>;
  /** The spans whose children the waterfall hides. */
  folded: ReadonlySet<TraceSpan>;
  selected?: TraceSpan | undefined;
  /** A new object each time that the list should scroll. `takesFocus` is for a link, which moves the reader there. */
  target?: { key: string; takesFocus: boolean } | undefined;
  /** The id in the address, while no span has it. */
  missingID?: string | undefined;
}

export interface Navigation {
  position: Position;
  update(change: Partial<Position>): void;
  href(span: TraceSpan): string;
  /** Opens a span, and whatever hides it, and scrolls to it. */
  reveal(span: TraceSpan, takesFocus?: boolean): void;
  toggleDetails(span: TraceSpan): void;
  toggleFold(span: TraceSpan): void;
}

const START: Position = { list: 'Conversation', query: '', onlyFailures: false, opened: new Set(), folded: new Set() };

function toggled(set: ReadonlySet<TraceSpan>, span: TraceSpan): Set<TraceSpan> {
  const copy = new Set(set);
  if (!copy.delete(span)) copy.add(span);
  return copy;
}

/** The change that brings a span into one of the lists. */
export function uncover(span: TraceSpan, list: ListName, position: Position): Partial<Position> {
  const [opened, folded] = [new Set(position.opened), new Set(position.folded)];
  for (let above = span.parent; above; above = above.parent) {
    folded.delete(above);
    if (list === 'Conversation' && !isFrame(above) && above.kind !== 'child') opened.add(above);
  }
  return { list, opened, folded, target: { key: span.id, takesFocus: false } };
}

export function useNavigation(trace: Trace, hashPrefix: string): Navigation {
  const [position, dispatch] = useReducer(
    (old: Position, change: (old: Position) => Partial<Position>) => ({ ...old, ...change(old) }),
    START,
  );

  const actions = useMemo((): Omit<Navigation, 'position'> => {
    const href = ({ id }: TraceSpan): string => hashPrefix + id;
    const setAddress = (span: TraceSpan): void => history.replaceState(history.state, '', href(span));
    return {
      href,
      update: (change) => dispatch(() => change),
      reveal(span, takesFocus = true) {
        setAddress(span);
        dispatch((old) => ({
          ...uncover(span, isFrame(span) ? 'Waterfall' : old.list, { ...old, opened: new Set(old.opened).add(span) }),
          query: '',
          onlyFailures: false,
          selected: span,
          missingID: undefined,
          target: { key: span.id, takesFocus },
        }));
      },
      toggleDetails(span) {
        setAddress(span);
        dispatch(({ opened }) => ({ opened: toggled(opened, span), selected: span, missingID: undefined }));
      },
      toggleFold: (span) => dispatch(({ folded }) => ({ folded: toggled(folded, span) })),
    };
  }, [hashPrefix]);

  const latest = useRef(trace);
  latest.current = trace;
  const follow = (id: string): void => {
    const span = latest.current.spans.find((each) => each.id === id);
    if (span) actions.reveal(span);
    else actions.update({ missingID: id });
  };
  // After the first paint, the address could already be one that the reader's own click has set.
  useLayoutEffect(() => {
    const readAddress = (): void => {
      if (location.hash.startsWith(hashPrefix)) follow(location.hash.slice(hashPrefix.length));
    };
    readAddress();
    addEventListener('hashchange', readAddress);
    return () => removeEventListener('hashchange', readAddress);
  }, [hashPrefix]);
  // The span that a link names may come later in the stream.
  useLayoutEffect(() => {
    if (position.missingID !== undefined) follow(position.missingID);
  }, [trace]);

  return { position, ...actions };
}
