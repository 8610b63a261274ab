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
await page.getByLabel('Your answer').fill('120 EUR');
await page.keyboard.press('Control+Enter');
await see('Nothing waits for a person');
await shoot('empty');

await finish();
