import { existsSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { wires } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { inProcess } from '../support/trial.ts';
import { play, run, serveModel } from '../support/truerun.ts';
import { bash, call, done, read, resultsIn, together } from '../support/turns.ts';

const edit = (filePath: string, oldString: string, newString: string) =>
  call('edit', { filePath, oldString, newString });

test('the edits of one turn all land in order, and every other byte stays', async () => {
  const latin1 = Buffer.from('caf\xe9 one', 'latin1');
  const box = sandbox({ 'a.txt': '\ufeffone\r\ntwo\r\n', 'old.txt': latin1 });
  const turn = together(
    edit('a.txt', 'one', '$& $$'),
    edit('a.txt', 'two', 'zwei'),
    bash('tail -1 a.txt'),
    edit('old.txt', 'one', '1'),
  );
  const { all, requests } = await play('openai', [turn, done], ['--allow', 'bash'], { box });
  expect(all('tool_use').map((use) => use.terminalReason)).toEqual([
    'completed',
    'completed',
    'completed',
    'tool_error',
  ]);
  expect(resultsIn(requests[1])[2]).toBe('zwei\r\n');
  expect(box.read('a.txt')).toBe('\ufeff$& $$\r\nzwei\r\n');
  expect(readFileSync(`${box.dir}/old.txt`)).toEqual(latin1);
});

test('any text reaches the model through a command, and the tools work in any folder', async () => {
  const folder = `-my [$HOME] "wörk" *\n{a,b}`;
  const text = `$& $$ $1 $ARGUMENTS "it's" \\n @a.txt {env:HOME} !\`id\` 🌍`;
  const box = sandbox({ [`${folder}/a.txt`]: 'alpha', [`${folder}/.truerun/commands/say.md`]: '<$1|$2>' });
  const turn = together(
    read('a.txt'),
    call('glob', { pattern: '*.txt' }),
    call('grep', { pattern: 'alp' }),
    bash('cat a.txt'),
  );
  const { requests } = await play(
    'google',
    [turn, done],
    [`--dir=${folder}`, '--allow', 'bash', '--command', 'say', text],
    { box },
  );
  expect(requests[0]!.messages[0]!.text).toBe(`<${text}|Do the task>`);
  expect(resultsIn(requests[1])).toEqual([
    '1\talpha',
    expect.stringMatching(/^a\.txt/),
    expect.stringMatching(/a\.txt.*alpha/s),
    'alpha',
  ]);
});

test('any Unicode in tool output stays well formed and on one line, also where it is cut', async () => {
  const box = sandbox({ 'wide.txt': `a\u2028\u2029\u0085\v\f${'🌍'.repeat(20_000)}b` });
  const turn = together(read('wide.txt'), bash('cat wide.txt'), bash("printf 'a\\355\\240\\275\\377'"), read('\ud83d'));
  const { stdout, requests } = await play('anthropic', [turn, done], ['--allow', 'bash'], { box });
  expect(stdout).not.toMatch(/[\r\v\f\u0085\u2028\u2029]|(?<!\\)\\ud[89a-f]/);
  expect(requests[1]!.raw).not.toMatch(/(?<!\\)\\ud[89a-f]/);
  expect(resultsIn(requests[1]).slice(0, 2).join()).not.toContain('\ufffd');
});

const png = Buffer.from(
  'iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==',
  'base64',
);
const pdf = Buffer.from('%PDF-1.4\n%%EOF\n');

test.each(wires)('on %s, images and PDFs reach the model from -f and from read, and again after -c', async (wire) => {
  const box = sandbox({ 'a.png': png, 'a.pdf': pdf, 'a.txt': 'alpha' });
  const server = await serveModel(wire, [together(read('a.png'), read('a.pdf'), read('a.txt')), done]);
  const launch = { box, env: server.env };
  const { code, stdout } = await run(['-m', server.model, '-f', 'a.png', '-f', 'a.pdf', '-f', 'a.txt', 'Look'], launch);
  await run(['-c', 'Again'], launch);
  const copies = (file: Buffer) => server.requests.map(({ raw }) => raw.split(file.toString('base64')).length - 1);
  expect([code, copies(png), copies(pdf)]).toEqual([0, [1, 2, 2], [1, 2, 2]]);
  expect(server.requests[0]!.messages[0]!.text).toContain('alpha');
  expect(stdout).not.toContain(png.toString('base64'));
});

test('--tools and --skill narrow what is offered, and a call past them is refused', async () => {
  const skill = (name: string) => ({
    [`.claude/skills/${name}/SKILL.md`]: `---\ndescription: About ${name}\n---\nBody`,
  });
  const box = sandbox({ ...skill('kept'), ...skill('hidden') });
  const turn = together(call('write', { filePath: 'a', content: '' }), call('skill', { name: 'hidden' }));
  const { result, all, requests } = await play(
    'openai',
    [turn, done],
    ['--tools', 'read,bash,skill', '--skill', 'kept'],
    { box },
  );
  expect(requests[0]!.tools).toEqual(['read', 'skill', 'give_up']);
  expect(requests[0]!.raw.match(/About \w+/g)).toEqual(['About kept']);
  expect(requests[0]!.system).toContain('off in this run: bash');
  expect(all('tool_use').map((use) => use.status)).toEqual(['error', 'error']);
  expect([result.denials, existsSync(`${box.dir}/a`)]).toEqual([1, false]);
  expect((await play('openai', [done], ['--tools', ''])).requests[0]!.tools).toEqual([]);
});

test('--require-tool bash wants a command that exits 0', async () => {
  const { code, result } = await play('openai', [bash('false'), done], ['--allow', 'bash', '--require-tool', 'bash']);
  expect([code, result.text, result.error?.message]).toEqual([3, 'Done.', expect.stringContaining('--require-tool')]);
});

test.each([
  [400, 'This model takes text only'],
  [500, 'image input is not supported - hint: you may need to provide the mmproj'],
])('an image that is refused with %i fails only the run that attached it', async (status, message) => {
  const { dir, env } = sandbox({ 'a.png': png });
  const server = await serveModel('openai-compatible', ({ raw }, index) =>
    raw.includes(png.toString('base64')) ? { status, error: { message } } : index === 0 ? read('a.png') : done,
  );
  const go = async (options: object) =>
    (await inProcess({ model: server.model, dir, env: { ...env, ...server.env }, ...options })).result.terminalReason;
  expect(await go({})).toBe('completed');
  expect(server.requests.at(-1)!.raw).toContain('is left out here');
  expect(await go({ continue: true, file: ['a.png'] })).toBe('request_rejected');
  expect(await go({ continue: true })).toBe('completed');
});
