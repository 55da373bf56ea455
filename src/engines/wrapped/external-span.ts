import type { Facts } from '../../core/facts.ts';
import type { Scope } from '../../core/scope.ts';
import type { Failure } from '../../protocol/failure.ts';
import { unlessAborted } from '../../util/abort.ts';
import { createDeferred } from '../../util/deferred.ts';

/** A span for work that another process does, so that we only learn when it starts and when it ends. */
export interface ExternalSpan<F extends Facts> {
  scope: Scope<F>;
  /** Resolves when the span has ended, by `end` or by an abort. */
  ended: Promise<unknown>;
  end(failure?: Failure): Promise<unknown>;
}

/** Undefined if the parent has already failed or ended. */
export function openSpan<F extends Facts>(parent: Scope, facts: F): ExternalSpan<F> | undefined {
  let scope: Scope<F> | undefined;
  const { promise: settled, resolve: settle } = createDeferred<Failure | undefined>();
  const ended = parent.child(facts, async (span) => {
    scope = span;
    const failure = await unlessAborted(span.signal, () => settled);
    if (failure) throw failure;
  });
  const end = (failure?: Failure): Promise<unknown> => {
    settle(failure);
    return ended;
  };
  return scope && { scope, ended, end };
}
