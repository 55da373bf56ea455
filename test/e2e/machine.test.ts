// Faults of the machine. None of them relies on file permissions, which do not bind root.
import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { type Sandbox, sandbox } from '../support/sandbox.ts';
import { busy, command, expectNoSurvivors, scripted, untilBusy } from '../support/scripts.ts';
import { shell } from '../support/shell.ts';
import { run, serveModel, startRun, truerun } from '../support/truerun.ts';

const JSON_RUN = 'truerun run --format json';
const failed = (terminalReason: string, message: RegExp) => ({
  terminalReason,
  error: { message: expect.stringMatching(message) },
});

/** The environment in which Node runs this code before the program. */
function preloading(box: Sandbox, code: string) {
  box.write('preload.cjs', code);
  return { box, env: { NODE_OPTIONS: `--require ${join(box.dir, 'preload.cjs')}` } };
}

describe('a disk that is full or cannot be written', () => {
  test.runIf(existsSync('/dev/full')).each([
    ['--events', `${JSON_RUN} -m script/ok --events /dev/full Go`],
    ['the events on stdout', `${JSON_RUN} -m script/ok Go > /dev/full`],
    ['the answer', 'truerun run -m script/ok Go > /dev/full'],
    ['a listing', 'truerun sessions > /dev/full'],
  ])('for %s is a failure, with its cause on stderr', async (_name, line) => {
    expect(await shell(line)).toMatchObject({ code: 1, stderr: expect.stringContaining('ENOSPC') });
  });

  test('that takes only a part of the answer is a failure', async () => {
    const line = 'ulimit -f 8; truerun run -m script/s.json --no-save Go > answer';
    const { code, stderr } = await shell(line, { box: scripted([{ text: 'x'.repeat(20_000) }]) });
    expect([code, stderr]).toEqual([1, expect.stringMatching(/Not all of stdout was delivered: EFBIG/)]);
  });

  test('for --events or --output-result fails the run before any model call', async () => {
    const box = sandbox({ file: '', 'schema.json': '{"type":"object"}' });
    const events = await run(['-m', 'script/ok', '--events', 'file/e.ndjson', 'Go'], { box });
    const result = await run(['-m', 'script/ok', '--output-schema', 'schema.json', '--output-result', 'file/r', 'Go'], {
      box,
    });
    expect(events.result).toMatchObject({ ...failed('output_failed', /Give --events another/), usage: { calls: 0 } });
    expect(result.result).toMatchObject({ ...failed('invalid_input', /Give --output-result/), usage: { calls: 0 } });
  });

  test('for --output-result leaves the earlier result, and no other file', async () => {
    const value = { text: 'x'.repeat(20_000) };
    const box = scripted([{ calls: [{ name: 'StructuredOutput', input: value }] }]);
    box.write('schema.json', '{"type":"object"}');
    box.write('result.json', 'earlier');
    const flags = '-m script/s.json --no-save --output-schema schema.json --output-result result.json';
    const { result, all } = (await shell(`ulimit -f 8; ${JSON_RUN} ${flags} Go`, { box })).stream();
    expect(result).toMatchObject(failed('output_failed', /result\.json: EFBIG/));
    expect(all('structured_output')).toMatchObject([{ value }]);
    expect([box.read('result.json'), readdirSync(box.dir)]).toEqual([
      'earlier',
      ['result.json', 's.json', 'schema.json'],
    ]);
  });

  test('for sessions names --no-save, which then works', async () => {
    const box = sandbox({ file: '' });
    const launch = { box, env: { XDG_DATA_HOME: join(box.dir, 'file') } };
    const { result } = await run(['-m', 'script/ok', 'Go'], launch);
    expect(result).toMatchObject({ ...failed('setup_failed', /--no-save/), usage: { calls: 0 } });
    expect((await run(['-m', 'script/ok', '--no-save', 'Go'], launch)).code).toBe(0);
  });

  test('for sessions, in mid-run, runs no call that it could not store, and the session can go on', async () => {
    const box = scripted([{ text: 'x'.repeat(20_000), ...command('touch ran') }]);
    const { stream } = await shell(`ulimit -f 8; ${JSON_RUN} -m script/s.json --allow bash Go`, { box });
    expect(stream().result).toMatchObject({ ...failed('output_failed', /not be stored.*EFBIG/), sideEffects: false });
    expect(existsSync(join(box.dir, 'ran'))).toBe(false);
    expect((await run(['-m', 'script/ok', '-c', 'Go on'], { box })).code).toBe(0);
  });
});

describe('what a process takes for granted', () => {
  test("with no HOME, sessions go to the account's home, and with no account the fix is named", async () => {
    const box = sandbox();
    const withAccount = (account: string) => {
      const { env } = preloading(box, `require('node:os').userInfo = () => ${account};`);
      return run(['-m', 'script/ok', 'Go'], { box, env: { ...env, HOME: undefined } });
    };
    expect((await withAccount(`({ homedir: '${box.home}' })`)).code).toBe(0);
    expect(readdirSync(join(box.home, '.local/share/truerun/sessions'))).not.toEqual([]);
    const { result } = await withAccount(`{ throw new Error('no such user'); }`);
    expect(result).toMatchObject(failed('setup_failed', /Set HOME or XDG_DATA_HOME, or pass --no-save/));
  });

  test.each(['>&- 2>&-', '2< /dev/null'])('with %s the verdict is still true', async (redirection) => {
    const { stream } = await shell(`truerun run -m script/error-finish --events e.ndjson Go ${redirection}`);
    expect(stream('e.ndjson').result.terminalReason).toBe('model_error');
  });

  test('a stdout that cannot be written is a failure', async () => {
    const { stream } = await shell('truerun run -m script/ok --events e.ndjson Go 1< /dev/null');
    expect(stream('e.ndjson').result).toMatchObject(failed('output_failed', /EBADF/));
  });

  test('a workspace that is gone at the start is refused', async () => {
    const { stream } = await shell(`rmdir "$PWD"; ${JSON_RUN} -m script/ok Go`);
    expect(stream().result).toMatchObject(failed('invalid_input', /does not exist.*--dir/));
  });

  test('a workspace that is deleted in mid-run fails the run, and is not made anew', async () => {
    const write = { calls: [{ name: 'write', input: { filePath: 'a.txt', content: 'a' } }] };
    const box = scripted([command('rm -r "$PWD"'), write, { text: 'All done.' }]);
    const { result } = await run(['-m', 'script/s.json', '--allow', 'bash', 'Go'], { box });
    expect(result).toMatchObject(failed('output_failed', /workspace .* was deleted/));
    expect(existsSync(box.dir)).toBe(false);
  });

  test('too many open files on a model call are not blamed on the provider', async () => {
    const server = await serveModel('openai', [{ text: 'Done.' }]);
    const { box, env } = preloading(
      sandbox(),
      `const { Socket } = require('node:net');
       const { connect } = Socket.prototype;
       Socket.prototype.connect = function (...args) {
         try { for (;;) require('node:fs').openSync('/dev/null'); } catch {}
         return connect.apply(this, args);
       };`,
    );
    const line = `ulimit -n 64; ${JSON_RUN} -m ${server.model} Go`;
    const { stream } = await shell(line, { box, env: { ...env, ...server.env } });
    expect(stream().result).toMatchObject(failed('setup_failed', /EMFILE.*ulimit -n/));
  });
});

describe('a bug', () => {
  test.each([
    ['an uncaught exception', `throw new Error('boom')`],
    ['an unhandled rejection', `Promise.reject('boom')`],
    ['an exception that keeps coming', `setInterval(() => { throw new Error('boom'); }, 1)`],
  ])('%s ends the run and its processes', async (_name, fault) => {
    const launch = preloading(scripted([busy]), `process.on('SIGUSR2', () => { ${fault}; });`);
    const { child, box, ended } = startRun(['-m', 'script/s.json', '--allow', 'bash', 'Go'], launch);
    await untilBusy(box);
    child.kill('SIGUSR2');
    expect((await ended()).result).toMatchObject({ ...failed('internal_error', /boom/), sideEffects: true });
    await expectNoSurvivors(box);
  });

  test('work that nothing can ever finish is a failure, with every span ended', async () => {
    const server = await serveModel('openai', []);
    const { box, env } = preloading(
      sandbox(),
      `require('node:net').Socket.prototype.connect = function () { this.connecting = true; return this; };`,
    );
    const { result } = await run(['-m', server.model, '--idle-timeout', '0', 'Go'], {
      box,
      env: { ...env, ...server.env },
    });
    expect(result).toMatchObject(failed('internal_error', /waiting for something that cannot happen/));
  });

  test('after the verdict is reported, and changes nothing', async () => {
    const launch = preloading(sandbox(), atLastLine(`setImmediate(() => { throw new Error('boom'); })`));
    expect(await run(['-m', 'script/ok', 'Go'], launch)).toMatchObject({
      code: 0,
      stderr: expect.stringContaining('boom'),
    });
  });
});

/** Runs this code as the last event is written, and holds that write back for a moment. */
function atLastLine(code: string) {
  return `const write = process.stdout.write.bind(process.stdout);
    process.stdout.write = (text, done) => {
      if (!text.includes('"invocation_complete"')) return write(text, done);
      ${code};
      setTimeout(write, 100, text, done);
    };`;
}

describe('a signal', () => {
  const kill = `process.kill(process.pid, 'SIGTERM')`;

  test('before the program has started leaves nothing that could pass for a success', async () => {
    const { code, stdout } = await truerun(
      ['run', '-m', 'script/ok', '--format', 'json', 'Go'],
      preloading(sandbox(), kill),
    );
    expect({ code, stdout }).toEqual({ code: null, stdout: '' });
  });

  test('as soon as it can be caught gives a whole stream', async () => {
    const code = `process.on('newListener', (name) => name === 'SIGHUP' && ${kill});`;
    expect((await run(['-m', 'script/hang', 'Go'], preloading(sandbox(), code))).result.terminalReason).toBe(
      'terminated',
    );
  });

  test.each([
    ['while the last line is written', atLastLine(kill)],
    ['as the process exits', `process.on('exit', () => ${kill});`],
  ])('%s does not contradict it', async (_name, code) => {
    expect((await run(['-m', 'script/ok', 'Go'], preloading(sandbox(), code))).code).toBe(0);
  });
});
