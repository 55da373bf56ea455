// One row of the conversation or of the waterfall.
import type { VNode } from 'preact';
import { useContext } from 'preact/hooks';
import { formatKnownCost } from '../../trace/format.ts';
import { findWorkStart, formatLabel, formatNote, MAX_INDENT, spanOutcome } from '../../trace/outline.ts';
import type { Note, TraceSpan } from '../../trace/tree.ts';
import { reportsFailure } from '../../util/failure-lines.ts';
import { clip, plural } from '../../util/text.ts';
import { formatRound } from './checks.tsx';
import { Markdown } from './markdown.tsx';
import { Output } from './output.tsx';
import type { Row } from './rows.ts';
import type { Match } from './search.ts';
import { findRoot, SpanDetails } from './span-details.tsx';
import { Duration, Ending, Icon } from './span-parts.tsx';
import { findEnd, ViewContext } from './view-context.ts';

/** A longer prompt, as one with files attached, is folded. */
const MAX_WHOLE_NOTE = 1500;
const MAX_CAUSE_LINE = 300;
/** How OpenTelemetry's conventions begin a span's name. */
const OPERATION = /^(execute_tool|chat|invoke_agent) /;

export interface RowProps {
  row: Row;
  isOpen: boolean;
  isSelected: boolean;
  match: Match | undefined;
  onToggle: () => void;
}

const indent = ({ level }: Row): Record<string, number> => ({ '--level': Math.min(level, MAX_INDENT) });
const rowClass = ({ row: { span }, isSelected }: RowProps): string =>
  `row kind-${span.kind} ${spanOutcome(span)}${isSelected ? ' selected' : ''}`;

function Snippet({ match }: { match: Match | undefined }): VNode | null {
  if (!match) return null;
  return (
    <p class="snippet">
      {match.before}
      <mark>{match.found}</mark>
      {match.after}
    </p>
  );
}

function NoteRow({ row, note: { label, text } }: { row: Row; note: Note }): VNode {
  const plain = text.length > MAX_WHOLE_NOTE ? <Output text={text} /> : <p class="message">{text}</p>;
  return (
    <div class={label === 'Prompt' || label === 'Answer' ? 'note' : 'note warning'} style={indent(row)}>
      <b>{label}</b>
      {label === 'Answer' ? <Markdown text={text} /> : plain}
    </div>
  );
}

/** The one line that best says why a span did not succeed. */
function findCauseLine(span: TraceSpan): string | undefined {
  if (spanOutcome(span) === 'ok') return undefined;
  const lines = (span.content.texts.Output ?? '').split('\n').map((line) => clip(line, MAX_CAUSE_LINE));
  const message = span.message?.trimStart().split('\n', 1)[0];
  const lastLine = lines.findLast((line) => line.trim() && !line.startsWith('['));
  // The message of a command that exited only repeats its exit code.
  return (
    lines.find(reportsFailure) ??
    (span.exitCode && span.kind !== 'hook' ? (lastLine ?? message) : (message ?? lastLine))
  );
}

/** What a call's row says of the child session that is folded beneath it. */
function describeChild({ children }: TraceSpan): string | undefined {
  const child = children.find(({ kind }) => kind === 'child');
  if (!child) return undefined;
  const cost = child.usage.costUSD === null ? '' : `, ${formatKnownCost(child.usage)}`;
  return plural(child.usage.calls, 'turn') + cost;
}

export function ConversationRow(props: RowProps): VNode {
  const { row, isOpen, match, onToggle } = props;
  const { span, note } = row;
  if (note) return <NoteRow row={row} note={note} />;
  const isTurn = span.kind === 'attempt' && !span.side && !match;
  const texts = isTurn ? span.content.texts : {};
  const text = [texts.Text, texts['Partial text']].filter(Boolean).join('\n\n');
  const cause = !isOpen && !match && findCauseLine(span);
  const remarks = [
    span.kind === 'check' && formatRound(span.round),
    span.side && 'side call',
    texts.Reasoning && 'with reasoning',
    describeChild(span),
  ];
  return (
    <div class={rowClass(props)} style={indent(row)}>
      <button type="button" class="line" aria-expanded={isOpen} onClick={onToggle}>
        <span class="label">
          <Icon name="chevron" />
          <Icon name={spanOutcome(span)} />
          <b>{span.name.replace(OPERATION, span.kind === 'child' ? 'agent ' : '')}</b>
          <span class={span.subject ? 'subject' : 'usage'}>{formatNote(span)}</span>
        </span>
        <span class="remarks">{remarks.filter(Boolean).join(' · ')}</span>
        <Ending span={span} />
        <Duration span={span} />
      </button>
      <Snippet match={match} />
      {text && <Markdown text={text} />}
      {cause && <p class="error">{cause}</p>}
      {isOpen && <SpanDetails span={span} omit={isTurn ? ['Text', 'Partial text'] : []} />}
    </div>
  );
}

/** The axis starts where the run left the queue, since a long wait would squeeze the work into a sliver. */
function Bar({ span }: { span: TraceSpan }): VNode {
  const { now } = useContext(ViewContext);
  const root = findRoot(span);
  const origin = findWorkStart(root);
  const from = Math.max(origin, span.start);
  const percent = (ms: number): string => `${(100 * Math.max(0, ms)) / (findEnd(root, now) - origin || 1)}%`;
  return (
    <span class="track">
      <span style={{ '--from': percent(from - origin), width: percent(findEnd(span, now) - from) }} />
    </span>
  );
}

export interface WaterfallRowProps extends RowProps {
  isFolded: boolean;
  /** Absent where the rows are not a tree, as in the results of a search. */
  onFold: (() => void) | undefined;
}

export function WaterfallRow(props: WaterfallRowProps): VNode {
  const { row, isOpen, isFolded, match, onToggle, onFold } = props;
  const { span } = row;
  const label = formatLabel(span);
  const operation = OPERATION.exec(label)?.[0] ?? '';
  return (
    <div class={rowClass(props)} style={indent(row)}>
      {onFold && span.children.length > 0 && (
        <button
          type="button"
          class="fold"
          aria-expanded={!isFolded}
          aria-label={`Spans beneath ${span.name}`}
          onClick={onFold}
        >
          <Icon name="chevron" />
        </button>
      )}
      <button type="button" class="line" aria-expanded={isOpen} onClick={onToggle}>
        <span class="label">
          <Icon name={spanOutcome(span)} />
          <b>
            <span class="operation">{operation}</span>
            {label.slice(operation.length)}
          </b>
          <span class="subject">{span.subject}</span>
          <Ending span={span} />
        </span>
        <Bar span={span} />
        <Duration span={span} />
        <span class="cost">{span.usage.calls > 0 && formatKnownCost(span.usage)}</span>
      </button>
      <Snippet match={match} />
      {isOpen && <SpanDetails span={span} omit={[]} />}
    </div>
  );
}
