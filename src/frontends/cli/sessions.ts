import { existsSync, realpathSync } from 'node:fs';
import { resolve } from 'node:path';
import { Failure } from '../../protocol/failure.ts';
import type { Usage } from '../../protocol/usage.ts';
import { type Message, readSettings, type SessionEntry } from '../../session/session.ts';
import { type SessionInfo, SessionStore } from '../../session/store.ts';
import type { SessionTotals } from '../../session/totals.ts';
import { formatKnownCost } from '../../trace/format.ts';
import { dataFolder, type Env } from '../../util/env.ts';
import { alignColumns, printable } from '../../util/text.ts';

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
    const sessions = store.list({ dir, limit: options.limit }).map((info) => toListed(info, store.readTotals(info)));
    return printed(sessions, () => formatList(sessions) || 'No sessions are stored.');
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

interface ListedSession
  extends Omit<SessionInfo, 'title'>, Omit<SessionTotals, 'usage'>, Pick<Usage, 'costUSD' | 'costStatus'> {
  title: string | null;
}

function toListed(info: SessionInfo, { model, terminalReason, usage }: SessionTotals): ListedSession {
  const { costUSD, costStatus } = usage;
  return { ...info, title: info.title ?? null, model, terminalReason, costUSD, costStatus };
}

function formatList(sessions: ListedSession[]): string {
  const rows = sessions.map((session) => [
    session.id,
    `${new Date(session.updated).toISOString().slice(0, 19)}Z`,
    session.model ?? 'unknown',
    session.terminalReason ?? 'unknown',
    formatKnownCost(session),
    session.dir,
    session.title ?? '',
  ]);
  return alignColumns(rows).join('\n');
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
