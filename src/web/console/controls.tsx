// The small parts that several of the console's screens use.
import type { ComponentChildren, VNode } from 'preact';
import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { errorMessage } from '../../util/errors.ts';
import { type Polled, refreshNow } from './poll.ts';

export interface ButtonAction {
  /** Does the work, unless earlier work is still under way. `what` is a verb phrase for the message if it fails. */
  start: (what: string, work: () => Promise<unknown>) => void;
  isBusy: boolean;
  /** To be placed beside the button. */
  message: VNode;
}

export function useAction(): ButtonAction {
  const [{ isBusy, problem }, setState] = useState({ isBusy: false, problem: '' });
  const start = (what: string, work: () => Promise<unknown>): void => {
    if (isBusy) return;
    setState({ isBusy: true, problem: '' });
    void work()
      .then(
        () => setState({ isBusy: false, problem: '' }),
        (error: unknown) => setState({ isBusy: false, problem: `Could not ${what}. ${errorMessage(error)}` }),
      )
      .then(refreshNow);
  };
  const message = (
    <p class="problem" role="alert">
      {problem}
    </p>
  );
  return { start, isBusy, message };
}

interface ActionButtonProps {
  action: ButtonAction;
  onPress: () => void;
  kind?: 'primary' | 'danger';
  children: ComponentChildren;
}

/** It ignores the second click of a double click, which could land on another button that has taken its place. */
export function ActionButton({ action, onPress, kind, children }: ActionButtonProps): VNode {
  return (
    <button type="button" class={kind} aria-disabled={action.isBusy} onClick={({ detail }) => detail < 2 && onPress()}>
      {children}
    </button>
  );
}

/** Says why what is shown may be out of date, if one of these polls is failing. */
export function PollProblem({ polls }: { polls: Polled<unknown>[] }): VNode {
  const { error, at } = polls.find((poll) => poll.error) ?? {};
  return (
    <div class="poll-problem" role="alert">
      {error && (
        <p>
          <strong>{error.message}</strong> {at && `This page is as of ${new Date(at).toLocaleTimeString()}. `}
          The console keeps trying.
        </p>
      )}
    </div>
  );
}

/** Names the tab, unless the title is undefined. */
export function useTitle(title: string | undefined): void {
  useLayoutEffect(() => {
    if (title !== undefined) document.title = `${title} · truerun`;
  }, [title]);
}

/** Its `current` is false once the component has left, so that a late answer does not move the reader elsewhere. */
export function useIsMounted(): { current: boolean } {
  const isMounted = useRef(true);
  useLayoutEffect(() => () => void (isMounted.current = false), []);
  return isMounted;
}

/** Keeps a form from being sent, and gives its trimmed fields. Empty ones are left out. */
export function readFields(event: SubmitEvent): Record<string, string | undefined> {
  event.preventDefault();
  const fields = [...new FormData(event.currentTarget as HTMLFormElement)];
  return Object.fromEntries(fields.map(([name, value]) => [name, (value as string).trim() || undefined]));
}

/** If an answer is lost and the request is sent again with the same key, no second run starts. */
export const createIdempotencyKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');

export function formatDateTime(ms: number): string {
  return new Date(ms).toLocaleString([], { dateStyle: 'medium', timeStyle: 'medium' });
}
