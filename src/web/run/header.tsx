// Says which run this is.
import type { ComponentChildren, VNode } from 'preact';
import { findWorkStart } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { oneLine } from '../../util/text.ts';

const MAX_TITLE = 140;
const MAX_FACT = 100;

/** The first line of the prompt. A wrapped run that has none is named after its program. */
export function findRunTitle(root: TraceSpan | undefined): string {
  const notes = root?.children.flatMap((child) => child.notes ?? []);
  const prompt = notes?.find(({ label }) => label === 'Prompt')?.text.trim();
  if (prompt) return oneLine(prompt.split('\n', 1)[0]!, MAX_TITLE);
  const agent = root?.run?.agent;
  return agent ? oneLine(`${root.name}: ${agent}`, MAX_TITLE) : (root?.name ?? 'Run');
}

function listFacts({ run, children }: TraceSpan): [name: string, value: unknown][] {
  if (!run) return [];
  const { attributes } = run;
  // A wrapped program chooses its model only when it calls it.
  const calls = children.findLast(({ kind }) => kind === 'session')?.children;
  const model = calls?.findLast(({ kind, side }) => kind === 'attempt' && !side)?.name.replace(/^chat /, '');
  return [
    ['Model', model && !run.model?.endsWith(model) ? model : run.model],
    ['Agent', run.agent],
    ['Branch', attributes['vcs.ref.head.name']],
    ['Commit', attributes['vcs.ref.head.revision']?.toString().slice(0, 10)],
    ['Pipeline', attributes['cicd.pipeline.name']],
    ...Object.entries(run.labels ?? {}),
    ['Invocation', run.invocationID],
  ];
}

export interface HeaderProps {
  root: TraceSpan | undefined;
  title?: string | undefined;
  actions?: ComponentChildren;
}

export function Header({ root, title, actions }: HeaderProps): VNode {
  const started = root && new Date(findWorkStart(root));
  return (
    <header class="run-header">
      <h1>{title ?? findRunTitle(root)}</h1>
      {actions && <div class="run-actions">{actions}</div>}
      {started && (
        <dl class="facts">
          <div>
            <dt>Started</dt>
            <dd>
              <time dateTime={started.toJSON()}>
                {started.toLocaleString([], { dateStyle: 'medium', timeStyle: 'long' })}
              </time>
            </dd>
          </div>
          {listFacts(root).map(
            ([name, value]) =>
              typeof value === 'string' &&
              value !== '' && (
                <div key={name}>
                  <dt>{oneLine(name, MAX_FACT)}</dt>
                  <dd>{oneLine(value, MAX_FACT)}</dd>
                </div>
              ),
          )}
        </dl>
      )}
    </header>
  );
}
