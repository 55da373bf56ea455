// The files behind `transcript_path`, in Claude Code's format. A hook cannot see our own store, and in a sandbox not
// the host's /tmp either, so they are written from within the hook's environment.
import { rm } from 'node:fs/promises';
import type { Secrets } from '../../core/secrets.ts';
import type { Environment } from '../../environment/environment.ts';
import type { Message, Session } from '../../session/session.ts';
import { newID } from '../../util/ids.ts';
import { listToolNames, toClaudeInput } from './claude-tools.ts';
import { runLine } from './process.ts';

const WRITE_MS = 30_000;
/** The path is on the first line, so that it needs no quoting. */
const APPEND = 'umask 077; read -r file; command -p mkdir -p "${file%/*}" && command -p cat >> "$file"';

export class Transcripts {
  readonly #environment: Environment;
  readonly #secrets: Secrets;
  readonly #folder = `/tmp/${newID('truerun-hooks')}`;
  /** By session: how many entries its file has been sent, and the last write. */
  readonly #files = new Map<string, { path: string; entries: number; written: Promise<unknown> }>();

  constructor(environment: Environment, secrets: Secrets) {
    this.#environment = environment;
    this.#secrets = secrets;
  }

  /** Adds what is new to the session's file, and gives its path. */
  async update(session: Session): Promise<string> {
    const known = this.#files.get(session.id);
    const file = known ?? { path: `${this.#folder}/${this.#files.size}.jsonl`, entries: 0, written: Promise.resolve() };
    this.#files.set(session.id, file);
    if (!known || file.entries < session.entries.length) {
      const text = this.#format(session, file.entries);
      file.entries = session.entries.length;
      const append = (): Promise<void> => this.#run(APPEND, `${file.path}\n${text}`);
      file.written = file.written.then(append, append);
    }
    await file.written;
    return file.path;
  }

  async remove(): Promise<void> {
    // A sandbox's /tmp goes with it.
    if (this.#files.size === 0 || this.#environment.isSandboxed) return;
    await Promise.allSettled([...this.#files.values()].map(({ written }) => written));
    await rm(this.#folder, { recursive: true, force: true });
  }

  async #run(line: string, stdin: string): Promise<void> {
    const { exitCode, stderr } = await runLine(this.#environment, {
      line,
      stdin,
      signal: AbortSignal.timeout(WRITE_MS),
    });
    if (exitCode !== 0) throw new Error(`its transcript could not be written: ${stderr.trim()}`);
  }

  #format({ id: sessionId, parentID, entries }: Session, from: number): string {
    const cwd = this.#environment.dir;
    const lines = entries.slice(from).flatMap((entry) => {
      if (entry.type !== 'message') return [];
      const role = entry.message.role === 'assistant' ? 'assistant' : 'user';
      const message = { role, model: entry.model, content: toClaudeContent(entry.message, cwd) };
      const line = {
        type: role,
        message,
        uuid: entry.id,
        isMeta: entry.synthetic,
        isSidechain: !!parentID,
        sessionId,
        cwd,
      };
      return `${this.#secrets.serialize(line).json}\n`;
    });
    return lines.join('');
  }
}

function toClaudeContent({ role, content }: Message, dir: string): string | object[] {
  if (role === 'user') return content.flatMap((part) => (part.type === 'text' ? part.text : [])).join('\n\n');
  return content.flatMap((part): object[] => {
    switch (part.type) {
      case 'text':
        return [{ type: 'text', text: part.text }];
      case 'tool-call': {
        const [name] = listToolNames({ name: part.toolName });
        return [
          { type: 'tool_use', id: part.toolCallId, name, input: toClaudeInput(part.toolName, Object(part.input), dir) },
        ];
      }
      case 'tool-result': {
        const { output, toolCallId } = part;
        const text = 'value' in output ? output.value : '';
        return [
          { type: 'tool_result', tool_use_id: toolCallId, content: text, is_error: output.type === 'error-text' },
        ];
      }
      default:
        return [];
    }
  });
}
