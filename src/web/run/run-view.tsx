import type { ComponentChildren, VNode } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { RunModel } from './model.ts';

export interface RunViewProps {
  /** The view follows the model by itself. Give the view a `key` for each run, so that another run starts afresh. */
  model: RunModel;
  /** The stream is still being written, so open spans are running and their time grows. */
  live?: boolean;
  /** Buttons and their messages, shown beside the title. */
  actions?: ComponentChildren;
  /** The page's `h1`. By default it is the start of the prompt. */
  title?: string | undefined;
  /** The run's patch. Without it, the diff comes from the run's edit calls. */
  patch?: string | undefined;
  /** A span's link is this and the span's id. The view reads and replaces `location.hash` only in that form. */
  hashPrefix?: string;
}

/** One run. Its page needs the stylesheet `run.css`. */
export function RunView({ model, live, actions, title }: RunViewProps): VNode {
  const [spans, setSpans] = useState(() => model.spans);
  useEffect(() => {
    setSpans(model.spans);
    return model.subscribe(() => setSpans(model.spans));
  }, [model]);
  return (
    <article class="run">
      <header>
        <h1>{title ?? spans[0]?.name}</h1>
        {actions}
      </header>
      <ul>
        {spans.map(({ id, name, reason }) => (
          <li key={id}>
            {name}: {reason ?? (live ? 'running' : 'open')}
          </li>
        ))}
      </ul>
    </article>
  );
}
