// What the tools say so that the model needs no further call to find its way.
import { existsSync, readFileSync, statSync } from 'node:fs';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { toolbox } from './toolbox.ts';

const KEY = 'sk-QZ7JXW9VKQZ4JXW8VKQZ3JXW6VKQZ5JXW2VK';

describe('read', () => {
  test('numbers the lines, and gives the total when it shows only some', async () => {
    const { output } = toolbox({ file: 'a\nb\nc\nd' });
    expect(await output('read', { filePath: 'file' })).toBe('1\ta\n2\tb\n3\tc\n4\td');
    expect(await output('read', { filePath: 'file', offset: -3, limit: 2 })).toBe(
      '2\tb\n3\tc\n[Lines 2-3 of 4. There is more: use offset 4.]',
    );
  });

  test('keeps the numbers right after a key of several lines', async () => {
    const { output, secrets } = toolbox({ file: 'FIRST-LINE\nSECOND-LINE\nend\n' });
    secrets.add('FIRST-LINE\nSECOND-LINE');
    expect(await output('read', { filePath: 'file' })).toBe('1\t[masked]\n2\t[masked]\n3\tend\n');
  });

  test('shows a notebook as cells and outputs, without base64 or colour', async () => {
    const outputs = [
      { output_type: 'stream', text: ['3\n'] },
      { output_type: 'display_data', data: { 'image/png': 'A'.repeat(90_000), 'text/plain': '<Figure>' } },
      { output_type: 'error', ename: 'KeyError', evalue: 'x', traceback: ['\x1b[31mKeyError\x1b[0m: x'] },
    ];
    const cells = [
      { cell_type: 'markdown', source: '# Title ![](data:image/png;base64,' + 'B'.repeat(9000) + ')' },
      { cell_type: 'code', source: ['x = 1\n', 'print(x + 2)'], outputs },
    ];
    const { output } = toolbox({ 'a.ipynb': `\ufeff${JSON.stringify({ cells })}`, 'broken.ipynb': '{"cells": [' });
    const text = await output('read', { filePath: 'a.ipynb' });
    expect(text).toMatch(/# Title.*Cell 2: code.*x = 1\nprint\(x \+ 2\).*3\n.*<Figure>.*image\/png.*KeyError: x/s);
    expect(text.length).toBeLessThan(600);
    expect(await output('read', { filePath: 'broken.ipynb' })).toBe('1\t{"cells": [');
  });
});

describe('grep', () => {
  test('gives the lines around each match, or only the files', async () => {
    const { output } = toolbox({ a: '1\nx\n3\n4\n5\nx\nx\n', 'b-1': 'x:1\n2', c: 'none' });
    expect(await output('grep', { pattern: 'x', context: 1 })).toBe(
      'a-1-1\na:2:x\na-3-3\n--\na-5-5\na:6:x\na:7:x\n--\nb-1:1:x:1\nb-1-2-2',
    );
    expect(await output('grep', { pattern: 'x', filesOnly: true })).toBe('a\nb-1');
  });

  test.each([{ context: 1 }, { filesOnly: true }])('with %j confirms no guess at a key', async (mode) => {
    const { output, secrets } = toolbox({ a: `1\nfound\nT=${KEY}\n4\n5\n`, b: `1\nT=${KEY}\n3` });
    secrets.add(KEY);
    const [right, wrong] = ['found|sk-Q', 'found|sk-A'].map((pattern) => output('grep', { pattern, ...mode }));
    expect(await right).toBe(await wrong);
  });
});

describe('an ignored file', () => {
  const files = { '.gitignore': 'dist\n*.log\n.env', 'dist/js/a.js': 'x', 'run.log': 'x', '.env': 'x', 'b.js': 'x' };

  test.each([
    ['glob', { pattern: 'dist/js/a.js' }, 'dist/js/a.js'],
    ['glob', { pattern: 'dist/**/*.js' }, 'dist/js/a.js'],
    ['glob', { pattern: 'run.log' }, 'run.log'],
    ['glob', { pattern: '*.js', path: 'dist' }, 'dist/js/a.js'],
    ['grep', { pattern: 'x', include: 'dist/**' }, 'dist/js/a.js:1:x'],
  ])('is found by %s %j, which names it', async (tool, input, expected) => {
    expect(await toolbox(files).output(tool, input)).toBe(expected);
  });

  test('is otherwise mentioned only if nothing else matches, and never if it may not be read', async () => {
    const { output } = toolbox(files);
    expect(await output('glob', { pattern: '*.js' })).toBe('b.js');
    expect(await output('glob', { pattern: '*.log' })).toMatch(/^\[No matches.]\n.*ignored.*run\.log/);
    for (const pattern of ['.env', '*.env']) expect(await output('glob', { pattern })).toBe('[No matches.]');
  });
});

describe('a failed edit', () => {
  const fail = (text: string, oldString: string, options = {}) => {
    const { call, secrets } = toolbox({ file: `// top\n\n${text}\n// end\n` }, options);
    secrets.add(KEY);
    return call('edit', { filePath: 'file', oldString, newString: 'new' }).catch((error) => error.message);
  };

  test.each([
    ['if (a) {\n\treturn 1;\n}', 'if (a) {\n    return 1;\n}', /4\t\treturn 1;.*Line 4.*a tab where.*4 spaces/s],
    ['const price = "5\u00a0kg";', 'price = "5 kg"', /Line 3.*no-break space \(U\+00A0\) where.*a space/],
    ['one();  \ntwo();', 'one();\ntwo();', /Line 3.*2 spaces where.*nothing/],
    ['say(“hello there”)', 'say("hello there")', /Line 3.*U\+201C/],
    ['let total = sum(items);\nreturn total;', 'let total = sum(rows);\nreturn total;', /3\tlet total = sum\(items\)/],
    ['one();\ntwo();', '3\tone();\n4\ttwo();', /line numbers/],
    ['x = 1\ny\nx = 1', 'x = 1', /more than once.*lines 3, 5/],
  ])('of %j with %j says what differs', async (text, oldString, expected) => {
    expect(await fail(text, oldString)).toMatch(expected);
  });

  test('shows nothing of a key, or of a file that may not be read', async () => {
    expect(await fail(`let token = "${KEY}";`, 'let token = "sk-QZ7A";')).toMatch(/token = "\[masked]";(?!.*QZ7J)/s);
    expect(await fail('\tsecret value', ' secret  value', { deny: ['read:file'] })).not.toMatch(/secret|tab/);
  });
});

describe('the output of a command', () => {
  test('keeps both ends, and the rest in a private file until the run ends', async () => {
    const { output, environment, secrets } = toolbox();
    secrets.add(KEY);
    const command = `seq 150000; echo ${KEY}; seq 150002 300000`;
    const text = await output('bash', { command });
    expect(text).toMatch(/^1\n2\n.*\n100\n\[Lines 101-299600 of 300000 are left out.*\n299601\n.*\n300000\n$/s);
    const path = /\/\S+\.log/.exec(text)![0];
    expect(readFileSync(path, 'utf8').split('\n').slice(149_999, 150_002)).toEqual(['150000', '[masked]', '150002']);
    expect(statSync(path).mode & 0o077).toBe(0);
    // Loop detection compares results, so the same output must give the same text.
    expect(await output('bash', { command })).toBe(text);
    await environment.close();
    expect(existsSync(path)).toBe(false);
  });

  test('shows the first failures that would be left out', async () => {
    const command = `seq -f 'ok %g - no Error: here' 3000; echo 'not ok - tax'; echo '  actual: 1188'; seq 3000`;
    expect(await toolbox().output('bash', { command })).toMatch(
      /\n2999\tok 2999.*\n.*\n3001\tnot ok - tax\n3002\t  actual: 1188\n/,
    );
  });

  test('is kept only up to a limit', async () => {
    const text = await toolbox().output('bash', {
      command: 'echo first; yes "$(seq -s, 99)" | head -c 60000000; echo last',
    });
    expect(text).toMatch(/^first\n.*last\n$/s);
    const saved = readFileSync(/\/\S+\.log/.exec(text)![0], 'utf8');
    expect(saved.length).toBeLessThan(17 * 2 ** 20);
    expect(saved).toMatch(/\n\[\d+ bytes were not kept/);
  });

  test('shows only the last state of a progress bar, with no colour', async () => {
    const bar = String.raw`for i in $(seq 9000); do printf '\r\033[32m%s done\033[0m\033[K' $i; done`;
    const command = String.raw`echo 'Error: no disk'; ${bar}; printf '\r\nend\r'`;
    expect(await toolbox().output('bash', { command })).toBe('Error: no disk\n9000 done\r\nend');
  });

  test('masks a key that colour codes split', async () => {
    const { output, secrets } = toolbox({ file: '' });
    secrets.add(KEY);
    const property = fc.asyncProperty(fc.nat(KEY.length), async (at) => {
      const command = String.raw`printf '${KEY.slice(0, at)}\033[1m${KEY.slice(at)}'`;
      expect(await output('bash', { command })).toBe('[masked]');
    });
    await fc.assert(property, { seed: 1, numRuns: 8 });
  });
});

test('git never waits for an editor', async () => {
  const setUp = `git init -q; git config user.name t; git config user.email t@t; git config core.editor 'sleep 600;:'
    git config sequence.editor 'sleep 600;:'; git add .`;
  const command = `${setUp}; git commit; git commit -qm One; git commit -q --amend; git rebase -qi --root; git log --format=%s`;
  expect(await toolbox({ a: '' }).output('bash', { command, timeout: 15_000 })).toMatch(
    /empty commit message.*One\n$/s,
  );
});
