import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { truerun } from '../support/truerun.ts';
import { attempt, errorFinish, ndjson, record, session } from '../trace/streams.ts';
import { findAccessibilityFaults, launchBrowser } from './browser.ts';

const browser = await launchBrowser();
afterAll(() => browser.close());

test('the page of a report draws its figures, loads nothing, passes axe-core and fits a phone', async () => {
  const [passed, failed] = [await record(session(attempt({ usd: 1 }))), await record(session(errorFinish()))];
  const box = sandbox({ 'a.ndjson': ndjson([...passed, ...failed]), 'b.ndjson': '' });
  expect((await truerun(['report', '.', '--html', 'report.html'], { box })).code).toBe(0);
  const page = await browser.newPage();
  const noticed: string[] = [];
  page.on('request', (request) => noticed.push(request.url())).on('console', (line) => noticed.push(line.text()));
  const address = pathToFileURL(join(box.dir, 'report.html')).href;
  await page.goto(address);
  expect(noticed).toEqual([address]);

  const row = page.getByRole('listitem').filter({ hasText: '50% (1 of 2)' });
  const [bar, track] = [await row.locator('rect').boundingBox(), await row.locator('svg').boundingBox()];
  expect(bar!.width / track!.width).toBeCloseTo(0.5);
  expect(await page.locator('main').innerText()).toMatch(/at least \$1\.00[^]*b\.ndjson: The stream is empty/);
  for (const [colorScheme, width] of [['light', 1280] as const, ['dark', 360] as const]) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 720 });
    expect(await findAccessibilityFaults(page)).toEqual([]);
    expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
    const passRate = (await page.getByRole('columnheader', { name: 'pass rate' }).boundingBox())!;
    expect(passRate.x + passRate.width).toBeLessThan(width);
  }
});
