import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import { type Message, readSettings, type SessionEntry } from '../../session/session.ts';
import { type SessionInfo, SessionStore } from '../../session/store.ts';
import { dataFolder, type Env } from '../../util/env.ts';
import { printable } from '../../util/text.ts';

/** The text that `truerun sessions` prints. */
export function sessionsCommand(
  action: 'list' | 'show' | 'delete',
  id: string | undefined,
  options: { dir?: string; format: 'default' | 'json'; limit?: number },
  env: Env,
): string {
  const store = new SessionStore(dataFolder(env));
  const printed = (value: unknown, text: () => string): string =>
    `${options.format === 'json' ? JSON.stringify(value) : printable(text())}\n`;
  if (action === 'list') {
    const dir = options.dir && (existsSync(options.dir) ? realpathSync(options.dir) : resolve(options.dir));
    const sessions = store.list({ dir, limit: options.limit });
    return printed(
      sessions.map((session) => ({ ...session, title: session.title ?? null })),
      () => sessions.map(formatRow).join('\n') || 'No sessions are stored.',
    );
  }
  if (id === undefined) throw new Failure('invalid_input', `Name the session: truerun sessions ${action} ID`);
  if (action === 'delete') {
    store.delete(id);
    return printed({ deleted: id }, () => `Deleted ${id}.`);
  }
  const entries = store.read(id);
  const about = { id, ...readSettings(entries) };
  const heading = Object.entries(about).map(([name, value]) => `${name}: ${value}`);
  return printed({ ...about, entries }, () => [heading.join('\n'), ...entries.flatMap(formatEntry)].join('\n\n'));
}

function formatRow({ id, updated, dir, title = '' }: SessionInfo): string {
  const time = `${new Date(updated).toISOString().slice(0, 19)}Z`;
  return [id, time, dir, title]
    .join('  ')
    .replaceAll(/[\n\t]/g, ' ')
    .trimEnd();
}

function formatEntry(entry: SessionEntry): string[] {
  if (entry.type === 'settings') return [];
  if (entry.type === 'summary') return [`[summary]\n${entry.text}`];
  const speaker = entry.synthetic ? 'truerun' : entry.message.role;
  return [[`[${speaker}]`, ...entry.message.content.flatMap(formatPart)].join('\n')];
}

function formatPart(part: Message['content'][number]): string[] {
  if (part.type === 'text') return [part.text];
  if (part.type === 'file') return [`(${part.filename ?? 'a file'}, ${part.mediaType})`];
  if (part.type === 'tool-call') return [`${part.toolName} ${JSON.stringify(part.input)}`];
  if (part.type !== 'tool-result') return [];
  const { output } = part;
  if (output.type === 'content')
    return output.value.flatMap((piece) => (piece.type === 'custom' ? [] : formatPart(piece)));
  const value = output.type === 'execution-denied' ? output.reason : output.value;
  const verb = output.type === 'text' || output.type === 'json' ? 'gave' : 'failed';
  return [`${part.toolName} ${verb}: ${typeof value === 'string' ? value : JSON.stringify(value)}`];
}
