import type { VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { TraceSpan } from '../../trace/tree.ts';
import { formatCount, plural } from '../../util/text.ts';
import { type ListName, type Navigation, type Position, uncover } from './navigation.ts';
import { rankByCost, rankByTime } from './rankings.ts';
import { ViewContext } from './view-context.ts';

const LISTS: ListName[] = ['Conversation', 'Waterfall'];

export interface ToolbarProps {
  spans: TraceSpan[];
  failures: TraceSpan[];
  /** How many spans pass the filters, if there are any filters. */
  matches: number | undefined;
  navigation: Navigation;
}

export function Toolbar({ spans, failures, matches, navigation }: ToolbarProps): VNode {
  const { now } = useContext(ViewContext);
  const { position } = navigation;
  const { selected } = position;
  const [lastStep, setStep] = useState<{ name: string; at: number; count: number; span: TraceSpan }>();
  const step = lastStep?.span === selected ? lastStep : undefined;

  const goTo = (name: string, order: TraceSpan[], at: number): void => {
    const span = order[at % order.length];
    if (!span) return;
    setStep({ name, at: at % order.length, count: order.length, span });
    navigation.reveal(span, false);
  };
  /** The first press goes to the top of a ranking, and each further press one place down. */
  const stepDown = (name: string, order: TraceSpan[]): void => goTo(name, order, step?.name === name ? step.at + 1 : 0);
  const goToNextFailure = (): void => {
    const later = new Set(selected ? spans.slice(spans.indexOf(selected) + 1) : spans);
    goTo(
      'Failure',
      failures,
      Math.max(
        0,
        failures.findIndex((span) => later.has(span)),
      ),
    );
  };

  /** When the last filter is cleared, the list returns to the span that the reader chose among the results. */
  const setFilter = (filter: Partial<Position>): void => {
    const { query, onlyFailures } = { ...position, ...filter };
    const place =
      selected && !query && !onlyFailures ? uncover(selected, position.list, position) : { target: undefined };
    navigation.update({ ...filter, ...place });
  };

  const filtered = matches !== undefined && `${plural(matches, 'span')} found`;
  const stepped = step && `${step.name} ${formatCount(step.at + 1)} of ${formatCount(step.count)}`;
  return (
    <div class="toolbar">
      <div class="switch" role="group" aria-label="View">
        {LISTS.map((list) => (
          <button
            type="button"
            aria-pressed={position.list === list}
            onClick={() => navigation.update(selected ? uncover(selected, list, position) : { list })}
          >
            {list}
          </button>
        ))}
      </div>
      <input
        type="search"
        aria-label="Search this run"
        placeholder="Search this run"
        value={position.query}
        onInput={(event) => setFilter({ query: event.currentTarget.value })}
      />
      <label>
        <input
          type="checkbox"
          checked={position.onlyFailures}
          onChange={(event) => setFilter({ onlyFailures: event.currentTarget.checked })}
        />
        Only failures
      </label>
      <span class="muted" role="status">
        {filtered || stepped}
      </span>
      <div class="steps" role="group" aria-label="Go to">
        <button type="button" disabled={failures.length === 0} onClick={goToNextFailure}>
          Next failure
        </button>
        <button type="button" onClick={() => stepDown('Slowest', rankByTime(spans, now))}>
          Slowest
        </button>
        <button
          type="button"
          disabled={!spans.some(({ kind }) => kind === 'attempt')}
          onClick={() => stepDown('Costliest', rankByCost(spans))}
        >
          Costliest
        </button>
        {now !== undefined && (
          <button type="button" onClick={() => navigation.reveal(spans.at(-1)!, false)}>
            Latest
          </button>
        )}
      </div>
    </div>
  );
}
