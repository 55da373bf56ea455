// A session that 1.0.0 stored is listed, shown and continued whole.
import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { parseEvents, play, truerun } from '../support/truerun.ts';
import { done, task } from '../support/turns.ts';
import { copyToDataFolder, readFixture } from './fixtures.ts';

const id = 'release-review';
const childID = 'ses_mye9jgjkp1jn22zwhqxccm4q';
const title = 'Release review ✓';
const summary = 'The release is on Friday, and the café team owns the parser.';

function sandboxWithSessions() {
  const box = sandbox();
  copyToDataFolder('sessions', 'sessions', box);
  return box;
}

async function sessions(args: string[], box = sandboxWithSessions()) {
  const { code, stdout, stderr } = await truerun(['sessions', ...args], { box });
  expect({ code, stderr }).toEqual({ code: 0, stderr: '' });
  return stdout;
}

/** The lines of a session's file, after its header. */
const storedEntries = (file: string) => parseEvents(readFixture(`sessions/${file}`)).slice(1);

const text = (value: string) => ({ type: 'text', text: expect.stringContaining(value) });

/** A signed call and its result, as Anthropic's API is sent them. */
const signedCall = (turn: number, thinking: string, said: object[], call: object, result: string) => [
  {
    role: 'assistant',
    content: [
      { type: 'thinking', thinking, signature: `mock-signature-${turn}` },
      ...said,
      { type: 'tool_use', id: `call_${turn}_0`, ...call },
    ],
  },
  {
    role: 'user',
    content: expect.arrayContaining([
      expect.objectContaining({ type: 'tool_result', tool_use_id: `call_${turn}_0`, content: result }),
    ]),
  },
];

test('the list has the session with its title and folder, and not its child', async () => {
  const box = sandboxWithSessions();
  const listed = await sessions(['list', '--dir', '.', '--format', 'json'], box);
  expect(JSON.parse(listed)).toMatchObject([
    { id, title, dir: box.dir, model: expect.stringContaining('/'), terminalReason: null },
  ]);
});

test.each([
  [id, `${id}.jsonl`],
  [childID, `${childID}.child.jsonl`],
])('every entry of %s is shown as JSON', async (session, file) => {
  const shown = JSON.parse(await sessions(['show', session, '--format', 'json']));
  expect(shown).toMatchObject({ id: session, entries: storedEntries(file) });
});

test('the session is shown as text, with what came before its summary', async () => {
  const shown = await sessions(['show', id]);
  for (const part of [title, 'Review the release.', 'rm notes.txt', childID, summary, '"ship"']) {
    expect(shown).toContain(part);
  }
});

test.each([['-s', id], ['-c']])('with %s, the model gets the summary and all that follows it', async (...flags) => {
  const box = sandboxWithSessions();
  const { result, requests } = await play('anthropic', [done], flags, { box });
  expect(result).toMatchObject({ exitCode: 0, sessionID: id });
  const [{ body, messages, raw }] = requests;
  expect(body.messages.slice(1)).toMatchObject([
    ...signedCall(
      6,
      'The risks are still unread.',
      [text('Now the risks.')],
      { name: 'read', input: { filePath: 'risks.txt' } },
      'The cache is cold after a deploy.\n',
    ),
    ...signedCall(8, 'Nothing blocks it.', [], { name: 'StructuredOutput', input: { verdict: 'ship' } }, 'Accepted.'),
  ]);
  expect(messages[0].text).toContain('Review the release.');
  expect(messages[0].text).toContain(summary);
  expect(messages.at(-1).text).toContain('Do the task');
  expect(raw).not.toContain('rm notes.txt');

  const stored = storedEntries(`${id}.jsonl`);
  const shown = JSON.parse(await sessions(['show', id, '--format', 'json'], box));
  expect(shown.title).toBe(title);
  expect(shown.entries.slice(0, stored.length)).toMatchObject(stored);
  expect(JSON.stringify(shown.entries.slice(stored.length))).toMatch(/Do the task.*Done\./);
});

test('the child is continued by its task_id, and the model gets its whole history', async () => {
  const turns = [task('Who reviews it?', { task_id: childID }), { text: 'The same team.' }, done];
  const { result, requests } = await play('anthropic', turns, ['-s', id], { box: sandboxWithSessions() });
  expect(result.exitCode).toBe(0);
  expect(requests[1].body.messages).toMatchObject([
    { role: 'user', content: [text('Find who owns the parser.')] },
    ...signedCall(
      4,
      'The owners are in a file.',
      [],
      { name: 'read', input: { filePath: 'owners.txt' } },
      'The café team owns the parser. ✓\n',
    ),
    { role: 'assistant', content: [text('The café team owns it. ✓')] },
    { role: 'user', content: [text('Who reviews it?')] },
  ]);
  expect(requests[2].messages.at(-1).results[0].text).toMatch(new RegExp(`The same team.*${childID}`, 's'));
});
