// The run view in Chromium: as the page that `trace --html` writes, and fed with events while a run goes on.
import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import axe from 'axe-core';
import type { BrowserContextOptions, Locator, Page } from 'playwright-core';
import { afterAll, describe, expect, onTestFinished, test } from 'vitest';
import { renderPage } from '../../src/web/page.tsx';
import { truerun } from '../support/truerun.ts';
import { attempt, check, errorFinish, fail, ndjson, record, session, setup, steps, tool } from '../trace/streams.ts';
import { launchBrowser } from './browser.ts';
import harness from './page-harness.ts?bundle';
import { failingCheck, PROMPT, type SavedRun, twoHundredCalls, wrappedRun } from './page-runs.ts';
import styles from '../../src/web/run/run.css?bundle';

const browser = await launchBrowser();
const dir = await mkdtemp(join(tmpdir(), 'truerun-page-'));
afterAll(() => Promise.all([browser.close(), rm(dir, { recursive: true })]));

const PHONE = { viewport: { width: 360, height: 700 } };
const PATIENCE = { timeout: 60_000 };
const poll = <Value>(read: () => Value) => expect.poll(read, PATIENCE);
let serial = 0;

/** Writes a run's page with the built program, and gives its address. */
async function save({ ndjson: stream, patch }: SavedRun) {
  const base = join(dir, String(serial++));
  await writeFile(`${base}.ndjson`, stream);
  if (patch) await writeFile(`${base}.patch`, patch);
  const flags = ['--html', `${base}.html`, ...(patch ? ['--patch', `${base}.patch`] : [])];
  expect((await truerun(['trace', `${base}.ndjson`, ...flags])).stdout).toContain('Wrote');
  return pathToFileURL(`${base}.html`).href;
}

function once<Value>(make: () => Promise<Value>) {
  let made: Promise<Value> | undefined;
  return () => (made ??= make());
}

const checkRun = once(failingCheck);
const checkPage = once(async () => save(await checkRun()));
const longPage = once(async () => save(await twoHundredCalls()));
const pageOf = async (work) => save({ ndjson: ndjson(await record(work)) });

/** Every test fails if its page makes a request, throws, or breaks its policy. */
async function open(url: string, options: BrowserContextOptions = {}) {
  const page = await browser.newPage({ offline: true, ...options });
  page.setDefaultTimeout(PATIENCE.timeout);
  const problems: string[] = [];
  page.on('console', (message) => problems.push(message.text()));
  page.on('pageerror', (error) => problems.push(error.message));
  page.on('request', (request) => request.isNavigationRequest() || problems.push(request.url()));
  onTestFinished(async () => {
    await page.close();
    expect(problems).toEqual([]);
  });
  await page.goto(url);
  return Object.assign(page, { problems });
}

const region = (page: Page, name: string) => page.getByRole('region', { name });
const press = (page: Page, name: string | RegExp) => page.getByRole('button', { name }).first().click();
const shows = (where: Locator, text: string | RegExp) => poll(() => where.innerText()).toMatch(text);
const total = (page: Page, name: string) => page.locator('.totals > div', { hasText: name }).locator('dd');
const colourOf = (where: Locator) => where.evaluate((node) => getComputedStyle(node).color);

/** A list takes a few frames to settle after a scroll. Only then can a test say that something did not happen. */
function passFrames(page: Page) {
  return page.evaluate(async () => {
    for (let frame = 0; frame < 10; frame++) await new Promise(requestAnimationFrame);
  });
}

/** Waits until the selected row has this text, and is where the reader can see it. */
async function arrivesAt(page: Page, text: RegExp) {
  const line = page.locator('.selected > .line');
  await shows(line, text);
  const isInSight = (node: Element) => {
    const { x, y, width, height } = node.getBoundingClientRect();
    return node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  };
  await poll(() => line.evaluate(isInSight)).toBe(true);
}

describe('what a page opens on', () => {
  test.each([true, false])(
    'the run, its verdict, the cause and the checks (scripts: %s)',
    async (javaScriptEnabled) => {
      const page = await open(await checkPage(), { javaScriptEnabled });
      expect(await page.title()).toBe(`check_failed, exit 3 · ${PROMPT} · truerun`);
      expect(await page.getByRole('heading', { level: 1 }).innerText()).toBe(PROMPT);
      const { timestamp } = JSON.parse((await checkRun()).ndjson.split('\n')[0]);
      expect(await page.locator('time').innerText()).toContain(String(new Date(timestamp).getFullYear()));
      await shows(page.locator('.facts'), /mock-model.*SHOP-412.*inv_/s);
      await shows(
        region(page, 'Verdict'),
        /check_failed, exit 3.*check node test.js exited with code 1.*--check-rounds/s,
      );

      const checks = region(page, 'Checks');
      await shows(checks, /1 of 2 passed, round 3.*exit 1.*not ok 121.*actual: +6422.*round 1 \(failed\)/s);
      expect(await checks.innerText()).not.toContain('cart 1 adds up');
      await checks.getByText('earlier lines').click();
      await shows(checks, 'ok 1 - cart 1 adds up');
      expect(await region(page, 'Spans').count()).toBe(Number(javaScriptEnabled));
    },
  );

  test('the diff of the patch, or else of the edit calls, and which it is', async () => {
    const patched = region(await open(await checkPage()), 'Changed files');
    await shows(patched, /2 files changed.*src\/round.js.*added.*src\/total.js.*from the patch/s);
    expect(await patched.locator('.removed').count()).toBe(2);
    expect(await patched.locator('.added mark').first().textContent()).toContain('cart.discount');

    const edited = region(await open(await save({ ndjson: (await checkRun()).ndjson })), 'Changed files');
    await shows(edited, /2 files changed.*Math.floor.*from the run's edit calls/s);
    expect(await edited.locator('.removed').count()).toBe(3);
  });

  test("a warning if the patch is another run's", async () => {
    const patch = '--- a/other.js\n+++ b/other.js\n@@ -1 +1 @@\n-a\n+b\n';
    const page = await open(await save({ ndjson: (await checkRun()).ndjson, patch }));
    await shows(region(page, 'Changed files'), /another run's.*other.js/);
  });

  test('a wrapped run, named by its program, with its edits and a cost that is unknown', async () => {
    const page = await open(await save(await wrappedRun()));
    expect(await page.title()).toBe('auth, exit 1 · truerun wrap: node · truerun');
    await shows(total(page, 'Cost'), /^unknown$/);
    await shows(region(page, 'Changed files'), 'sum + tax - discount');
  });

  test('a damaged stream, whose cost is a lower bound', async () => {
    const lines = (await checkRun()).ndjson.split('\n');
    const page = await open(await save({ ndjson: lines.with(40, lines[40].slice(0, 50)).join('\n') }));
    await shows(region(page, 'Verdict'), /damaged stream, exit 65.*line 41/s);
    await shows(total(page, 'Cost'), /^at least \$0\.\d{4}$/);
  });

  test('one failure for one failed turn, and none for a cancelled run, which looks different', async () => {
    const failed = await open(await pageOf(session(errorFinish())));
    const cancelled = await open(await pageOf(session(attempt({}, fail('cancelled')))));
    await shows(total(failed, 'Work'), /^3 spans, 1 failed$/);
    await shows(total(cancelled, 'Work'), /^3 spans$/);
    const [red, grey] = await Promise.all([failed, cancelled].map((page) => colourOf(page.locator('.verdict h2'))));
    expect(grey).not.toBe(red);
    expect(await cancelled.locator('.failed').count()).toBe(0);
  });

  test('the output of a set-up command that failed', async () => {
    const page = await open(await pageOf(steps(setup(1), fail('setup_failed'))), { javaScriptEnabled: false });
    await shows(region(page, 'Failed command'), 'Output of npm ci');
  });

  test('a check whose command is missing, with the line that says so and a step that fits', async () => {
    const output = '> tape test/*.js\n\nsh: 1: tape: not found\n';
    const page = await open(
      await pageOf(
        steps(
          check(127, {}, async ({ facts }) => void (facts.output = output)),
          fail('check_failed', 'The check `npm test` exited with code 127.'),
        ),
      ),
    );
    await shows(region(page, 'Verdict'), /The check npm test exited with code 127.*did not find a command.*--setup/s);
    await shows(page.locator('p.error'), 'tape: not found');
  });

  test('the first failure of a check whose output ends on other lines', async () => {
    const events = await record(steps(check(1), fail('check_failed')));
    const passes = 'ok - fine\n'.repeat(100);
    events[2].output = `${passes}not ok - the one\n${passes}# fail 1`;
    await shows(region(await open(await save({ ndjson: ndjson(events) })), 'Checks'), /not ok - the one.*# fail 1/s);
  });

  test('the run that failed, in a stream of several', async () => {
    const runs = [await record(session(attempt())), await record(session(errorFinish())), await record(check())];
    const page = await open(await save({ ndjson: ndjson(runs.flat()) }));
    await shows(region(page, 'Verdict'), /model_error, exit 1.*holds 3 runs. This is number 2/s);
    expect(await region(page, 'Checks').count()).toBe(0);
  });
});

describe('finding the cause', () => {
  test('a command that exits 1 or 127 is marked and counted, and opens on the end of its output', async () => {
    const page = await open(await checkPage());
    await shows(total(page, 'Work'), '5 failed');
    for (const list of ['Conversation', 'Waterfall']) {
      await press(page, list);
      await poll(() => page.locator('.kind-tool.failed .badge').allInnerTexts()).toEqual(['exit 1', 'exit 127']);
    }
    await press(page, /bash node test.js/);
    const row = page.locator('.selected');
    await shows(row, /not ok 121.*actual: +7136.43/s);
    expect(await row.innerText()).not.toContain('cart 1 adds up');
    await row.getByText('earlier lines').click();
    await shows(row, 'ok 1 - cart 1 adds up');
  });

  test('answers are Markdown, and a child session is folded beneath its call', async () => {
    const page = await open(await checkPage());
    const spans = region(page, 'Spans');
    await shows(spans.locator('strong'), 'discount');
    expect(await spans.getByRole('cell', { name: '5997' }).count()).toBe(1);
    expect(await spans.innerText()).not.toContain('rates.js');
    await press(page, /task Find where/);
    await shows(spans, /agent general.*glob.*read.*Answer\s+They are constants in src\/rates.js/s);

    await press(page, 'Waterfall');
    await press(page, 'Spans beneath invoke_agent build');
    await poll(() => page.locator('.row').count()).toBe(2);
  });

  test.each(['Conversation', 'Waterfall'])('among 200 calls, what matters is one step away in the %s', async (list) => {
    const page = await open(await longPage());
    await press(page, list);
    await press(page, 'Next failure');
    await arrivesAt(page, /missing.js.*tool_error/s);
    await press(page, 'Costliest');
    await shows(page.locator('.selected'), '30,000 out');
    await arrivesAt(page, /mock-model/);
    await press(page, 'Slowest');
    await shows(page.getByRole('status'), 'Slowest 1 of 401');
    await press(page, 'Slowest');
    await shows(page.getByRole('status'), 'Slowest 2 of 401');
  });

  test('two presses of Slowest within one frame go two places down', async () => {
    const page = await open(await checkPage());
    await page.getByRole('button', { name: 'Slowest' }).evaluate(async (button: HTMLElement) => {
      button.click();
      await Promise.resolve();
      button.click();
    });
    await shows(page.getByRole('status'), 'Slowest 2 of');
  });

  test('the slowest span is the longest piece of work, and not the session around it', async () => {
    const events = await record(session(tool('read'), tool('grep'), tool('glob'), attempt()));
    for (const { span } of events.filter(({ span }) => span?.endTimeUnixNano && !/read|glob|chat/.test(span.name))) {
      span.endTimeUnixNano = String(BigInt(span.endTimeUnixNano) + 3_600_000_000_000n);
    }
    const page = await open(await save({ ndjson: ndjson(events) }));
    await press(page, 'Slowest');
    await arrivesAt(page, /grep.*1h 00m/s);
  });

  test("the waterfall's axis covers the run, and not its wait in the queue", async () => {
    const events = await record(steps((scope) => scope.child({ kind: 'queue' }, steps()), session(attempt())));
    const seconds = {
      invocation_start: 0,
      queue_start: 0,
      queue_complete: 3600,
      session_start: 3600,
      step_start: 3602,
      message_complete: 3603,
      session_complete: 3604,
      invocation_complete: 3604,
    };
    for (const { type, span } of events.filter(({ type }) => type in seconds)) {
      const time = BigInt(events[0].timestamp + seconds[type] * 1000) * 1_000_000n;
      span![type.endsWith('_start') ? 'startTimeUnixNano' : 'endTimeUnixNano'] = String(time);
    }
    const page = await open(await save({ ndjson: ndjson(events) }));
    await press(page, 'Waterfall');
    await shows(page.locator('.ticks'), /^0ms\s+1.0s\s+2.0s\s+3.0s$/);
    const bars = await page.locator('.track').evaluateAll((tracks) =>
      tracks.map((track) => {
        const [axis, bar] = [track, track.firstElementChild!].map((node) => node.getBoundingClientRect());
        return [bar.left, bar.right].map((x) => Math.round((4 * (x - axis.left)) / axis.width));
      }),
    );
    expect(bars).toEqual([
      [0, 4],
      [0, 0],
      [0, 4],
      [2, 3],
    ]);
  });

  test('search looks into output that is not shown, and a filter leaves the failures', async () => {
    const page = await open(await longPage());
    await page.getByRole('searchbox').fill('SIZE = 1177');
    await shows(page.getByRole('status'), '1 span found');
    await shows(page.locator('.row'), /part-177.js.*size = 1177/s);
    expect(await page.locator('.row').evaluate((row) => row.getBoundingClientRect().top)).toBeLessThan(200);
    await press(page, /part-177/);
    await page.getByRole('searchbox').fill('');
    await poll(() => page.locator('.row').count()).toBeGreaterThan(1);
    await arrivesAt(page, /part-177/);

    await page.getByRole('searchbox').fill('(');
    await shows(region(page, 'Spans'), /spans? found/);
    await page.getByRole('searchbox').fill('');
    await page.getByLabel('Only failures').check();
    await poll(() => page.locator('.subject').allInnerTexts()).toEqual(['missing.js']);
  });

  test("a span's link opens it, even inside a folded child, and a wrong link says so", async () => {
    const first = await open(await checkPage());
    await press(first, /task Find where/);
    await press(first, /glob/);
    const link = await first.locator('.selected').getByRole('link', { name: 'Link to this span' }).getAttribute('href');
    await poll(() => first.url()).toBe((await checkPage()) + link);

    const page = await open(first.url());
    await arrivesAt(page, /glob/);
    await page.goto(`${first.url()}.`);
    await shows(page.getByRole('alert'), 'no span with the id');
    await region(page, 'Verdict').getByRole('link', { name: 'check' }).click();
    await arrivesAt(page, /node test.js.*round 3/s);
  });

  test('a link moves the focus to its row, unless the reader has gone on before the list got there', async () => {
    const page = await open(await checkPage());
    const link = region(page, 'Verdict').getByRole('link', { name: 'check' });
    await link.click();
    await shows(page.locator('.line:focus'), /node test.js.*round 3/s);

    await link.evaluate(async (node: HTMLElement) => {
      node.click();
      await Promise.resolve();
      document.querySelector<HTMLElement>('[type=search]')!.focus();
    });
    await passFrames(page);
    await page.keyboard.type('rates');
    expect(await page.getByRole('searchbox').inputValue()).toBe('rates');
  });

  test('the charts give context and cost by turn, and a bar leads to its turn', async () => {
    const page = await open(await longPage());
    await page.getByRole('img', { name: 'Context by turn: peak 70,890 tokens of 200,000' }).waitFor();
    await page.getByRole('img', { name: 'Cost by turn: peak $0.5727' }).locator('g', { hasText: 'Turn 120:' }).click();
    await arrivesAt(page, /30,000 out/);
  });

  test('100,000 spans draw a screenful, and any of them can be reached', async () => {
    const events = await record(session(tool('read', { filePath: 'FILE' }), errorFinish()));
    const call = ndjson(events.slice(2, 4));
    const copy = (_, n) =>
      call.replaceAll(events[2].spanID, String(n).padStart(16, '0')).replaceAll('FILE', `file-${n}.ts`);
    const stream =
      ndjson(events.slice(0, 2)) + Array.from({ length: 100_000 }, copy).join('') + ndjson(events.slice(4));
    let [seq, sequenceNum] = [0, 0];
    const numbered = stream
      .replace(/"seq":\d+/g, () => `"seq":${seq++}`)
      .replace(/"sequenceNum":\d+/g, () => `"sequenceNum":${sequenceNum++}`);
    const page = await open(await save({ ndjson: numbered }));
    await shows(total(page, 'Work'), '100,003 spans, 1 failed');
    await press(page, 'Next failure');
    await arrivesAt(page, /model_error/);
    expect(await page.locator('#root *').count()).toBeLessThan(2000);
    await page.getByRole('searchbox').fill('file-54321.ts');
    await shows(page.getByRole('status'), '1 span found');
  });
});

describe('for every reader', () => {
  test.each([
    ['light', {}],
    ['dark', {}],
    ['dark', PHONE],
  ] as const)('the %s page passes axe-core and fits its width: %j', async (colorScheme, size) => {
    const page = await open(await checkPage(), { colorScheme, ...size });
    const background = await page.locator('body').evaluate((node) => getComputedStyle(node).backgroundColor);
    expect(Number(/\d+/.exec(background)) > 128).toBe(colorScheme === 'light');
    await page.evaluate(axe.source);
    await press(page, /task Find where/);
    await press(page, /^edit/);
    await press(page, 'Next failure');
    for (const list of ['Conversation', 'Waterfall']) {
      await press(page, list);
      const { violations } = await page.evaluate<axe.AxeResults>('axe.run()');
      expect(violations.map(({ id, nodes }) => [id, nodes[0].html, nodes[0].failureSummary])).toEqual([]);
      expect(await page.evaluate(() => document.documentElement.scrollWidth <= innerWidth)).toBe(true);
    }
  });

  test.each([PHONE, { viewport: { width: 800, height: 700 } }])(
    'marks stay by their names, and costs whole: %j',
    async (size) => {
      const page = await open(await checkPage(), size);
      for (const list of ['Conversation', 'Waterfall']) {
        await press(page, list);
        const offsets = await page.locator('.label').evaluateAll((labels) =>
          labels.map((label) => {
            const [mark, name] = ['.icon:not(.chevron)', 'b'].map((part) =>
              label.querySelector(part)!.getBoundingClientRect(),
            );
            return Math.abs(mark.top - name.top);
          }),
        );
        expect(offsets.length).toBeGreaterThan(10);
        expect(Math.max(...offsets)).toBeLessThan(5);
        const costs = page.getByText(/\$\d/).filter({ visible: true });
        const cut = await costs.evaluateAll((all) =>
          all.filter(
            (node) => node.scrollWidth > node.clientWidth + 1 || node.getBoundingClientRect().right > innerWidth,
          ),
        );
        expect(cut).toEqual([]);
      }
      await shows(total(page, 'Cost'), /^\$0\.\d{4}$/);
    },
  );

  test('the keyboard reaches the toolbar, moves through the rows and opens them', async () => {
    const page = await open(await longPage());
    const focused = page.locator(':focus');
    await page.getByRole('searchbox').focus();
    for (const key of ['Tab', 'Tab', 'Enter']) await page.keyboard.press(key);
    await arrivesAt(page, /missing.js/);
    await page.locator('.selected > .line').focus();
    for (let n = 51; n <= 90; n++) {
      await page.locator('.line', { hasText: `part-${n}.js` }).waitFor();
      await page.keyboard.press('ArrowDown');
    }
    await shows(focused, 'part-90.js');
    await page.keyboard.press('Enter');
    await shows(page.locator('.selected'), 'size = 1090');
  });

  test("a model's text stays text, in Markdown and diffs too, and the policy would stop a script anyway", async () => {
    const text = `</script></title><!--<script>"'><img src=x onerror="ran=1"><script>ran=1</script>`;
    const markdown = `${text}\n\n[a](javascript:ran=1) [b](file:///notes) [c](#span-1) ![d](https://example.com/d.png) [e](https://example.com/e)\n\n# completed, exit 0\u202e`;
    const prompt = async (scope) =>
      scope.emit({
        type: 'user_message',
        messageID: 'm',
        agent: text,
        model: text,
        parts: [{ type: 'text', text }],
        sequenceNum: scope.sessionPosition.nextSequenceNum(),
      });
    const write = tool(
      'write',
      { filePath: text, content: text },
      text,
      async ({ root }) => (root.facts.sideEffects = true),
    );
    const page = await open(await pageOf(session(prompt, attempt({ text: markdown }), write, errorFinish(text))));
    await press(page, /^write/);
    for (const where of [
      'h1',
      '.cause .message',
      '.note .message',
      '.panel .added > :last-child',
      '.row .markdown p',
    ]) {
      expect(await page.locator(where).first().textContent()).toBe(text);
    }
    expect(await page.title()).toContain(text);
    expect(await page.locator('#root').locator('img, script').count()).toBe(0);
    expect(await page.getByRole('heading', { name: 'completed' }).count()).toBe(0);
    expect(await page.locator('#root').innerText()).not.toContain('\u202e');
    const links = await page.locator('.markdown a').evaluateAll((all) => all.map((link) => link.getAttribute('href')));
    expect(links).toEqual(['https://example.com/d.png', 'https://example.com/e']);
    expect(page.problems).toEqual([]);

    await expect(page.evaluate(() => (document.body.innerHTML = '<b>'))).rejects.toThrow('TrustedHTML');
    await expect(page.addScriptTag({ content: 'ran=1' })).rejects.toThrow();
    expect(await page.evaluate(() => 'ran' in window)).toBe(false);
    page.removeAllListeners('console').removeAllListeners('pageerror');
    page.problems.length = 0;
  });
});

describe('while a run goes on', () => {
  async function openLive(hash = '') {
    const path = join(dir, `${serial++}.html`);
    await writeFile(path, renderPage({ title: 'Live', body: null, styles: [styles], script: harness }).pieces);
    const page = await open(pathToFileURL(path).href + hash);
    const feed = (key: string, events: unknown[]) => page.evaluate(`feed('${key}', ${JSON.stringify(events)})`);
    return { page, feed };
  }
  const talk = (turns: number) =>
    record(session(...Array.from({ length: turns }, (_, n) => attempt({ text: `Answer **${n}** is here.` }))));

  test.each([0, -3_600_000])('the time grows while the model is silent, with the clock off by %i ms', async (skew) => {
    const { page, feed } = await openLive();
    await page.clock.install({ time: Date.now() + skew });
    const events = await talk(1);
    await feed('a', events.slice(0, 3));
    await shows(page.locator('.verdict h2'), 'running');
    await page.clock.fastForward('20:00');
    await shows(total(page, 'Time'), /^2\dm/);
    await shows(page.locator('.row'), /running\s+2\dm/);

    await feed('a', events.slice(3));
    await shows(page.locator('.verdict h2'), 'completed, exit 0');
    await shows(total(page, 'Time'), /^[\d.]+m?s$/);
  });

  test.each([60, 140, 400])(
    'scroll and selection are kept from %i turns on, and another run starts at the top',
    async (turns) => {
      const { page, feed } = await openLive();
      const events = await talk(turns + 40);
      const cut = 2 + turns * 4;
      await feed('a', events.slice(0, cut));
      const scroller = page.getByRole('group', { name: 'Conversation' });
      await page.evaluate(() => scrollTo(0, 200));
      await scroller.evaluate((node) => node.scrollTo(0, 1500));
      const findMiddle = () => {
        const answer = [...document.querySelectorAll('.row .markdown')].find(
          (node) => node.getBoundingClientRect().top > 400,
        );
        if (!answer || answer.getBoundingClientRect().top > 500) return false;
        getSelection()!.selectAllChildren(answer);
        return true;
      };
      await poll(() => page.evaluate(findMiddle)).toBe(true);
      const readPlace = async () => {
        await passFrames(page);
        return page.evaluate(() => [
          String(getSelection()).trim(),
          Math.round(getSelection()!.getRangeAt(0).getBoundingClientRect().top),
          scrollY,
        ]);
      };
      const before = await readPlace();
      expect(before).toEqual([expect.stringMatching(/^Answer \d\d is here.$/), expect.any(Number), 200]);

      await feed('a', events.slice(cut, -2));
      await shows(total(page, 'Work'), `${turns + 42} spans`);
      expect(await readPlace()).toEqual(before);

      await feed('b', (await talk(200)).slice(0, -2));
      await shows(total(page, 'Work'), '202 spans');
      expect([await page.evaluate(() => scrollY), await scroller.evaluate((node) => node.scrollTop)]).toEqual([0, 0]);
    },
  );

  test('a link to a span that has not come yet opens it when it does', async () => {
    const events = await talk(50);
    const { page, feed } = await openLive(`#span-${events.at(-3).spanID}`);
    await feed('a', events.slice(0, 10));
    await shows(page.locator('.verdict h2'), 'running');
    await feed('a', events.slice(10));
    await shows(page.locator('.selected'), 'Answer 49');
    await arrivesAt(page, /demo/);
  });
});
