import { expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { shell } from '../support/shell.ts';
import { type checked, run, serveModel, startRun } from '../support/truerun.ts';

const RUN = 'truerun run -m script/ok --format json';
const promptOf = ({ all }: ReturnType<typeof checked>) =>
  all('user_message').flatMap(({ parts }) => parts.map((part) => part.type === 'text' && part.text));
const files = { 'in.txt': '\ufeffé\r\n', '.truerun/commands/greet.md': 'Greet $ARGUMENTS' };

test.each([
  ['a pipe is the message', `echo hi | ${RUN}`, ['hi\n']],
  ['a pipe follows the message', `echo hi | ${RUN} Go`, ['Go', 'hi\n']],
  ['a file loses its BOM and nothing else', `${RUN} Go < in.txt`, ['Go', 'é\r\n']],
  ['a character may be split between writes', `(printf '\\303'; sleep 0.5; printf '\\251') | ${RUN}`, ['é']],
  ['an empty pipe adds nothing', `true | ${RUN} Go`, ['Go']],
  ['a closed descriptor adds nothing', `${RUN} Go <&-`, ['Go']],
  ['--no-stdin leaves it unread', `${RUN} --no-stdin Go < in.txt`, ['Go']],
  ['it follows a command as plain data', `echo '$1 @in.txt' | ${RUN} --command greet Al`, ['Greet Al', '$1 @in.txt\n']],
])('%s', async (_name, line, prompt) => {
  const stream = (await shell(line, { box: sandbox(files) })).stream();
  expect([promptOf(stream), stream.result.exitCode, stream.all('warning')]).toEqual([prompt, 0, []]);
});

test.each([
  ['no message and no input', `${RUN} <&-`, /prompt is empty/],
  ['blank input', `printf '\\357\\273\\277 \\n' | ${RUN} -`, /prompt is empty/],
  ['a failed producer after a message', `{ false | ${RUN} Review -; }`, /no text came/],
  ['blank input after a message', `echo | ${RUN} Review -`, /no text came/],
  ['Latin-1', `printf 'caf\\351' | ${RUN} Go`, /not UTF-8.*iconv/],
  ['UTF-16', `printf 'h\\0i\\0' | ${RUN} Go`, /not UTF-8.*iconv/],
  ['a character that is cut short', `printf 'a\\303' | ${RUN}`, /not UTF-8/],
  ['a folder', `${RUN} Go < .`, /Stdin is a folder/],
  ['input without end', `${RUN} - < /dev/zero`, /larger than 32 MiB/],
  ['- with --no-stdin', `${RUN} --no-stdin -`, /Leave one out/],
])('%s is refused before any session', async (_name, line, message) => {
  const { result, all } = (await shell(line)).stream();
  expect(result).toMatchObject({ exitCode: 2, error: { message: expect.stringMatching(message) } });
  expect(all('session_start')).toEqual([]);
});

// Each of these takes over three seconds, so they run together.
test('a slow producer is waited for when it must be, a silent one is not, and late input fails the run', async () => {
  const late = startRun(['-m', 'script/hang', 'Go'], { stdin: 'open' });
  void late.sees('step_start').then(() => late.child.stdin!.write('late'));
  const [needed, asked, begun, silent, command, failed] = await Promise.all([
    shell(`(sleep 4; echo hi) | ${RUN}`),
    shell(`(sleep 4; echo hi) | ${RUN} Go -`),
    shell(`(printf h; sleep 4; echo i) | ${RUN} Go`),
    run(['-m', 'script/ok', 'Go'], { stdin: 'open' }),
    run(['-m', 'script/ok', '--command', 'greet'], { stdin: 'open', box: sandbox(files) }),
    late.ended(),
  ]);

  expect([needed, asked, begun].map(({ stream }) => promptOf(stream()))).toEqual([
    ['hi\n'],
    ['Go', 'hi\n'],
    ['Go', 'hi\n'],
  ]);
  const namesBothWays = { message: expect.stringMatching(/Pass - .* --no-stdin/) };
  for (const { code, all } of [silent, command]) expect([code, all('warning')]).toMatchObject([0, [namesBothWays]]);
  expect(failed.result).toMatchObject({ terminalReason: 'invalid_input', error: namesBothWays });
});

test.runIf(process.platform === 'linux')('a slow pipeline is waited for, and stderr says so', async () => {
  const slow = '(sleep 6; echo LOGS)';
  const lines = [
    `${slow} | ${RUN} Go`,
    `${slow} | cat | sh -c '${RUN} Go; exit $?'`,
    `{ { sleep 6; } > /dev/null; echo LOGS; } | ${RUN} Go`,
    `mkfifo p; ${slow} > p & ${RUN} Go < p`,
    `${RUN} Go < <${slow}`,
    `{ ${slow} | tee >(${RUN} Go >&3) > /dev/null; } 3>&1`,
  ];
  for (const { stream, stderr } of await Promise.all(lines.map((line) => shell(line)))) {
    expect([promptOf(stream()), stream().all('warning')]).toEqual([['Go', 'LOGS\n'], []]);
    expect(stderr).toMatch(/^truerun: Waiting for stdin.*\n$/);
  }
});

test.runIf(process.platform === 'linux')('a pipe that only a parent holds is not waited for', async () => {
  const held = 'mkfifo p; exec 3<> p';
  const lines = [
    `${held}; ${RUN} Go < p 3>&-; exit $?`,
    `${held}; sleep 600 >&- 2>&- & sh -c '${RUN} Go; exit $?' < p; exit $?`,
    `${held}; sleep 5 > p & ${RUN} Go < p; exit $?`,
  ];
  for (const { stream } of await Promise.all(lines.map((line) => shell(line)))) {
    expect([stream().result.exitCode, stream().all('warning').length]).toEqual([0, 1]);
  }
});

test.runIf(process.platform === 'linux')('a deadline or a signal ends the wait for a pipeline', async () => {
  const silent = '< <(exec sleep 600 2>&-)';
  const [late, stopped] = await Promise.all([
    shell(`${RUN} --timeout 4s Go ${silent}`),
    shell(`${RUN} Go ${silent} 2> err & until grep -qs Waiting err; do sleep 0.1; done; kill $!; wait $!`),
  ]);
  expect([late, stopped].map(({ stream }) => stream().result.terminalReason)).toEqual(['deadline', 'terminated']);
});

test('a deadline ends the wait for input', async () => {
  const { result, all } = await run(['-m', 'script/ok', '--timeout', '1s'], { stdin: 'open' });
  expect([result.terminalReason, all('invocation_error')]).toMatchObject(['deadline', [{ phase: 'stdin' }]]);
});

test('flags may name pipes that the shell made, and a deadline ends the wait for one', async () => {
  const server = await serveModel('openai-compatible', [{ calls: [{ name: 'StructuredOutput', input: {} }] }]);
  const config = `--config <(echo '{"model": "${server.model}"}')`;
  const flags = `${config} --output-schema <(echo '{"type": "object"}') -f <(sleep 0.3; echo piped words)`;
  const [whole, stalled] = await Promise.all([
    shell(`truerun run --format json ${flags} Go`, { env: server.env }),
    shell('truerun run --format json --timeout 200ms --config <(exec sleep 600 2>&-) Go'),
  ]);
  expect(whole.stream().result).toMatchObject({ exitCode: 0, output: {} });
  expect(server.requests[0]!.raw).toContain('piped words');
  expect(stalled.stream().result.terminalReason).toBe('deadline');
});
