// An operator's night: an alert leads to a turn in doubt, and then the inbox is emptied by keyboard.

import assert from 'node:assert/strict';
import { args, ask, finish, token, url, visitor } from './harness.mjs';

const [messageId] = args;
const { page, see, press, go, shoot } = await visitor();

await page.goto(`${url}/stats`);
await shoot('sign-in');
await page.goto(`${url}#token=${token}`);
await see('3 items');
assert.equal(page.url(), url);
await shoot('inbox');
await go('Conversations');
await see('porto-2291');
await shoot('conversations');
await go('Statistics');
await see('How conversations ended');
await shoot('stats');

// All that the alert gave is a message's id.
await page.waitForLoadState();
await page.keyboard.press('/');
await page.keyboard.type('unknown\n');
await see('Nothing in the ledger has this id');
await shoot('search');
await page.getByRole('searchbox').fill(messageId);
await page.keyboard.press('Enter');
await see('the message may have run');
assert.doesNotMatch(await page.content(), /DE89/);
await shoot('conversation');

await page.waitForLoadState();
await page.keyboard.press('[');
await see('As it was');
await shoot('past');
await page.keyboard.press(']');
await press('Resend');
await see('Deposit paid. <b id="markup">Thank you</b>');
assert.equal(await page.locator('#markup').count(), 0);

await page.locator('#reveal-reason').fill('The bank asks');
await ask('end it');
await page.locator('h1 .pill', { hasText: 'done' }).waitFor();
assert.equal(await page.locator('#reveal-reason').inputValue(), 'The bank asks', 'a new drawing keeps what was typed');
await page.keyboard.press('Enter');
await see('DE89 3704');
await shoot('revealed');

// The rest of the inbox, by keyboard.
await go('Inbox');
await see('2 items');
await page.waitForLoadState();
await page.keyboard.type('jx');
await see('1 selected');
await shoot('selected');
await press('Add turns 1…');
await press('Let 1 held message go');
await see('Add turns: 1 done');
await page.keyboard.press('Escape');
await see('1 item ');

// On its conversation's page, an answer outlasts a step through time.
await page.locator('.item:not(.gone) .name').click();
await page.waitForURL(/conversations/);
await page.getByLabel('Your answer').fill('90 EUR');
await go('← Earlier');
await go('Back to now');
await page.waitForFunction(() => document.querySelector('textarea')?.value === '90 EUR');

// An action whose answer is lost can be pressed again, even if the page was drawn anew while it waited.
const budget = async () => Number((await page.locator('.figures small').first().innerText()).replace(/\D/g, ''));
const raised = (await budget()) + 10;
const redrawn = () => page.locator('.figures small', { hasText: `of ${raised}` }).waitFor();
await page.route('**/act', (route) => route.fetch().then(redrawn).then(() => route.abort()), { times: 1 });
await page.locator('#more-turns').fill('10');
await press('Extend');
await see('It is safe to press again');
assert.equal(await page.locator('#more-turns').inputValue(), '10');
await page.keyboard.press('Escape');
await press('Extend');
await see('The limits are raised');
await page.reload();
assert.equal(await budget(), raised);

await go('Inbox');
await see('1 item ');
await page.waitForLoadState();
await page.getByLabel('Your answer').fill('120 EUR');
await page.keyboard.press('Control+Enter');
await see('Nothing waits for a person');
await shoot('empty');

await finish();
