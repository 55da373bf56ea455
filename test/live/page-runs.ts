// Runs as people really have them, made by the built program against a mock model.
import { execFileSync } from 'node:child_process';
import type { Turn } from '../support/model-server.ts';
import { sandbox } from '../support/sandbox.ts';
import { run, serveModel } from '../support/truerun.ts';
import { bash, bySession, call, config, modelConfig, read, task, together } from '../support/turns.ts';
import { playWrapped } from '../support/wrap.ts';

export interface SavedRun {
  ndjson: string;
  patch?: string;
}

const TOTAL = `import { rates } from './rates.js';

export function total(cart) {
  let sum = 0;
  for (const item of cart.items) {
    sum += item.price * item.count;
  }
  const tax = sum * rates[cart.country];
  return sum + tax;
}
`;

const SUITE = `import { total } from './src/total.js';
for (let n = 1; n <= 120; n++) console.log(\`ok \${n} - cart \${n} adds up\`);
const cart = { country: 'DE', discount: 0.1, items: [{ price: 1999, count: 3 }] };
if (total(cart) !== 6423) {
  console.log(\`not ok 121 - a discount applies before tax\\n  expected: 6423\\n  actual:   \${total(cart)}\\n  at test.js:4:5\`);
  console.log('\\n# tests 121\\n# pass 120\\n# fail 1');
  process.exit(1);
}
`;

function createShop() {
  const box = sandbox({
    'package.json': '{"type": "module", "scripts": {"test": "node test.js", "lint": "node --check src/total.js"}}',
    'src/total.js': TOTAL,
    'src/rates.js': 'export const rates = { DE: 0.19, FR: 0.2 };\n',
    'test.js': SUITE,
    ...Object.fromEntries(
      Array.from({ length: 200 }, (_, n) => [`part-${n + 1}.js`, `export const size = ${n + 1001};`]),
    ),
  });
  const commit = 'git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm start';
  execFileSync('sh', ['-c', commit], { cwd: box.dir, env: box.env });
  return box;
}

const edit = (oldString: string, newString: string) => call('edit', { filePath: 'src/total.js', oldString, newString });
/** Gives the turns a context that grows, and a pause of `pace` ms or a few times that. */
const paced = (turns: Turn[], pace = 0) =>
  turns.map((turn, at) => ({
    usage: { input: 5200 + at * 1450, output: 90 + ((at * 137) % 420) + (turn.text ? 600 : 0) },
    delayMs: pace * (1 + ((at * 7) % 4)),
    ...turn,
  }));

async function runInShop(scripts: Record<string, Turn[]>, prompt: string, flags: string[]) {
  const server = await serveModel('openai-compatible', bySession(scripts));
  const prices = config(modelConfig({ cost: { input: 3, output: 15 }, limit: { context: 200_000 } }));
  const launch = { box: createShop(), env: { ...server.env, ...prices } };
  return run(['-m', server.model, '--allow', 'bash', ...flags, prompt], launch);
}

export const PROMPT = 'Apply the discount before tax in the cart total';

/** A check that still fails after two repairs, with a child session and commands that exit 1 and 127. */
export async function failingCheck(pace = 0): Promise<SavedRun> {
  const main = [
    { text: "I'll run the tests first, to see what fails.", ...bash('node test.js') },
    together(read('src/total.js'), call('grep', { pattern: 'discount' })),
    task('Find where tax rates come from'),
    {
      reasoning: 'The discount is a fraction, so it scales the sum.',
      ...edit('  return sum + tax;', '  return sum * (1 - cart.discount) + tax;'),
    },
    bash('prettier-3 --write src'),
    {
      text: '## What changed\n\n`total` now applies the **discount**.\n\n- It scales the sum by `1 - discount`.\n- Tax rates are untouched.',
    },
    call('write', { filePath: 'src/round.js', content: 'export const toCents = (amount) => Math.floor(amount);\n' }),
    edit(
      "import { rates } from './rates.js';",
      "import { rates } from './rates.js';\nimport { toCents } from './round.js';",
    ),
    edit('sum * (1 - cart.discount) + tax;', 'toCents(sum * (1 - cart.discount) + tax);'),
    { text: 'The total is now in whole cents:\n\n```js\nreturn toCents(sum * (1 - cart.discount) + tax);\n```' },
    edit('sum * rates[cart.country];', 'sum * (1 - cart.discount) * rates[cart.country];'),
    {
      text: 'Tax is now charged on the discounted sum.\n\n| step | cents |\n|---|--:|\n| items | 5997 |\n| after discount | 5397 |\n| with tax | 6422 |',
    },
  ];
  const child = [
    call('glob', { pattern: 'src/*.js' }),
    read('src/rates.js'),
    { text: 'They are constants in `src/rates.js`.' },
  ];
  const checks = ['--check', 'node --check src/total.js', '--check', 'node test.js', '--check-rounds', '2'];
  const flags = [...checks, '--patch', '../fix.patch', '--label', 'ticket=SHOP-412'];
  const { stdout, box } = await runInShop({ Apply: paced(main, pace), Find: paced(child, pace) }, PROMPT, flags);
  return { ndjson: stdout, patch: box.read('../fix.patch') };
}

/** A run that completes. Call 50 fails, call 150 is slow, and turn 120 costs the most. */
export async function twoHundredCalls(): Promise<SavedRun> {
  const turns = Array.from({ length: 200 }, (_, n): Turn => {
    const usage = { input: 4000 + n * 310, output: n === 119 ? 30_000 : 80 };
    return { usage, ...call('read', { filePath: n === 49 ? 'missing.js' : `part-${n + 1}.js` }) };
  });
  turns[149] = { ...turns[149], ...bash('sleep 1') };
  const answer = {
    text: 'No part is left. See [the guide](https://example.com/guide).',
    usage: { input: 66_000, output: 40 },
  };
  const { stdout } = await runInShop({ Look: [...turns, answer] }, 'Look for unused parts', ['--max-turns', '300']);
  return { ndjson: stdout };
}

/** Another maker's agent, whose model has no price. */
export async function wrappedRun(): Promise<SavedRun> {
  const input = { file_path: '/srv/shop/src/total.js', old_string: 'sum + tax', new_string: 'sum + tax - discount' };
  const turns = [
    { text: 'I will subtract the discount.', calls: [{ name: 'Edit', input, id: 'edit' }] },
    { calls: [{ name: 'Bash', input: { command: 'npm test' }, id: 'test' }] },
    { status: 401, error: { message: 'invalid x-api-key' } },
  ];
  const tools = ['Edit', 'Bash'];
  const steps = [
    { tools },
    { tools, answer: ['edit'], tool: 'Edit' },
    { tools, answer: ['test'], tool: 'Bash' },
    { exit: 1 },
  ];
  return { ndjson: (await playWrapped('anthropic', turns, steps)).stdout };
}
