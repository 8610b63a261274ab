// Two operators work through an inbox with every kind of item, while agents refuse messages and stop.

import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { button, card, deafen, says } from './cards.mjs';
import { PHONE, args, ask, finish, signedIn } from './harness.mjs';

const { page, asked, shoot } = await signedIn();
const [lisbon, porto, faro, braga, evora, sintra, madeira, azores, tavira, refund, claim] =
  'lisbon porto faro braga evora sintra madeira azores tavira refund claim'.split(' ').map((id) => card(page, id));
await shoot('cards');

// The other operator is on a phone, and their page stays as it was drawn until they act.
const other = await signedIn(args[0], { viewport: PHONE, hasTouch: true });
await deafen(other.page);
const small = await other.page.locator('#live :is(button, .button, .pick, textarea, select, input:not([type="checkbox"])):visible').evaluateAll(
  (controls) => controls.filter((it) => Math.min(it.clientWidth, it.clientHeight) < 42).map((it) => it.outerHTML),
);
assert.deepEqual(small, [], 'each control has 44 pixels, with its border');
assert.equal(await other.page.evaluate(() => document.documentElement.scrollWidth), PHONE.width);

// What was sent includes the summary of facts.
await says(lisbon, /We sent.*Pay the deposit.*amount: 129 EUR/s);

// An action says what really happened, and the card shows the tries. What was typed stays, here and elsewhere.
await azores.getByLabel('Your answer').fill('Only a window seat');
await ask('refuse every message');
await button(evora, 'Add turns').click();
await button(lisbon, 'Resend').click();
await madeira.getByLabel('Your answer').fill('Yes, on Friday');
await button(madeira, 'Answer').click();
await says(evora, /failed.*Earlier tries.*-32602.*The agent refused it/s);
await says(lisbon, /Attempt 1.*Attempt 2.*-32602.*It waits for a person/s);
await says(madeira, /The answer “Yes, on Friday” ended as rejected.*The agent refused it/s);
assert.equal(await page.locator('.outcome.result').count(), 0);
assert.equal(await madeira.getByLabel('Your answer').inputValue(), 'Yes, on Friday');
await ask('take them again, and stop hotels');
await tavira.getByLabel('Your answer').fill('Yes');
await button(tavira, 'Answer').click();
await button(madeira, 'Answer').click();
await says(madeira, 'The agent completed its task. Booked');
await says(tavira, 'Not delivered yet');

// A slow double click resends one payment, and not the next conversation's too.
await porto.scrollIntoViewIfNeeded();
await button(porto, 'Resend').hover();
asked.length = 0;
await page.mouse.down();
await page.mouse.up();
await says(porto, 'The agent replied. Paid');
await page.mouse.down();
await page.mouse.up();
assert.deepEqual(asked, ['Resend: send it again; it may run twice?\n\n1 message in porto: turn 1 to payments.']);

// The second person to act on an item is told who was first.
await button(card(other.page, 'porto'), 'Resend').tap();
await says(card(other.page, 'porto'), /Not done.*was resent by on-call/s);

// Nothing moves under the pointer while someone settles the item above, and selected text does not stop the refresh.
await button(braga, 'Resend').hover();
const place = await button(braga, 'Resend').boundingBox();
await braga.locator('pre').first().evaluate((text) => getSelection()?.selectAllChildren(text));
await button(card(other.page, 'faro'), 'Resend').tap();
await says(faro, /resent by acme-desk.*The agent replied/s);
assert.ok(Math.abs(Number((await button(braga, 'Resend').boundingBox())?.y) - Number(place?.y)) <= 1);
assert.equal(await page.evaluate(() => String(getSelection())), 'Pay the deposit');
await button(braga, 'Resend').click();
await says(braga, 'The agent replied');

// An answer outlasts a reload, and its question's being answered elsewhere.
await shoot('outcomes');
await page.reload();
await card(other.page, 'azores').getByLabel('Your answer').fill('No');
await button(card(other.page, 'azores'), 'Answer').tap();
await says(azores, 'answered by acme-desk');
assert.ok(await azores.getByLabel('Your answer').isVisible());
assert.equal(await azores.getByLabel('Your answer').inputValue(), 'Only a window seat');

// Of two turns that share a budget, only the one whose button was pressed goes.
await button(sintra, 'Add turns').click();
assert.match(String(asked.at(-1)), /1 message in sintra: turn 3 to payments/);
await says(sintra, 'The agent replied');
await button(card(other.page, 'sintra'), 'Drop').tap();
await says(card(other.page, 'sintra'), 'given more turns by on-call');

// A tool's request has two buttons, and no field.
await says(refund, /refund.*80/s);
assert.deepEqual(await refund.locator('.choices :is(button, textarea)').allTextContents(), ['Yes', 'No']);
await button(refund, 'No').click();
await says(refund, 'The agent completed its task');

// An approval is for the draft that is shown. One that changes has to be looked at again.
await says(claim, /Exactly this will be sent.*Pay 900 EUR.*invoice.txt/s);
const [download] = await Promise.all([page.waitForEvent('download'), claim.getByRole('link', { name: 'Download invoice.txt' }).click()]);
assert.equal(readFileSync(await download.path(), 'utf8'), 'An invoice');
await ask('change the draft');
await button(card(other.page, 'claim'), 'Approve').tap();
await says(card(other.page, 'claim'), /Not done.*was changed/s);
await button(claim, 'Show it as it is now').waitFor();
await shoot('settled-elsewhere');
await button(claim, 'Show it as it is now').click();
await says(claim, 'iban: DE02');
await button(claim, 'Approve').click();
await says(claim, 'The agent replied');

await button(page.locator('#several'), 'Clear settled').click();
assert.deepEqual((await page.locator('.item .name').allTextContents()).sort(), ['evora', 'lisbon', 'sintra']);
await finish();
