import { spawnSync } from 'node:child_process';
import { chmodSync, existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import type { PolicyOptions } from '../../src/permissions/policy-state.ts';
import { Failure } from '../../src/protocol/failure.ts';
import { toolbox } from '../tools/toolbox.ts';

const answer = async (command: string, options: Partial<PolicyOptions>) =>
  (await toolbox({}, options).decide('bash', { command })).action;

test.each([
  'npm test',
  "npm  'test' -- -t 'a; b' \\\n --run # && b",
  'npm test 2>&1 | tail -n $((2 * 3)) > out.log',
  'for f in a b; do npm test "$f" "${f%.ts}" < /dev/null; done',
  "npm test <<'E'\n$(b)\nE",
])('a rule for each command allows %j', async (command) => {
  expect(await answer(command, { allow: ['bash:npm test *', 'bash:tail *'] })).toBe('allow');
});

test.each([
  '; b',
  '&& b',
  '| b',
  '& b',
  '\nb',
  '$(b)',
  '"`b`"',
  '<(b)',
  '${x:-$(b)}',
  '<<E\n$(b)\nE',
  '<<< $(b)',
  '; (b)',
  '; npm() { b; }',
  '; PATH=.',
  '${PATH:=.}',
  '$((x))',
  '${x@P}',
  '${!x}',
  '${a[x]}',
  '${a:x}',
  '; for PATH in .; do npm test; done',
  '; [[ x -eq 1 ]]',
  '; X=1 npm test',
  '; ./npm test',
  '> "$OUT"',
  "<<E\n${x:-$'$(b)'}\nE",
  '<<E\n$\\\n[x]\nE',
  '<<E\n$\\\n{a[x]}\nE',
  "<<E\n${x:-'$[x]'}\nE",
  "<<E\n${x:-'${!x}'}\nE",
  `"\${x:-'\${a[x]}'}"`,
  '"$\\\n[x]"',
  '> ../x',
  '; "npm test /../b"',
  '1< a > /dev/stdout',
  '>> .husky/x',
  '; cd .; npm test > x',
])('a rule for one command does not cover %j after it', async (rest) => {
  expect(await answer(`npm test ${rest}`, { allow: ['bash:npm test *', 'bash:cd *'] })).toBe('ask');
});

test.each([
  'git  "push"',
  "g'i't pu\\sh",
  "git $'\\x70ush'",
  '/usr/bin/git push',
  'A="b c" git push',
  'git\tpu\\\nsh',
  'env A=1 git push',
  'sudo -u me timeout 5 git push',
  'time git push',
  'bash -lc "git push"',
  'eval git push',
  'git $x',
  'git {push,}',
  'git pus[h]',
  '$(echo git) push',
  'git${IFS}push',
  "cat <<E\n${x:-$'$(git push)'}\nE",
  `${'env '.repeat(20)}git push`,
])('a denial covers %j', async (command) => {
  expect(await answer(command, { allow: ['bash'], deny: ['bash:git push *'] })).toBe('deny');
});

test.each([
  'echo x > /dev/null',
  'cat < a > /dev/stderr',
  'cmd > "$OUT" 2>&1',
  'cmd >&2 3>&- &> log',
  'echo git push',
  'git log $x',
  'x=1; echo $((x + 1))',
  'while read -r l; do :; done < <(ls)',
  'cd a && ls > ../b',
  '(cd /; ls); ls > a',
  '[ -f a ] && ls *.ts',
  '# nothing',
  'cat > a <<E\n$HOME\nE',
  'timeout 5 npm test $x',
  'command -v $x',
  'cd "$(mktemp -d)"; ls > a',
])('with the shell allowed, %j just runs', async (command) => {
  expect(await answer(command, { allow: ['bash'] })).toBe('allow');
  expect(await answer(command, { allow: ['bash'], deny: ['bash:git push *'] })).toBe('allow');
});

test.each([
  'cat < .env',
  'echo >> ".git"/config',
  '{ ls; } &> a.pem',
  'cd .git; ls > config',
  'ls >& .env',
  'ls > $x/.env',
])('the redirection in %j meets the rules on files', async (command) =>
  expect(await answer(command, { allow: ['bash'] })).toBe('deny'),
);

test('a workdir outside the workspace needs leave', async () => {
  const decision = await toolbox({}, { allow: ['bash'] }).decide('bash', { command: 'ls', workdir: '..' });
  expect(decision).toMatchObject({ action: 'ask', permission: 'external_directory' });
});

test.each([
  'echo "a',
  'if a; then',
  'echo $(a |)',
  'ls >',
  'cd a;'.repeat(25_000),
  '$('.repeat(9000),
  `${'( '.repeat(9000)}a${' )'.repeat(9000)}`,
])('line %# cannot be parsed, and is not allowed', async (command) =>
  expect(answer(command, { allow: ['*'] })).rejects.toMatchObject({ reason: 'tool_denied' }),
);

test('bash never runs a program in a line that was allowed for another', async () => {
  const { dir, decide } = toolbox({ 'bin/mark': '#!/bin/sh\n: > "$MARK"' }, { allow: ['bash:echo *'] });
  chmodSync(join(dir, 'bin/mark'), 0o755);
  const env = { PATH: join(dir, 'bin'), MARK: join(dir, 'marked') };
  const bash = spawnSync('sh', ['-c', 'command -v bash']).stdout.toString().trim();
  const noise = fc.constantFrom(
    ' ',
    '\n',
    '\\\n',
    '\\',
    ';',
    '"',
    "'",
    '#',
    '$',
    '`',
    '(',
    ')',
    '{',
    '}',
    '\r',
    'a',
    '<<E\n',
    '\nE\n',
  );
  const frames = [
    '"_"',
    "'_'",
    "$'_'",
    '$(echo _)',
    '`echo _`',
    '${x:-_}',
    '${x#_}',
    '${x/_}',
    '<<E\n_\nE',
    "<<'E'\n_\nE",
    '{a,_}',
    '[_]',
    '#_',
  ];
  const { word } = fc.letrec<{ word: string }>((tie) => ({
    word: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom('$(mark)', '`mark`', ';mark;', '\nmark\n', '<(mark)'),
      fc.tuple(fc.constantFrom(...frames), tie('word')).map(([frame, inner]) => frame.split('_').join(inner)),
      fc
        .tuple(fc.string({ unit: noise, maxLength: 2 }), tie('word'), fc.string({ unit: noise, maxLength: 2 }))
        .map((parts) => parts.join('')),
    ),
  }));
  const allowed = new Set<string>();
  for (const rest of fc.sample(word, { seed: 1, numRuns: Number(process.env.FUZZ_RUNS ?? 3000) })) {
    const command = `echo ${rest}`;
    const decision = await decide('bash', { command }).catch((error) => {
      expect(error).toBeInstanceOf(Failure);
    });
    if (decision?.action !== 'allow' || allowed.has(command)) continue;
    allowed.add(command);
    spawnSync(bash, ['-c', command], { cwd: dir, env });
    expect(existsSync(env.MARK), JSON.stringify(command)).toBe(false);
  }
  expect(allowed.size).toBeGreaterThan(100);
});
