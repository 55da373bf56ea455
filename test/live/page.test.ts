import { mkdtemp, rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Readable } from 'node:stream';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { traceCommand } from '../../src/frontends/cli/trace.ts';
import { attempt, busy, errorFinish, record, session, steps, tool } from '../trace/streams.ts';
import { launchBrowser } from './browser.ts';

const browser = await launchBrowser();
const dir = await mkdtemp(join(tmpdir(), 'truerun-page-'));
afterAll(() => Promise.all([browser.close(), rm(dir, { recursive: true })]));

async function open(work, options = {}) {
  const lines = [];
  await record(work, (line) => lines.push(line));
  const html = join(dir, 'trace.html');
  await traceCommand(Readable.from(lines), { html, columns: 80, color: false });
  const page = await browser.newPage({ offline: true, ...options });
  const seen = [];
  page.on('console', (message) => seen.push(message.text()));
  page.on('request', (request) => request.isNavigationRequest() || seen.push(request.url()));
  await page.goto(pathToFileURL(html).href);
  return { page, seen };
}

const failing = steps(busy, session(tool('read', { filePath: 'a.ts' }, 'The file says hello.'), errorFinish()));

test('the page gives the verdict at once, and details on a click or a key', async () => {
  const { page, seen } = await open(failing);
  expect(await page.getByRole('heading').textContent()).toBe('✗ model_error, exit 1');
  expect(await page.locator('header').textContent()).toContain('MALFORMED_FUNCTION_CALL');
  expect(await page.locator('.blamed').count()).toBe(3);

  const output = page.getByText('The file says hello.');
  expect(await output.isVisible()).toBe(false);
  await page.locator('summary', { hasText: 'a.ts' }).click();
  expect(await output.isVisible()).toBe(true);

  await page.keyboard.press('Tab');
  await page.keyboard.press('Enter');
  expect(await page.locator('.blamed.attempt').getByText('Half an ans').isVisible()).toBe(true);
  expect(seen).toEqual([]);
});

function luminance(colour) {
  const channels = colour.match(/[\d.]+/g).map((value) => value / 255);
  const [r, g, b] = channels.map((c) => (c <= 0.04045 ? c / 12.92 : ((c + 0.055) / 1.055) ** 2.4));
  return 0.2126 * r + 0.7152 * g + 0.0722 * b;
}

test.each(['light', 'dark'])('all text is readable in the %s scheme, and fits a phone', async (colorScheme) => {
  const { page } = await open(failing, { colorScheme, viewport: { width: 380, height: 700 } });
  const card = luminance(await page.locator('section').evaluate((node) => getComputedStyle(node).backgroundColor));
  expect(card > 0.5).toBe(colorScheme === 'light');
  const colours = await page.locator('main *').evaluateAll((all) => all.map((node) => getComputedStyle(node).color));
  for (const text of new Set(colours.map(luminance))) {
    expect((Math.max(text, card) + 0.05) / (Math.min(text, card) + 0.05)).toBeGreaterThan(4.5);
  }
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(380);
});

test("a model's text stays text, and the policy would stop a script anyway", async () => {
  const text = `</dd></details>"'><img src=x onerror="window.ran=1"><script>window.ran=1</script><!-- &amp;`;
  const { page, seen } = await open(session(attempt({ text }), tool(text, { command: text }, text), errorFinish(text)));
  expect(await page.locator('img, script').count()).toBe(0);
  expect(await page.locator('.message').textContent()).toBe(text);
  expect(seen).toEqual([]);

  await page.evaluate(() => document.body.append(Object.assign(document.createElement('script'), { text: 'ran=1' })));
  expect(await page.evaluate(() => 'ran' in window)).toBe(false);
});

test('with 100,000 spans the page stays small enough to use, and holds them all', async () => {
  const { page } = await open(
    session(async (scope) => {
      for (let n = 0; n < 100_000; n++) await tool('read', { filePath: `file-${n}.ts` })(scope);
    }, errorFinish()),
  );
  expect(await page.evaluate(() => document.querySelectorAll('*').length)).toBeLessThan(60_000);
  expect(await page.locator('.blamed').count()).toBe(3);
  const list = page.locator('.gap', { hasText: 'file-54321.ts' });
  await list.locator('summary').click();
  expect(await list.locator('pre').isVisible()).toBe(true);
});
