import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useLayoutEffect, useMemo, useReducer, useRef } from 'preact/hooks';
import { summarizeTrace } from '../../trace/summary.ts';
import { Explorer } from './explorer.tsx';
import type { RunModel } from './model.ts';
import { useNavigation } from './navigation.ts';
import { Overview } from './overview.tsx';
import { TurnCharts } from './turn-charts.tsx';
import { ViewContext } from './view-context.ts';

/** However fast the events come, the view is drawn again no more often than this. */
const UPDATE_MS = 100;
/** An update walks every span, so a long run is updated less often, which leaves time for scrolling. */
const UPDATE_MS_PER_SPAN = 0.01;
const CLOCK_MS = 500;

export interface RunViewProps {
  /** The view follows the model by itself. Give the view a `key` for each run, so that another run starts afresh. */
  model: RunModel;
  /** The stream is still being written, so open spans are running and their time grows. */
  live?: boolean;
  /** Buttons and their messages, shown beside the title. */
  actions?: ComponentChildren;
  /** Shown below the title until the first event comes. */
  placeholder?: ComponentChildren;
  /** The page's `h1`. By default it is the start of the prompt. */
  title?: string | undefined;
  /** The run's patch. Without it, the diff comes from the run's edit calls. */
  patch?: string | undefined;
  /** A span's link is this and the span's id. The view reads and replaces `location.hash` only in that form. */
  hashPrefix?: string;
}

/** Draws the view again when the model has changed, and as time passes while the run is live. */
function useUpdates(model: RunModel, live: boolean): void {
  const [, redraw] = useReducer<number, void>((count) => count + 1, 0);
  const pause = useRef(0);
  pause.current = UPDATE_MS + model.trace.spans.length * UPDATE_MS_PER_SPAN;
  useLayoutEffect(() => {
    let timer: ReturnType<typeof setTimeout> | undefined;
    const unsubscribe = model.subscribe(() => {
      timer ??= setTimeout(() => {
        timer = undefined;
        redraw();
      }, pause.current);
    });
    return () => {
      unsubscribe();
      clearTimeout(timer);
    };
  }, [model]);
  useEffect(() => {
    const clock = live ? setInterval(() => redraw(), CLOCK_MS) : undefined;
    return () => clearInterval(clock);
  }, [live]);
}

/** One run. Its page needs the stylesheet `run.css`. */
export function RunView({
  model,
  live = false,
  actions,
  placeholder,
  title,
  patch,
  hashPrefix = '#span-',
}: RunViewProps): VNode {
  useUpdates(model, live);
  useLayoutEffect(() => {
    scrollTo(0, 0);
  }, [model]);
  const { trace } = model;
  const summary = useMemo(() => summarizeTrace(trace, live), [trace, live]);
  const navigation = useNavigation(trace, hashPrefix);
  const now = summary.state === 'open' ? model.now() : undefined;
  return (
    <ViewContext.Provider value={{ now, links: navigation }}>
      <article class="run">
        {navigation.position.missingID !== undefined && !live && summary.root && (
          <p class="card remark warning" role="alert">
            This run has no span with the id in the link.
          </p>
        )}
        <Overview trace={trace} summary={summary} patch={patch} title={title} actions={actions} />
        <TurnCharts spans={trace.spans} />
        {summary.root ? (
          <Explorer spans={trace.spans} roots={summary.roots} navigation={navigation} />
        ) : (
          (placeholder ?? <p class="card remark">There are no events to show.</p>)
        )}
      </article>
    </ViewContext.Provider>
  );
}
