// An inbox of 240 questions and 60 payments in doubt, with the script and without it.

import assert from 'node:assert/strict';
import { button, says } from './cards.mjs';
import { ask, finish, signedIn, token } from './harness.mjs';

const { page, see, press, go, shoot } = await signedIn();
const dialog = page.getByRole('dialog');
const offers = () => page.locator('#several .choices button:visible').allTextContents();
await see('300 items');

// Only what applies is offered, and one answer goes only to the questions that are ticked.
await page.getByLabel('Select this page').check();
assert.deepEqual(await offers(), ['Answer 50…', 'End 50…']);
await shoot('selected');
await press('Answer 50…');
await says(dialog, 'These are 2 different questions');
await dialog.getByLabel('asks, in 47 items').check();
await dialog.getByLabel('One answer for all').fill('yes');
await shoot('different-questions');
await button(dialog, 'Answer those ticked').click();
await says(dialog, /Answer: .*(done|under way)/);
await go('Go back');
await see('253 items');

// Filters, paging both ways, and an action that stays on its page.
await page.getByLabel('Agent').fill('flights');
await page.getByLabel('Reason').selectOption('question');
await page.getByLabel('Label').fill('tenant=acme');
await press('Filter');
await see('193 items with these filters');
await go('Newer →');
await page.waitForURL(/page=/);
const second = page.url();
await go('Newer →');
await page.waitForURL(/before=/);
await go('← Older');
await page.waitForURL(second);
await page.getByLabel('Your answer').first().fill('yes');
await page.keyboard.press('Control+Enter');
await see('192 items with these filters');
assert.equal(page.url(), second);

// The same page with no script.
const plain = await signedIn(token, { javaScriptEnabled: false });
await plain.page.goto(second);
await plain.page.getByLabel('Select', { exact: true }).first().check();
await plain.press('Answer…');
await plain.page.getByLabel('One answer for all').fill('yes');
await plain.press('Answer 1 question');
await plain.see('Answer: 1 done');
await plain.shoot('no-script');
await plain.go('Go back');
await plain.page.waitForURL(second);

// All that match, beyond this page. The confirmation counts them, and so does the result.
await go('Show all');
await page.waitForURL((address) => address.search === '');
await page.getByLabel('Reason').selectOption('in_doubt');
await press('Filter');
await press('All 60 that match…');
await button(dialog, 'Resend 60…').click();
await says(dialog, /Resend 60 messages\?.*In 60 conversations: 60 to payments.*bill-.*amount: 129 EUR/s);
await shoot('confirmation');
await ask('refuse five');
await button(dialog, 'Resend 60 messages').click();
// On a busy machine, some or all are still under way when the result is shown.
await says(dialog, /Resend: \d+ /);
const heading = String(await dialog.getByRole('heading').textContent());
const counts = [...heading.matchAll(/\d+/g)].map(Number);
assert.equal(counts.reduce((sum, count) => sum + count), 60, heading);
const done = Number(/(\d+) done/.exec(heading)?.[1] ?? 0);
assert.equal(await dialog.locator('[data-standing="done"]').count(), done);
assert.ok(done <= 55, heading);
await shoot('mixed-result');
await go('Go back');
await see(/^5 items with these filters/);
await finish();
