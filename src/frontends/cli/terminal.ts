// The default format: the answer on stdout, and what a person wants to know about the run on stderr.
import type { Delta, Sink } from '../../core/feed.ts';
import type { EventOf, RunEvent, RunResult } from '../../protocol/events.ts';
import { findBuiltinTool } from '../../tools/registry.ts';
import { findCallSubject } from '../../trace/excerpts.ts';
import { formatDuration, formatUsage, plural } from '../../trace/format.ts';
import { oneLine, printable } from '../../util/text.ts';
import { isNews, stderr, stdout } from './outlet.ts';
import { Progress } from './progress.ts';

const MAX_DETAIL = 160;

export class Terminal implements Sink {
  readonly #progress = new Progress();
  readonly #thinking: boolean;
  /** A pipe gets only the accepted answer, since what is written there cannot be taken back. */
  readonly #live = stdout().isTTY;
  /** Of child sessions, by their own ids and by their spans'. */
  readonly #depths = new Map<string, number>();
  readonly #running = new Map<string, string>();
  #off: EventOf<'tool_catalog'>['off'] = [];
  #said = '';
  #heard = false;
  #output: unknown;

  constructor(thinking: boolean) {
    this.#thinking = thinking;
  }

  /** It never rejects, since the closing lines on stderr are needed most when stdout has failed. */
  drained(): Promise<void> {
    return stdout().settled();
  }

  delta({ kind, text, sessionID }: Delta): void {
    if (!this.#live || this.#depths.has(sessionID)) return;
    if (kind === 'text') this.#progress.stream(text, stdout);
    else if (this.#thinking) this.#progress.stream(text, stderr, 'dim');
  }

  write(event: RunEvent): void {
    const progress = this.#progress;
    switch (event.type) {
      case 'session_start':
        // Not sooner, or it would erase a message that is being typed.
        progress.status(() => this.#status(event.timestamp));
        break;
      case 'tool_catalog':
        this.#off = event.off;
        break;
      case 'step_start':
        if (!this.#depths.has(event.part.sessionID)) this.#said = '';
        break;
      case 'text':
        this.#said += event.part.text;
        break;
      case 'reasoning':
        if (!this.#live) progress.line(event.part.text.trim().replace(/^/gm, '│ '), 'dim');
        break;
      case 'message_complete':
        this.#heard ||= event.status === 'completed';
        if (this.#live && event.partialText) progress.line('(The text above is no part of the answer.)', 'yellow');
        break;
      case 'subagent_start': {
        const depth = (this.#depths.get(event.parentSessionID) ?? 0) + 1;
        this.#depths.set(event.subagentSessionID, depth).set(event.spanID, depth);
        break;
      }
      case 'tool_start': {
        // Text before a call was not the answer after all, but it says what the model is up to.
        if (!this.#live && this.#said.trim()) progress.line(`│ ${oneLine(this.#said, 500)}`);
        this.#said = '';
        progress.endLine();
        this.#running.set(
          event.spanID,
          `${oneLine(event.part.tool, MAX_DETAIL)} ${findCallSubject(event) ?? ''}`.trim(),
        );
        // In a log, a long command or child would otherwise look like a hang.
        const { kind } = findBuiltinTool(event.part.tool) ?? {};
        if (kind === 'delegate' || (kind === 'execute' && !stderr().isTTY)) this.#call(event, '→');
        break;
      }
      case 'tool_use':
        this.#toolEnded(event);
        this.#running.delete(event.spanID);
        break;
      case 'compaction_complete':
        progress.line(event.error ? `! compaction failed: ${event.error.message}` : '✓ compacted the context', 'dim');
        break;
      case 'retry':
        this.#retry(event);
        break;
      case 'warning':
        progress.line(`! ${event.message}`, 'yellow');
        break;
      case 'structured_output':
        this.#output = event.value;
        break;
      case 'session_complete':
        this.#answer(event);
        break;
      case 'invocation_complete':
        this.#close(event);
        break;
      default:
    }
  }

  #indent(id: string): string {
    return '  '.repeat(this.#depths.get(id) ?? 0);
  }

  #status(started: number): string {
    const doing = [...this.#running.values()].at(-1) ?? 'waiting for the model';
    return `${formatDuration(Date.now() - started)}  ${doing}`;
  }

  #retry({ reason, message, model, delayMs, spanID }: EventOf<'retry'>): void {
    // The last sentence of a message is advice, which is of no use while the run goes on.
    const what = oneLine(message, MAX_DETAIL * 2).replace(/(?<=\.) [A-Z][^.]*\.$/, '');
    const when = delayMs > 0 ? ` in ${formatDuration(delayMs)}` : '';
    this.#progress.line(`${this.#indent(spanID)}↻ ${reason}: ${what} Trying ${model}${when}.`, 'yellow');
  }

  #call({ part, spanID }: EventOf<'tool_start' | 'tool_use'>, mark: string, detail = '', style?: 'red'): void {
    this.#progress.line(`${this.#indent(part.sessionID)}${mark} ${this.#running.get(spanID)}${detail}`, style ?? 'dim');
  }

  #toolEnded(event: EventOf<'tool_use'>): void {
    const { part, terminalReason, durationMs } = event;
    const { error, metadata } = part.state;
    if (error !== undefined)
      return this.#call(event, '✗', `: ${terminalReason}: ${oneLine(error, MAX_DETAIL * 2)}`, 'red');
    const exit = typeof metadata.exit === 'number' && metadata.exit !== 0 ? `, exit ${metadata.exit}` : '';
    this.#call(event, '✓', ` (${formatDuration(durationMs)}${exit})`);
  }

  #answer({ text, status }: EventOf<'session_complete'>): void {
    this.#progress.status();
    const structured = this.#output !== undefined && status === 'completed';
    const answer = structured ? JSON.stringify(this.#output, null, 2) : this.#live ? '' : text;
    if (answer) stdout().write((stdout().obeysText ? printable(answer) : answer) + (answer.endsWith('\n') ? '' : '\n'));
  }

  #close({ terminalReason, exitCode, durationMs, usage, denials, error }: RunResult): void {
    const progress = this.#progress;
    progress.status();
    // They cannot have mattered to a run in which the model never spoke.
    const off = this.#heard ? this.#off : [];
    for (const { name, fix } of off) progress.line(`· ${name} was off. ${fix}`, 'dim');
    if (error && isNews(error.message)) progress.line(`error: ${error.message}`, 'red');
    const verdict = exitCode === 0 ? '✓ completed in' : `✗ ${terminalReason} (exit ${exitCode}) after`;
    const refused = denials > 0 ? `, ${plural(denials, 'call')} refused` : '';
    progress.line(
      `${verdict} ${formatDuration(durationMs)}, ${formatUsage(usage)}${refused}`,
      exitCode === 0 ? 'green' : 'red',
    );
  }
}
