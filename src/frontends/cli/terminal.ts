import type { Delta, Sink } from '../../core/feed.ts';
// The default format: the answer on stdout, and what a person wants to know about the run on stderr.
import { describeRefusal } from '../../environment/refusals.ts';
import type { EventOf, RunEvent, RunResult } from '../../protocol/events.ts';
import { findBuiltinTool } from '../../tools/registry.ts';
import { findCallSubject } from '../../trace/excerpts.ts';
import { formatDuration, formatUsage } from '../../trace/format.ts';
import {
  type CommandEnd,
  type CommandStart,
  describeCommand,
  describeHookProblem,
  summarizeJob,
} from '../../trace/job-summary.ts';
import { clip, oneLine, plural, printable } from '../../util/text.ts';
import { markPrinted, stderr, stdout } from './stdio.ts';

const MAX_DETAIL = 160;
/** The events that show what the agent does and says. */
const AGENT_WORK = /^(session_|message_|tool_|text|reasoning)/;
/** Of a check or set-up command that failed. */
const MAX_OUTPUT_LINES = 12;
const MAX_CHANGED_FILES = 30;

/** The sink that prints the default format. */
export class TerminalSink implements Sink {
  readonly #screen = new Screen();
  readonly #thinking: boolean;
  readonly #isWrapped: boolean;
  /** A pipe gets only the accepted answer, since what is written there cannot be taken back. */
  readonly #live = stdout().isTTY;
  /** The nesting depth of each child session, under both its session id and its span id. */
  readonly #depths = new Map<string, number>();
  readonly #running = new Map<string, string>();
  #toolsOff: EventOf<'tool_catalog'>['off'] = [];
  #startedAt = 0;
  #inSession = false;
  #pendingText = '';
  #modelReplied = false;
  #output: unknown;

  /** A wrapped program shows its own work, so only what truerun has to add is printed beside it. */
  constructor(thinking: boolean, isWrapped = false) {
    this.#isWrapped = isWrapped;
    this.#thinking = thinking;
  }

  /** It never rejects, since the closing lines on stderr are needed most when stdout has failed. */
  drained(): Promise<void> {
    return stdout().settled();
  }

  delta({ kind, text, sessionID }: Delta): void {
    if (!this.#live || this.#isWrapped || this.#depths.has(sessionID)) return;
    if (kind === 'text') this.#screen.stream(text, stdout);
    else if (this.#thinking) this.#screen.stream(text, stderr, 'dim');
  }

  write(event: RunEvent): void {
    if (this.#isWrapped && AGENT_WORK.test(event.type)) return;
    const screen = this.#screen;
    switch (event.type) {
      case 'invocation_start':
        this.#startedAt = event.timestamp;
        break;
      case 'session_start':
        this.#inSession = true;
        // Not sooner, or it would erase a message that is being typed.
        screen.status(() => this.#status());
        break;
      case 'tool_catalog':
        this.#toolsOff = event.off;
        break;
      case 'step_start':
        if (!this.#depths.has(event.part.sessionID)) this.#pendingText = '';
        break;
      case 'text':
        this.#pendingText += event.part.text;
        break;
      case 'reasoning':
        if (!this.#live) screen.line(event.part.text.trim().replace(/^/gm, '│ '), 'dim');
        break;
      case 'message_complete':
        this.#modelReplied ||= event.status === 'completed';
        if (this.#live && event.partialText) screen.line('(The text above is no part of the answer.)', 'yellow');
        break;
      case 'subagent_start': {
        const depth = (this.#depths.get(event.parentSessionID) ?? 0) + 1;
        this.#depths.set(event.subagentSessionID, depth).set(event.spanID, depth);
        break;
      }
      case 'tool_start': {
        this.#showPendingText();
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
      case 'check_start':
      case 'setup_start':
      case 'hook_start':
        this.#commandStarted(event);
        break;
      case 'check_complete':
      case 'setup_complete':
      case 'hook_complete':
        this.#commandEnded(event);
        break;
      case 'compaction_complete':
        screen.line(event.error ? `! compaction failed: ${event.error.message}` : '✓ compacted the context', 'dim');
        break;
      case 'retry':
        this.#retry(event);
        break;
      case 'network_refused':
        screen.line(`! ${describeRefusal(event)}`, 'yellow');
        break;
      case 'warning':
        screen.line(`! ${event.message}`, 'yellow');
        break;
      case 'structured_output':
        this.#output = event.value;
        break;
      case 'session_complete':
        this.#inSession = false;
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

  #status(): string {
    const doing = [...this.#running.values()].at(-1) ?? 'waiting for the model';
    return `${formatDuration(Date.now() - this.#startedAt)}  ${doing}`;
  }

  /** Text before a call or a check may not be the answer, but it says what the model is up to. */
  #showPendingText(): void {
    if (!this.#live && this.#pendingText.trim()) this.#screen.line(`│ ${oneLine(this.#pendingText, 500)}`);
    this.#pendingText = '';
    this.#screen.endLine();
  }

  #commandStarted(event: CommandStart): void {
    this.#running.set(event.spanID, describeCommand(event));
    if (!this.#inSession) this.#screen.status(() => this.#status());
    if (event.type === 'hook_start') return;
    if (this.#inSession) this.#showPendingText();
    if (!stderr().isTTY) this.#screen.line(`→ ${describeCommand(event)}`, 'dim');
  }

  #commandEnded(event: CommandEnd): void {
    const screen = this.#screen;
    this.#running.delete(event.spanID);
    if (!this.#inSession && this.#running.size === 0) screen.status();
    if (event.type === 'hook_complete') {
      const problem = describeHookProblem(event);
      if (problem) screen.line(`! ${problem}`, 'yellow');
      return;
    }
    const { durationMs, exitCode, error, output } = event;
    const what = `${describeCommand(event)} (${formatDuration(durationMs)}${exitCode ? `, exit ${exitCode}` : ''})`;
    if (!error) return screen.line(`✓ ${what}`, event.type === 'check_complete' ? 'green' : 'dim');
    // An exit code says why it failed. Without one, the message does.
    screen.line(`✗ ${what}${exitCode ? '' : `: ${oneLine(error.message, MAX_DETAIL * 2)}`}`, 'red');
    const lines = output.split('\n').filter((line) => line.trim());
    for (const line of lines.slice(-MAX_OUTPUT_LINES))
      screen.line(`  │ ${clip(line.trimEnd(), MAX_DETAIL * 2)}`, 'dim');
  }

  #retry({ reason, message, model, delayMs, spanID }: EventOf<'retry'>): void {
    // The last sentence of a message is advice, which is of no use while the run goes on.
    const what = oneLine(message, MAX_DETAIL * 2).replace(/(?<=\.) [A-Z][^.]*\.$/, '');
    const when = delayMs > 0 ? ` in ${formatDuration(delayMs)}` : '';
    this.#screen.line(`${this.#indent(spanID)}↻ ${reason}: ${what} Trying ${model}${when}.`, 'yellow');
  }

  #call({ part, spanID }: EventOf<'tool_start' | 'tool_use'>, mark: string, detail = '', style?: 'red'): void {
    this.#screen.line(`${this.#indent(part.sessionID)}${mark} ${this.#running.get(spanID)}${detail}`, style ?? 'dim');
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
    this.#screen.status();
    const structured = this.#output !== undefined && status === 'completed';
    const answer = structured ? JSON.stringify(this.#output, null, 2) : this.#live ? '' : text;
    if (answer)
      stdout().write((stdout().interpretsControls ? printable(answer) : answer) + (answer.endsWith('\n') ? '' : '\n'));
  }

  #close(result: RunResult): void {
    const { terminalReason, exitCode, durationMs, usage, denials, error } = result;
    const screen = this.#screen;
    screen.status();
    // Tools that were off cannot have mattered if the model never replied.
    const off = this.#modelReplied ? this.#toolsOff : [];
    for (const { name, fix } of off) screen.line(`· ${name} was off. ${fix}`, 'dim');
    if (error && markPrinted(error.message)) screen.line(`error: ${error.message}`, 'red');
    const verdict = exitCode === 0 ? '✓ completed in' : `✗ ${terminalReason} (exit ${exitCode}) after`;
    const refused = denials > 0 ? `, ${plural(denials, 'call')} refused` : '';
    screen.line(
      `${verdict} ${formatDuration(durationMs)}, ${formatUsage(usage)}${refused}`,
      exitCode === 0 ? 'green' : 'red',
    );
    for (const line of summarizeJob(result, MAX_CHANGED_FILES)) screen.line(`  ${line}`);
  }
}

const STYLES = { plain: '', dim: '2', red: '31', green: '32', yellow: '33' };
const SPINNER = '⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏';
const CLEAR_LINE = '\r\x1b[2K';
/** The terminal cuts the status at its edge, since only it knows how wide each character is. */
const WRAP = { off: '\x1b[?7l', on: '\x1b[?7h' };

type Style = keyof typeof STYLES;

/** The screen that stdout and stderr share: whole lines, streamed text, and a status line that stays at the bottom. */
class Screen {
  #status: (() => string) | undefined;
  #timer: NodeJS.Timeout | undefined;
  #frame = 0;
  #statusShown = false;
  /** Where streamed text has left a line unfinished. */
  #unfinished: typeof stdout | undefined;

  line(text: string, style: Style = 'plain'): void {
    this.#startNewLine();
    stderr().write(`${styled(printable(text), style)}\n`);
  }

  stream(text: string, to: typeof stdout, style: Style = 'plain'): void {
    if (this.#unfinished !== to) this.#startNewLine();
    // A CRLF may be split between two pieces.
    const shown = printable(text.replace(/\r$/, ''));
    to().write(to === stderr ? styled(shown, style) : shown);
    this.#unfinished = text.endsWith('\n') ? undefined : to;
  }

  /** Sets the status line, which only a terminal shows. With no argument, it removes the line. */
  status(describe?: () => string): void {
    this.#status = describe;
    clearInterval(this.#timer);
    if (describe && stderr().isTTY) this.#timer = setInterval(() => this.#draw(), 100).unref();
    else this.#startNewLine();
  }

  /** Ends a streamed line, so that the status can show beneath it. */
  endLine(): void {
    if (this.#unfinished) this.#startNewLine();
  }

  #draw(): void {
    if (this.#unfinished) return;
    const text = `${SPINNER[this.#frame++ % SPINNER.length]} ${this.#status?.()}`;
    stderr().write(CLEAR_LINE + WRAP.off + styled(text, 'dim') + WRAP.on);
    this.#statusShown = true;
  }

  #startNewLine(): void {
    if (this.#statusShown) stderr().write(CLEAR_LINE);
    this.#unfinished?.().write('\n');
    this.#statusShown = false;
    this.#unfinished = undefined;
  }
}

function styled(text: string, style: Style): string {
  return style !== 'plain' && stderr().hasColors ? `\x1b[${STYLES[style]}m${text}\x1b[0m` : text;
}
