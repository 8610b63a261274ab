// What every script here shares: one headless Chromium, people who sign in to the console, and a line to the test.
//
// A test in `tests/tests/system/external_console` sets the scene and starts a script with `Script::start`. With
// A2A_LEDGER_SCREENSHOTS, `shoot` saves pages in that directory.

import assert from 'node:assert/strict';
import { createRequire } from 'node:module';
import { createInterface } from 'node:readline';

const { A2A_LEDGER_EXTERNAL, A2A_LEDGER_SCREENSHOTS, CHROMIUM } = process.env;
/** @type {typeof import('playwright-core')} */
const { chromium } = createRequire(`${A2A_LEDGER_EXTERNAL}/browser/`)('playwright-core');

/** The console's address, an operator's token, and whatever else the test gave. */
export const [url, token, ...args] = process.argv.slice(2);
export const DESKTOP = { width: 1200, height: 800 };
export const PHONE = { width: 390, height: 844 };

const browser = await chromium.launch({ executablePath: CHROMIUM, args: ['--disable-gpu', '--disable-quic'] });
const replies = createInterface({ input: process.stdin })[Symbol.asyncIterator]();
/** @type {string[]} */
const faults = [];

/**
 * A person with a browser of their own, who has not signed in. They say yes to each dialog, and `asked` has its text.
 * @param {import('playwright-core').BrowserContextOptions} [options]
 * @param {string} [at] The console that they use.
 */
export async function visitor(options, at = url) {
  const page = await (await browser.newContext({ viewport: DESKTOP, ...options })).newPage();
  page.setDefaultTimeout(30_000);
  /** @type {string[]} */
  const asked = [];
  page.on('pageerror', (error) => faults.push(error.message));
  page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
  page.on('request', (request) => request.url().startsWith(at) || faults.push(`it loaded ${request.url()}`));
  page.on('dialog', (dialog) => asked.push(dialog.message()) && dialog.accept());
  return {
    page,
    asked,
    /** @param {string | RegExp} text */
    see: (text) => page.getByText(text).first().waitFor(),
    /** @param {string} name */
    press: (name) => page.getByRole('button', { name, exact: true }).first().click(),
    /** @param {string} name */
    go: (name) => page.getByRole('link', { name, exact: true }).first().click(),
    /** @param {string} name */
    shoot: (name) => shoot(page, name),
  };
}

/**
 * A visitor who has signed in, and is at the inbox.
 * @param {string} [secret]
 * @param {import('playwright-core').BrowserContextOptions} [options]
 * @param {string} [at]
 */
export async function signedIn(secret = token, options = undefined, at = url) {
  const person = await visitor(options, at);
  await person.page.goto(at);
  await person.page.getByLabel('Token').fill(secret);
  await person.press('Sign in');
  await person.page.getByRole('heading', { name: 'Inbox' }).waitFor();
  await person.page.waitForLoadState();
  return person;
}

/**
 * Saves the page at a desktop's width, light and dark, and at a phone's.
 * @param {import('playwright-core').Page} page
 * @param {string} name
 */
async function shoot(page, name) {
  if (!A2A_LEDGER_SCREENSHOTS) return;
  const before = page.viewportSize() ?? DESKTOP;
  const fullPage = (await page.locator('dialog[open], .several.active').count()) === 0;
  const looks = /** @type {const} */ ([['dark', DESKTOP, 'dark'], ['phone', PHONE, 'light'], ['light', DESKTOP, 'light']]);
  for (const [look, size, colorScheme] of looks) {
    await page.setViewportSize(size);
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${A2A_LEDGER_SCREENSHOTS}/${name}-${look}.png`, fullPage });
  }
  await page.setViewportSize(before);
}

/**
 * Has the test do something, such as stop an agent, and waits until it has.
 * @param {string} request
 */
export async function ask(request) {
  console.log(request);
  assert.equal((await replies.next()).value, 'ready');
}

/** Ends the script. It fails if a page threw an error, broke its content policy or loaded anything from elsewhere. */
export async function finish() {
  assert.deepEqual(faults, []);
  await browser.close();
  console.log('finished');
}
