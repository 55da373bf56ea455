import { type Context, createContext } from 'preact';
import type { TraceSpan } from '../../trace/tree.ts';

/** What every part of the view may need to know. */
export interface ViewState {
  /** The time, while the run is live. */
  now?: number | undefined;
  /** Absent without scripts, where there are no spans to link to. */
  links?: {
    href(span: TraceSpan): string;
    /** Opens the span and scrolls to it. */
    reveal(span: TraceSpan): void;
  };
}

export const ViewContext: Context<ViewState> = createContext<ViewState>({});

/** An open span of a live run reaches to the present. */
export function findEnd({ reason, end }: TraceSpan, now: number | undefined): number {
  return reason === undefined && now !== undefined ? Math.max(end, now) : end;
}
