// Servers that imitate a wire leave out fields that its adapter insists on. A good answer must not fail for that.
import { objectIn } from './json.ts';

/** Stands for a count that was not sent. No sum with it is positive, so it is never taken for a count. */
const UNKNOWN = Number.MIN_SAFE_INTEGER;
/** Only the few events that match are parsed twice. */
const SUSPECT = /"message_(?:start|delta)"|"usage": ?\{|"finish_reason": ?""/;
const TAIL_BYTES = 8192;
const NEWLINE = 10;

type Counts = Record<string, number | null | undefined>;

interface WireEvent {
  type?: string;
  error?: unknown;
  usage?: Counts | null;
  message?: WireEvent;
  response?: WireEvent;
  choices?: { finish_reason?: string | null }[] | null;
}

/** Passes on a stream of server-sent events, whole lines at a time. */
export class Mender {
  #unfinished: Buffer[] = [];
  #tail = '';

  take(chunk: Buffer): Buffer {
    this.#tail = (this.#tail + chunk.subarray(-TAIL_BYTES).toString('latin1')).slice(-TAIL_BYTES);
    const end = chunk.lastIndexOf(NEWLINE) + 1;
    const lines = Buffer.concat(end > 0 ? [...this.#unfinished.splice(0), chunk.subarray(0, end)] : []);
    this.#unfinished.push(chunk.subarray(end));
    if (!SUSPECT.test(lines.toString('latin1'))) return lines;
    return Buffer.from(lines.toString().split('\n').map(mendLine).join('\n'));
  }

  /** An error that ended the body as plain JSON, not as an event. Adapters pass over it in silence. */
  get strayError(): unknown {
    const json = this.#tail.slice(this.#tail.lastIndexOf('\n{') + 1);
    return json.startsWith('{') ? objectIn<WireEvent>(Buffer.from(json, 'latin1').toString())?.error : undefined;
  }
}

function mendLine(line: string): string {
  const event = line.startsWith('data:') && SUSPECT.test(line) && objectIn<WireEvent>(line.slice('data:'.length));
  if (!event || event.error) return line;
  if (event.type === 'message_start') fill(event.message, 'input_tokens');
  else if (event.type === 'message_delta') fill(event, 'output_tokens');
  else if (event.response?.usage) fill(event.response, 'input_tokens', 'output_tokens');
  else if (event.usage && !event.type) {
    fill(event, 'prompt_tokens', 'completion_tokens', 'total_tokens');
    event.choices ??= [];
  }
  // An empty word stands for null, and must not replace the finish that came before it.
  const choice = event.choices?.[0];
  if (choice?.finish_reason === '') choice.finish_reason = null;
  return `data: ${JSON.stringify(event)}`;
}

function fill(holder: WireEvent | undefined, ...names: string[]): void {
  if (typeof holder !== 'object' || !holder) return;
  const { usage } = holder;
  holder.usage = { ...usage, ...Object.fromEntries(names.map((name) => [name, usage?.[name] ?? UNKNOWN])) };
}
