import { readFileSync } from 'node:fs';
import type { Page } from 'playwright-core';
import { afterAll, describe, expect, test } from 'vitest';
import { formatDuration } from '../../src/trace/format.ts';
import type { Turn } from '../support/model-server.ts';
import { call, done, read, resultsIn } from '../support/turns.ts';
import { findAccessibilityFaults, launchBrowser } from './browser.ts';
import {
  avoidMidnight,
  button,
  expectRuns,
  gate,
  openConsole,
  signIn,
  startService,
  title,
  tokens,
  waitForOverview,
} from './console-support.ts';

const browser = await launchBrowser();
afterAll(() => browser.close());

const MARKUP = '<img src=x onerror="document.title=1"><b id="planted">bold</b>';
const silent: Turn = { end: 'hang' };
const usual = { Pass: [done], Fail: [{ finish: 'content-filter' } as Turn], Wait: [silent] };
const poll = <T>(read: () => T) => expect.poll(read, { timeout: 30_000 });
const textOf = (page: Page, selector: string) => poll(() => page.locator(selector).first().innerText());
const panel = (name: string) => `section:has(> h2:text-is("${name}"))`;

describe.each(['local', 'Valkey'])('on the %s queue', (queue) => {
  test('a token is needed, a tenant sees only its own, and signing out leaves nothing in any tab', async () => {
    await avoidMidnight();
    const service = await startService(queue, usual);
    await service.run({ message: 'Pass for the shop' }, service.as('shop'));
    const other = await service.run({ message: 'Fail for the blog' }, service.as('blog'));
    const page = await openConsole(browser, service.url, 'wrong');
    await page.getByText('That token was refused.').waitFor();
    await page.keyboard.type('zażółć\n');
    await page.getByText('That is not a token.').waitFor();
    expect(await page.content()).not.toContain('for the shop');

    await signIn(page, tokens.shop);
    await expectRuns(page, ['Pass for the shop']);
    await textOf(page, panel('Pass rate')).toMatch(/100% 1 of 1 run/);
    await textOf(page, panel('Spend')).toMatch(/this month\s+\$0\.0100 of \$2\.00/);
    expect(await page.locator('body').innerText()).not.toContain('blog');
    const tab = await page.context().newPage();
    await tab.goto(`${service.url}/#${other.id}`);
    await title(tab, 'No such run').waitFor();

    await button(tab, 'Sign out').click();
    await page.getByLabel('Token').waitFor();
    expect(await page.content()).not.toContain('for the shop');
    expect(await page.evaluate('sessionStorage.length + localStorage.length')).toBe(0);
  });

  test('the list and its figures are live, and its filters are in the address', async () => {
    await avoidMidnight();
    const service = await startService(queue, usual, { concurrency: 1 });
    const page = await openConsole(browser, service.url);
    await page.getByText('There are no runs yet.').waitFor();
    await service.run({ message: 'Pass one', labels: { team: 'a&b=c' } }, service.as('shop'));
    await service.run({ message: 'Fail two', labels: { team: 'a&b=c' } }, service.as('shop'));
    await service.run({ message: 'Pass three' }, service.as('blog'));
    await service.reaches(await service.submit({ message: 'Wait four' }), 'step_start');
    await service.submit({ message: 'Wait five' });
    await expectRuns(page, ['Wait five', 'Wait four', 'Pass three', 'Fail two', 'Pass one']);
    await textOf(page, panel('Pass rate')).toMatch(/66\.7% 2 of 3 runs/);
    await textOf(page, panel('Spend')).toMatch(/\$0\.0300 \$0\.0150 per pass[^]*blog today\s+15 of 1K tokens/);
    await textOf(page, panel('Queue')).toMatch(/1 waiting 1 running/);
    await page.getByRole('img', { name: /at most 2 runs waited or ran/ }).waitFor();

    await page.getByLabel('State').selectOption('queued');
    await expectRuns(page, ['Wait five']);
    await page.goBack();
    await page.getByLabel('Tenant').selectOption('shop');
    await textOf(page, panel('Pass rate')).toMatch(/50% 1 of 2 runs/);
    await waitForOverview(page);
    await page.getByRole('link', { name: 'team=a&b=c' }).first().click();
    await page.getByRole('link', { name: 'content_filter' }).click();
    await poll(() => new URL(page.url()).search).toBe('?tenant=shop&label=team%3Da%26b%3Dc&reason=content_filter');
    await page.goto(`${page.url()}&utm_source=mail`);
    await expectRuns(page, ['Fail two']);
    await page.getByRole('textbox', { name: 'Label', exact: true }).fill('team=none');
    await page.keyboard.press('Enter');
    await page.getByText('No run matches these filters.').waitFor();
  });

  test('a run is started, steered, approved, downloaded, retried and deleted', async () => {
    const write = (filePath: string) => call('write', { filePath, content: 'new\n' });
    const settings = { permission: { edit: 'ask' } };
    const service = await startService(queue, { Add: [write('one.js'), write('two.js'), done] }, { settings });
    const page = await openConsole(browser, service.url, tokens.shop);
    await button(page, 'New run').click();
    await page.getByLabel('Task').fill('Add two files');
    await page.getByLabel('Repository').fill('/elsewhere');
    await page.getByLabel('Labels').fill('team=cart\n');
    await page.getByLabel('Wait for my approval').check();
    await button(page, 'Start run').click();
    await textOf(page, 'dialog [role=alert]').toMatch(/^Could not start the run\. .*repo/);
    await page.getByLabel('Repository').fill(service.repo);
    await button(page, 'Start run').click();

    const question = (file: string) =>
      page.getByRole('group', { name: 'Approval for write' }).filter({ hasText: file });
    await question('one.js').waitFor();
    const id = new URL(page.url()).hash.slice(1);
    await page.getByLabel('Message to the agent').fill('Keep it short');
    await page.keyboard.press('Enter');
    await page.getByText('The agent reads it at its next turn.').waitFor();
    await question('one.js').getByRole('button', { name: 'Allow' }).click();
    await question('two.js').getByRole('button', { name: 'Refuse' }).click();

    const [download] = await Promise.all([page.waitForEvent('download'), button(page, 'Download patch').click()]);
    const patch = readFileSync(await download.path(), 'utf8');
    expect([patch.includes('one.js'), patch.includes('two.js')]).toEqual([true, false]);
    expect(patch).toBe(await (await service.api(`/v1/runs/${id}/patch`)).text());
    expect(service.model.requests.at(-1)!.raw).toContain('Keep it short');
    expect(resultsIn(service.model.requests.at(-1))).toHaveLength(2);
    expect(await service.get(id)).toMatchObject({ tenant: 'shop', labels: { team: 'cart' } });

    await button(page, 'Retry').click();
    await question('one.js').waitFor();
    expect(page.url()).not.toContain(id);
    await page.goBack();
    await button(page, 'Delete').click();
    await button(page, 'Delete for good').click();
    await expectRuns(page, ['Add two files']);
    await page.getByText('needs approval').waitFor();
    expect((await service.api(`/v1/runs/${id}`)).status).toBe(404);
  });

  test('on a slow link, Cancel acts on the run whose title is beside it', async () => {
    const service = await startService(queue, usual);
    const [a, b] = [await service.submit({ message: 'Wait A' }), await service.submit({ message: 'Wait B' })];
    await service.reaches(a, 'step_start');
    const page = await openConsole(browser, `${service.url}/#${a}`);
    await title(page, 'Wait A').waitFor();
    const [slowA, slowB, askedA, askedB] = [gate(), gate(), gate(), gate()];
    await page.route(`**/runs/${a}`, (route) => (askedA.open(), slowA.opened.then(() => route.continue())));
    await page.route(`**/runs/${b}`, (route) => (askedB.open(), slowB.opened.then(() => route.continue())));
    await askedA.opened;

    await page.goto(`${service.url}/#${b}`);
    await askedB.opened;
    expect([await button(page, 'Cancel run').count(), await page.getByText('Wait A').count()]).toEqual([0, 0]);
    slowB.open();
    await title(page, 'Wait B').waitFor();
    slowA.open();
    await button(page, 'Cancel run').click();
    await button(page, 'Retry').waitFor();
    expect(await page.locator('h1').innerText()).toBe('Wait B');
    expect([(await service.get(a)).state, (await service.get(b)).result.terminalReason]).toEqual([
      'running',
      'cancelled',
    ]);
  });

  test('with seven tabs on running runs, Cancel and the list still work', async () => {
    const service = await startService(queue, usual);
    const page = await openConsole(browser, service.url);
    await title(page, 'Runs').waitFor();
    const tabs: Page[] = [];
    for (let count = 1; count <= 7; count++) {
      const tab = await page.context().newPage();
      await tab.goto(`${service.url}/#${await service.submit({ message: `Wait ${count}` })}`);
      await tab.getByLabel('Message to the agent').waitFor();
      tabs.push(tab);
    }
    await button(tabs[6], 'Cancel run').click();
    await button(tabs[6], 'Retry').waitFor();
    await page.getByRole('row', { name: /cancelled Wait 7/ }).waitFor();
  });

  test('a link to an unknown run, or with a full stop after it, says that there is no such run', async () => {
    const service = await startService(queue, usual);
    const id = await service.submit({ message: 'Wait here' });
    const page = await openConsole(browser, `${service.url}/#${id}`);
    for (const wrong of ['run_0123', `${id}.`, '..']) {
      await page.goto(`${service.url}/#${id}`);
      await button(page, 'Cancel run').waitFor();
      await page.goto(`${service.url}/#${wrong}`);
      await title(page, 'No such run').waitFor();
      expect(await page.locator('main').innerText()).not.toMatch(/Wait here|Cancel/);
      await poll(() => page.title()).toBe('No such run · truerun');
    }
  });

  test('with the server stopped, Cancel fails with a message beside it, and the page catches up later', async () => {
    const service = await startService(queue, usual);
    const id = await service.submit({ message: 'Wait here' });
    const page = await openConsole(browser, `${service.url}/#${id}`);
    await page.getByLabel('Message to the agent').waitFor();
    await service.reaches(id, 'step_start');
    await service.stop('SIGKILL');
    const banner = page.getByRole('alert').filter({ hasText: 'The console keeps trying.' });
    await banner.waitFor();
    await button(page, 'Cancel run').click();
    const beside = button(page, 'Cancel run').locator('..').getByRole('alert');
    await poll(() => beside.innerText()).toBe('Could not cancel the run. The server is out of reach.');

    const restarted = await service.restart();
    await restarted.cancel(id);
    const { result } = await restarted.ended(id);
    await button(page, 'Retry').waitFor();
    await textOf(page, 'article').toContain(result.terminalReason);
    expect(await banner.count()).toBe(0);
  });

  test('a live run gets only its new events and keeps scroll and selection, and another run opens at its top', async () => {
    const next = gate();
    const long = { ...read('notes.md'), text: Array.from({ length: 80 }, (_, at) => `Paragraph ${at}.`).join('\n\n') };
    const later = () => next.opened.then(() => ({ ...read('.'), text: 'A later turn.' }));
    const service = await startService(queue, { Live: [long, later, silent], Other: [long, done] });
    const other = await service.run({ message: 'Other run', dir: 'shop' });
    const id = await service.submit({ message: 'Live run', dir: 'shop' });
    const page = await openConsole(browser, `${service.url}/#${id}`);
    // The page keeps the answers itself, since the browser may have dropped a body by the time that a test asks for it.
    const answers = await page.evaluateHandle(() => {
      const texts: string[] = [];
      const send = fetch;
      window.fetch = async (...request) => {
        const response = await send(...request);
        if (response.url.includes('/events')) texts.push(await response.clone().text());
        return response;
      };
      return texts;
    });
    await poll(() => answers.evaluate((texts) => texts.length)).toBeGreaterThan(0);
    const paragraph = page.getByText('Paragraph 40.', { exact: true });
    await paragraph.click({ clickCount: 3 });
    const place = () => page.evaluate(() => ({ isAtTop: scrollY === 0, selected: getSelection()!.toString().trim() }));
    const before = await paragraph.boundingBox();

    next.open();
    await page.getByText('A later turn.').waitFor();
    expect(await place()).toEqual({ isAtTop: false, selected: 'Paragraph 40.' });
    expect(Math.abs((await paragraph.boundingBox())!.y - before!.y)).toBeLessThan(2);
    const received = (await answers.jsonValue()).join('');
    const seen = [...received.matchAll(/"seq":(\d+)/g)].map(([, seq]) => seq);
    expect(received).toContain('A later turn.');
    expect(seen).toEqual([...new Set(seen)]);

    await page.goto(`${service.url}/#${other.id}`);
    await page.getByText('Paragraph 79.', { exact: true }).waitFor();
    await title(page, 'Other run').waitFor();
    expect(await place()).toEqual({ isAtTop: true, selected: '' });
  });

  test("a silent run's time grows", async () => {
    const service = await startService(queue, usual);
    const page = await openConsole(browser, `${service.url}/#${await service.submit({ message: 'Wait here' })}`);
    const seconds = async () => Number(/^Time\s+(\d+\.\d)s/.exec(await page.locator('.totals').innerText())?.[1] ?? 0);
    await poll(seconds).toBeGreaterThan(0);
    await poll(seconds).toBeGreaterThan((await seconds()) + 1);
  });

  test('a cost is shown whole, as unknown, or as a lower bound, also on a phone', async () => {
    const noUsage = { ...done, usage: null };
    const service = await startService(queue, { Known: [done], Unknown: [noUsage], Part: [read('.'), noUsage] });
    const costs = { Known: '$0.0100', Unknown: 'unknown', Part: 'at least $0.0100' };
    for (const message of Object.keys(costs)) await service.run({ message });
    const page = await openConsole(browser, service.url);
    await page.setViewportSize({ width: 360, height: 700 });
    await textOf(page, panel('Spend')).toContain('at least $0.0200');
    for (const [message, cost] of Object.entries(costs)) {
      const link = page.getByRole('link', { name: message, exact: true });
      const cell = page.locator('tr', { has: link }).locator('td').last();
      expect(await cell.innerText()).toBe(cost);
      expect(await cell.evaluate((td) => td.scrollWidth <= td.clientWidth)).toBe(true);
      // On a phone, a row's growing age can wrap it anew, which would move the link from under a click.
      await link.press('Enter');
      await textOf(page, 'article').toContain(cost);
      await page.goBack();
    }
  });
});

test('pressing Start run or Retry again after a lost answer starts no second run', async () => {
  const service = await startService('local', usual);
  const page = await openConsole(browser, service.url);
  const pressTwice = async (name: string, path: string) => {
    await page.route(path, async (route) => {
      if (route.request().method() !== 'POST') return route.continue();
      await route.fetch();
      await route.abort();
    });
    await button(page, name).click();
    await page.getByText('run. The server is out of reach.').waitFor();
    await page.unroute(path);
    const from = page.url();
    await button(page, name).click();
    await page.waitForURL(({ href }) => href !== from);
  };
  await button(page, 'New run').click();
  await page.getByLabel('Task').fill('Pass once');
  await pressTwice('Start run', '**/v1/runs');
  await pressTwice('Retry', '**/retry');
  await page.getByRole('link', { name: '← Runs' }).click();
  await expectRuns(page, ['Pass once', 'Pass once']);
});

test('a queued run can be cancelled, the list comes back where it was left, and older runs are a page away', async () => {
  const service = await startService('local', usual, { concurrency: 1 });
  for (let count = 0; count <= 50; count++) await service.submit({ message: `Wait ${count}` });
  const page = await openConsole(browser, service.url);
  await waitForOverview(page);
  for (const name of ['Wait 20', 'Wait 30']) {
    const link = page.getByRole('link', { name, exact: true });
    // The click comes before the browser has told the page of the scroll, which it does once a frame.
    const top = await link.evaluate((element: HTMLElement) => {
      element.scrollIntoView({ block: 'center' });
      const { top } = element.getBoundingClientRect();
      element.click();
      return top;
    });
    await page.getByText('It is waiting for a free worker.').waitFor();
    await button(page, 'Cancel run').click();
    await button(page, 'Retry').waitFor();
    await page.goBack();
    await page.getByRole('row', { name: `cancelled ${name}` }).waitFor();
    expect((await link.boundingBox())!.y).toBeCloseTo(top, -1);
  }
  await page.getByRole('link', { name: 'Older runs' }).click();
  await expectRuns(page, ['Wait 0']);
});

test('a press on Cancel counts if the run starts before the button is released', async () => {
  const service = await startService('local', usual, { concurrency: 1 });
  const blocker = await service.submit({ message: 'Wait first' });
  const page = await openConsole(browser, `${service.url}/#${await service.submit({ message: 'Wait second' })}`);
  await button(page, 'New run').waitFor();
  await button(page, 'Cancel run').hover();
  await page.mouse.down();
  await service.cancel(blocker);
  await textOf(page, '.verdict h2').toBe('running');
  await page.mouse.up();
  await textOf(page, '.verdict h2').toMatch(/^cancelled/);
});

test('the late refusal of an earlier token does not sign out the present one', async () => {
  const service = await startService('local', usual);
  const id = await service.submit({ message: 'Wait here' }, service.as('shop'));
  const page = await openConsole(browser, `${service.url}/#${id}`);
  const [late, refused] = [gate(), gate()];
  await page.route('**/cancel', (route) => late.opened.then(() => route.fulfill({ status: 401 })).then(refused.open));
  await button(page, 'New run').waitFor();
  await button(page, 'Cancel run').click();
  await button(page, 'Sign out').click();
  await signIn(page, tokens.shop);
  await title(page, 'Wait here').waitFor();
  late.open();
  await refused.opened;
  await service.cancel(id);
  await button(page, 'Retry').waitFor();
});

test('a slow tab that hands over the token after a sign-out signs nobody in again', async () => {
  const service = await startService('local', usual);
  const page = await openConsole(browser, service.url);
  const openTab = async () => {
    const tab = await page.context().newPage();
    await tab.goto(service.url);
    await title(tab, 'Runs').waitFor();
    return tab;
  };
  const slow = await openTab();
  const held = await slow.evaluateHandle(() => {
    const sends: (() => void)[] = [];
    // oxlint-disable-next-line unbound-method -- It is called with its channel.
    const { postMessage } = BroadcastChannel.prototype;
    BroadcastChannel.prototype.postMessage = function (message) {
      sends.push(() => postMessage.call(this, message));
    };
    return sends;
  });
  const last = await openTab();
  await poll(() => held.evaluate((sends) => sends.length)).toBe(1);
  await button(last, 'Sign out').click();
  for (const tab of [page, slow, last]) await tab.getByLabel('Token').waitFor();

  // A channel that was opened later hears a message later, so the console has had it by then.
  const listener = await last.evaluateHandle(() => {
    const channel = new BroadcastChannel(`truerun token ${location.pathname}`);
    return { channel, heard: new Promise((resolve) => channel.addEventListener('message', resolve)) };
  });
  await held.evaluate(([send]) => send());
  await listener.evaluate(({ heard }) => heard);
  expect(await last.evaluate('sessionStorage.length')).toBe(0);
});

test("a run's time leaves out its wait in the queue, in the list and on its page", async () => {
  const service = await startService('local', usual, { concurrency: 1 });
  const blocker = await service.submit({ message: 'Wait first' });
  const id = await service.submit({ message: 'Pass second' });
  const page = await openConsole(browser, service.url);
  await expectRuns(page, ['Pass second', 'Wait first']);
  await service.cancel(blocker);
  const { durationMs, queuedMs } = (await service.ended(id)).result;
  await textOf(page, 'tbody tr td:nth-last-child(2)').toBe(formatDuration(durationMs - queuedMs!));
  await waitForOverview(page);
  await page.getByRole('link', { name: 'Pass second' }).click();
  await textOf(page, '.totals').toMatch(/^Time\s+\S+\s+Queued\s+\S+\s+Cost/);
  await button(page, 'Slowest').click();
  await textOf(page, '.selected > .line').toContain('mock-model');
});

test("the next step names the request's fields, and a spent budget is not blamed on them", async () => {
  await avoidMidnight();
  const service = await startService('local', {
    Read: [read('notes.md')],
    Spend: [{ ...read('notes.md'), usage: { input: 2000, output: 1 } }],
  });
  await service.run({ message: 'Read on', maxTurns: 1 }, service.as('shop'));
  await service.run({ message: 'Spend it all' }, service.as('blog'));
  const page = await openConsole(browser, service.url);
  await waitForOverview(page);
  const step = '.cause > div:last-child';
  await page.getByRole('link', { name: 'Read on' }).click();
  await textOf(page, step).toMatch(/raise the request's maxTurns\..*the tenant's own limit/);
  await page.goBack();
  await page.getByRole('link', { name: 'Spend it all' }).click();
  await textOf(page, step).toMatch(/^Next step\s+Wait for the tenant's next period/);
});

test('each screen passes axe-core, fits a phone in dark mode, keeps text as text, and works by keyboard', async () => {
  const asks = { ...call('write', { filePath: 'a.txt', content: MARKUP }), text: MARKUP };
  const settings = { permission: { edit: 'ask' } };
  const service = await startService('local', { ...usual, '<img': [asks, done] }, { settings });
  for (const message of ['Pass', 'Fail']) await service.run({ message }, service.as('shop'));
  await service.submit({ message: MARKUP, labels: { note: MARKUP }, approvals: true }, service.as('shop'));
  const page = await openConsole(browser, service.url, null);
  const check = async () => {
    for (const [colorScheme, width] of [['dark', 360] as const, ['light', 1280] as const]) {
      await page.emulateMedia({ colorScheme });
      await page.setViewportSize({ width, height: 720 });
      expect(await findAccessibilityFaults(page)).toEqual([]);
      expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(width);
    }
    expect(await page.locator('img, #planted').count()).toBe(0);
  };
  const press = async (name: string) => {
    for (let tabs = 0; (await page.evaluate('document.activeElement.textContent')) !== name; tabs++) {
      expect(tabs, `Tab never reaches ${name}`).toBeLessThan(100);
      await page.keyboard.press('Tab');
    }
    await page.keyboard.press('Enter');
  };
  await page.getByLabel('Token').waitFor();
  await check();
  await page.keyboard.type(`${tokens.operator}\n`);
  await page.getByText('needs approval').waitFor();
  await waitForOverview(page);
  await check();
  await press('New run');
  await page.getByRole('dialog').waitFor();
  await check();
  await page.keyboard.press('Escape');
  await press(MARKUP);
  await button(page, 'Allow').waitFor();
  expect(await page.getByRole('group', { name: 'Approval for write' }).innerText()).toContain(MARKUP);
  await check();
  await press('Allow');
  await button(page, 'Retry').waitFor();
  await check();

  const policy = (await fetch(service.url)).headers.get('content-security-policy');
  expect(policy).toMatch(/^default-src 'none'.*script-src 'sha256-.*frame-ancestors 'none'/);
  expect(policy).not.toContain('unsafe');
});
