import { afterAll, expect, test } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { serve, token } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';
import { launchBrowser } from './browser.ts';

const browser = await launchBrowser();
afterAll(() => browser.close());

const MARKUP = '<img src=x onerror="document.title=1"><b id="planted">bold</b>';

test('the page shows nothing without the token, then follows a run live, with all text as text', async () => {
  const read = { name: 'read', input: { filePath: 'notes.md' } };
  const model = await serveModel('openai-compatible', [{ text: MARKUP, calls: [read] }, { end: 'hang' }]);
  const service = await serve(['--offer-model', model.model], { box: sandbox({ 'notes.md': MARKUP }), env: model.env });
  await service.run({ model: 'script/demo', message: 'Look around the repository and say what is in it' });
  const failed = await service.run({ model: 'script/error-finish', message: 'Review pull request 17' });
  const id = await service.submit({ model: model.model, message: MARKUP });

  const page = await browser.newPage({ viewport: { width: 1400, height: 700 } });
  const problems: string[] = [];
  page.on('pageerror', ({ message }) => problems.push(message));
  page.on('console', (message) => message.text().includes('401') || problems.push(message.text()));
  page.on('request', (request) => request.url().includes(token) && problems.push(request.url()));
  const picture = (name: string) =>
    process.env.PICTURES && page.screenshot({ path: `${process.env.PICTURES}/${name}.png` });
  const enter = async (text: string) => {
    await page.getByLabel('Token').fill(text);
    await page.keyboard.press('Enter');
  };
  await page.goto(service.url);
  await enter('wrong');
  await page.getByText('That token was refused.').waitFor();
  expect(await page.content()).not.toMatch(/run_|pull request/);
  await picture('gate');

  await enter(token);
  await page.getByRole('heading', { name: 'running' }).waitFor();
  await page.locator('summary', { hasText: 'notes.md' }).click();
  await picture('live');
  await page.getByRole('button', { name: 'Cancel run' }).click();
  await page.getByRole('heading', { name: 'cancelled, exit 130' }).waitFor();
  await page.locator(`a[href="#${id}"]`, { hasText: 'cancelled' }).waitFor();
  // It was opened before the last drawing, and stays open.
  expect(await page.locator('details[open]').textContent()).toContain(MARKUP);
  expect(await page.locator('#title').textContent()).toBe(MARKUP);
  expect(await page.locator('img, #planted').count()).toBe(0);

  await page.locator(`a[href="#${failed.id}"]`).click();
  await page.getByRole('heading', { name: 'model_error, exit 1' }).waitFor();
  await page.emulateMedia({ colorScheme: 'dark' });
  await page.setViewportSize({ width: 390, height: 760 });
  await picture('phone');
  expect(await page.evaluate('document.documentElement.scrollWidth')).toBe(390);

  await page.getByRole('button', { name: 'Forget token' }).click();
  await page.getByLabel('Token').waitFor();
  expect(await page.content()).not.toContain('pull request');
  expect(problems).toEqual([]);
});
