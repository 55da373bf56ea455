// All that is known of one span.
import type { VNode } from 'preact';
import { useMemo } from 'preact/hooks';
import type { Label } from '../../trace/content.ts';
import type { Edit } from '../../trace/edits.ts';
import { formatDuration, formatTokens, formatKnownCost } from '../../trace/format.ts';
import { findWorkStart, spanOutcome } from '../../trace/outline.ts';
import type { TraceSpan } from '../../trace/tree.ts';
import { formatCount } from '../../util/text.ts';
import { diffEdit } from './changed-files.ts';
import { Diff } from './diff.tsx';
import { Markdown } from './markdown.tsx';
import { Output } from './output.tsx';
import { SpanLink } from './span-parts.tsx';

const PROSE = new Set<Label>(['Text', 'Partial text', 'Reasoning', 'Answer', 'Summary']);
/** The names under which wrapped agents run commands. Their events have no exit code. */
const SHELL_TOOL = / \w*(bash|shell|command)$/i;

export function findRoot(span: TraceSpan): TraceSpan {
  let root = span;
  while (root.parent) root = root.parent;
  return root;
}

function Text({ span, label, text }: { span: TraceSpan; label: Label; text: string }): VNode {
  if (PROSE.has(label)) return <Markdown text={text} />;
  const isCommand = span.exitCode !== undefined || span.kind !== 'tool' || SHELL_TOOL.test(span.name);
  const fromEnd = label === 'Error' || (label === 'Output' && isCommand);
  return <Output text={text} fromEnd={fromEnd} hasFailed={fromEnd && spanOutcome(span) === 'failed'} />;
}

function EditDiff({ edit }: { edit: Edit }): VNode {
  return useMemo(() => <Diff hunks={diffEdit(edit)} />, [edit]);
}

function describeUsage({ usage }: TraceSpan): string {
  const counts = {
    'model calls': usage.calls > 1 && usage.calls,
    'calls without usage': usage.calls > 1 && usage.callsWithoutUsage,
    'cache reads': usage.cacheReadTokens,
    'cache writes': usage.cacheWriteTokens,
    'reasoning tokens': usage.reasoningTokens,
  };
  const more = Object.entries(counts).flatMap(([name, count]) => (count ? `${name}: ${formatCount(count)}` : []));
  return [formatTokens(usage), `cost: ${formatKnownCost(usage)}`, ...more].join(' · ');
}

/** `omit` names the texts that the row shows by itself. */
export function SpanDetails({ span, omit }: { span: TraceSpan; omit: Label[] }): VNode {
  const { texts, edits = [], attributes } = span.content;
  const notes = span.notes?.map(({ label, text }): [Label, string] => [label, text]) ?? [];
  const shown = [...notes, ...(Object.entries(texts) as [Label, string][])].filter(([label]) => !omit.includes(label));
  const root = findRoot(span);
  return (
    <div class="details">
      <dl>
        {edits.map((edit) => (
          <div>
            <dt>Edit</dt>
            <dd>
              {span.editedPaths!.length > 1 && <code>{edit.path}</code>}
              <EditDiff edit={edit} />
            </dd>
          </div>
        ))}
        {shown.map(([label, text], at) => (
          <div key={`${label} ${at}`}>
            <dt>{label}</dt>
            <dd>
              <Text span={span} label={label} text={text} />
            </dd>
          </div>
        ))}
        {span.usage.calls > 0 && (
          <div>
            <dt>Usage</dt>
            <dd>{describeUsage(span)}</dd>
          </div>
        )}
      </dl>
      <footer>
        <SpanLink span={span}>Link to this span</SpanLink>
        {span !== root && span.kind !== 'queue' && (
          <span>Started {formatDuration(span.start - findWorkStart(root))} into the run</span>
        )}
        <details>
          <summary>Attributes</summary>
          <pre>{[`span = ${span.id}`, `trace = ${root.run?.traceID ?? 'unknown'}`, attributes].join('\n')}</pre>
        </details>
      </footer>
    </div>
  );
}
