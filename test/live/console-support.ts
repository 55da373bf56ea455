// A service with two tenants on either queue, and a browser that is signed in to its console.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Browser, Page } from 'playwright-core';
import { expect, onTestFinished } from 'vitest';
import { sandbox } from '../support/sandbox.ts';
import { serve, token, worker } from '../support/service.ts';
import { serveModel } from '../support/truerun.ts';
import { bySession, config, modelConfig } from '../support/turns.ts';
import { startValkey } from './tools.ts';

export const tokens = { operator: token, shop: 'token-of-the-shop-0123456789', blog: 'token-of-the-blog-0123456789' };

type Scripts = Parameters<typeof bySession>[0];

/** Budgets start afresh at midnight in UTC, so a test that reads one does not begin in the last two minutes of a day. */
export async function avoidMidnight() {
  const countLeftMs = () => new Date().setUTCHours(24, 0, 0, 0) - Date.now();
  while (countLeftMs() < 120_000) await sleep(countLeftMs());
}

/** Each run plays the script that its message starts with. Each model call costs one cent. */
export async function startService(queue: string, scripts: Scripts, { concurrency = 16, settings = {} } = {}) {
  const model = await serveModel('openai-compatible', bySession(scripts), { checkHistory: false });
  const box = sandbox({ 'shop/notes.md': 'Some notes.\n', 'blog/notes.md': 'Other notes.\n', 'repo/cart.js': 'old\n' });
  const repo = join(box.dir, 'repo');
  const commit = 'git init -q; git add -A; git -c user.name=A -c user.email=a@example.com commit -qm start';
  execFileSync('sh', ['-ec', commit], { cwd: repo, env: box.env });
  const tenants = {
    shop: { token: tokens.shop, dir: 'shop', repos: [repo], budget: { cost: 2, per: 'month' } },
    blog: { token: tokens.blog, dir: 'blog', budget: { tokens: 1000, per: 'day' } },
  };
  const priced = modelConfig({ cost: { input: 1000, output: 0 } });
  const launch = { box, env: { ...model.env, ...config({ ...priced, tenants, ...settings }) } };
  const args = ['-m', model.model, '--concurrency', `${concurrency}`];
  if (queue === 'Valkey') {
    const valkey = await startValkey();
    onTestFinished(() => valkey.stop());
    args.push('--queue', valkey.url);
  }
  const [server] = await Promise.all([serve(args, launch), queue === 'Valkey' && worker(args, launch)]);
  const restart = () => serve([...args, '--port', new URL(server.url).port], launch);
  const as = (tenant: keyof typeof tokens) => ({ authorization: `Bearer ${tokens[tenant]}` });
  return { ...server, model, repo, restart, as };
}

export async function signIn(page: Page, secret: string) {
  await page.getByLabel('Token').fill(secret);
  await page.keyboard.press('Enter');
}

/** The test fails if any tab throws, breaks the page's policy, leaves the server, or puts a token in an address. */
export async function openConsole(browser: Browser, url: string, secret: string | null = token) {
  const context = await browser.newContext({ viewport: { width: 1280, height: 720 } });
  const problems: string[] = [];
  context.on('weberror', (error) => problems.push(error.error().message));
  context.on('console', (line) => line.text().startsWith('Failed to load resource') || problems.push(line.text()));
  context.on('request', (request) => {
    const address = request.url().replace(/^blob:/, '');
    if (address.includes('token-') || !address.startsWith(new URL(url).origin)) problems.push(address);
  });
  onTestFinished(async () => {
    await context.close();
    expect(problems).toEqual([]);
  });
  const page = await context.newPage();
  await page.goto(url);
  if (secret) await signIn(page, secret);
  return page;
}

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });
export const title = (page: Page, name: string) => page.getByRole('heading', { level: 1, name, exact: true });

/** Waits until the list holds exactly these titles. */
export function expectRuns(page: Page, titles: string[]) {
  return expect.poll(() => page.locator('tbody a[href^="#"]').allTextContents(), { timeout: 30_000 }).toEqual(titles);
}

/** The list's screen fills from four requests. Each answer moves what is below it, which can make a click miss. */
export async function waitForOverview(page: Page) {
  await button(page, 'New run').waitFor();
  await page.locator('.figure-panel .headline').nth(2).waitFor();
  await page.locator('tbody').waitFor();
}

/** A promise, and the function that resolves it. */
export function gate() {
  let open!: () => void;
  const opened = new Promise<void>((resolve) => (open = resolve));
  return { open, opened };
}
