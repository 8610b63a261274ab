// An operator's night, in headless Chromium. `external_console.rs` sets the scene and runs this.
//
//   CHROMIUM=PATH node night.mjs CONSOLE_URL TOKEN MESSAGE_ID [SCREENSHOT_DIR]

import assert from 'node:assert/strict';
import { chromium } from 'playwright-core';

const [url, token, messageId, screenshots] = process.argv.slice(2);
const browser = await chromium.launch({ executablePath: process.env.CHROMIUM, args: ['--disable-gpu', '--disable-quic'] });
const page = await browser.newPage({ viewport: { width: 1200, height: 800 } });
page.setDefaultTimeout(50_000);

/** @type {string[]} */
const faults = [];
page.on('pageerror', (error) => faults.push(error.message));
page.on('console', (message) => message.text().includes('Content Security Policy') && faults.push(message.text()));
page.on('request', (request) => request.url().startsWith(url) || faults.push(`it loaded ${request.url()}`));
page.on('dialog', (dialog) => dialog.accept());

/** @param {string} name */
async function reached(name) {
  for (const colorScheme of screenshots ? /** @type {const} */ (['light', 'dark']) : []) {
    await page.emulateMedia({ colorScheme });
    await page.screenshot({ path: `${screenshots}/${name}-${colorScheme}.png`, fullPage: true });
  }
  console.log(name);
}

/** @param {string} text */
const see = (text) => page.getByText(text).first().waitFor();
/** @param {string} name */
const press = (name) => page.getByRole('button', { name, exact: true }).first().click();
/** @param {string} name */
const go = (name) => page.getByRole('link', { name, exact: true }).first().click();

await page.goto(`${url}/stats`);
await reached('sign-in');
await page.goto(`${url}#token=${token}`);
await see('3 items');
assert.equal(page.url(), url);
await reached('inbox');
await go('Conversations');
await see('porto-2291');
await reached('conversations');
await go('Statistics');
await see('How conversations ended');
await reached('stats');

// All that the alert gave is a message's id.
await page.waitForLoadState();
await page.keyboard.press('/');
await page.keyboard.type('unknown\n');
await see('Nothing in the ledger has this id');
await reached('search');
await page.getByRole('searchbox').fill(messageId);
await page.keyboard.press('Enter');
await see('the message may have run');
assert.doesNotMatch(await page.content(), /DE89/);
await reached('conversation');

await page.waitForLoadState();
await page.keyboard.press('[');
await see('As it was');
await reached('past');
await page.keyboard.press(']');
await press('Resend');
await see('Deposit paid. <b id="markup">Thank you</b>');
assert.equal(await page.locator('#markup').count(), 0);

await page.locator('#reveal-reason').fill('The bank asks');
console.log('waiting for the end');
await page.locator('h1 .pill', { hasText: 'done' }).waitFor();
assert.equal(await page.locator('#reveal-reason').inputValue(), 'The bank asks', 'a new drawing keeps what was typed');
await page.keyboard.press('Enter');
await see('DE89 3704');
await reached('revealed');

// The rest of the inbox, by keyboard.
await go('Inbox');
await see('2 items');
await page.waitForLoadState();
await page.keyboard.type('jx');
await see('1 selected');
await reached('selected');
await page.locator('#several-turns').press('Enter');
await see('1 item ');
await page.getByLabel('Your answer').fill('120 EUR');
await page.keyboard.press('Control+Enter');
await see('Nothing waits for a person');
await reached('empty');

assert.deepEqual(faults, []);
await browser.close();
console.log('finished');
