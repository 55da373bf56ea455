import { mkdtempSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { sessionsCommand } from '../../src/frontends/cli/sessions.ts';
import { SessionStore } from '../../src/session/store.ts';

test('sessions are listed, shown and deleted, and stored text cannot steer the terminal', () => {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), 'sessions-')));
  onTestFinished(() => rmSync(dir, { recursive: true }));
  const env = { XDG_DATA_HOME: dir };
  const text = { format: 'default' } as const;
  const json = { format: 'json' } as const;
  expect(sessionsCommand('list', undefined, text, env)).toBe('No sessions are stored.\n');

  const store = new SessionStore(join(dir, 'truerun'));
  store.create({ dir: '/elsewhere' }).close();
  const session = store.create({ dir, id: 'pr/7' });
  const call = { toolCallId: 'c', toolName: 'read' };
  const output = { type: 'error-text', value: 'no \x1b[2Jfile\x9b' } as const;
  session.append({ type: 'settings', title: 'two\nlines' });
  session.append({ type: 'message', id: '1', message: { role: 'user', content: [{ type: 'text', text: 'hi' }] } });
  session.append({
    type: 'message',
    id: '2',
    message: { role: 'assistant', content: [{ type: 'tool-call', ...call, input: { a: 1 } }] },
  });
  session.append({
    type: 'message',
    id: '3',
    message: { role: 'tool', content: [{ type: 'tool-result', ...call, output }] },
  });
  session.close();

  symlinkSync(dir, join(dir, 'link'));
  expect(sessionsCommand('list', undefined, { ...text, dir: join(dir, 'link') }, env)).toMatch(
    /^pr\/7 {2}\S+Z( {2}unknown){3} {2}\S+ {2}two lines\n$/,
  );
  expect(JSON.parse(sessionsCommand('list', undefined, json, env))).toHaveLength(2);
  expect(JSON.parse(sessionsCommand('list', undefined, { ...json, limit: 1 }, env))).toHaveLength(1);
  expect(sessionsCommand('show', 'pr/7', text, env)).toContain(
    '[user]\nhi\n\n[assistant]\nread {"a":1}\n\n[tool]\nread failed: no \\x1b[2Jfile\\x9b\n',
  );
  expect(JSON.parse(sessionsCommand('show', 'pr/7', json, env))).toEqual({
    id: 'pr/7',
    title: 'two\nlines',
    entries: session.entries,
  });
  expect(sessionsCommand('delete', 'pr/7', text, env)).toBe('Deleted pr/7.\n');
  expect(() => sessionsCommand('show', 'pr/7', text, env)).toThrow(/no session/);
  expect(() => sessionsCommand('show', undefined, text, env)).toThrow(/Name the session/);
});
