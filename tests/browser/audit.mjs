// An auditor's questions, in headless Chromium. `external_console/audit.rs` sets the scene.
//
//   node audit.mjs CONSOLE_URL TOKEN READER_TOKEN MESSAGE_ID

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { PHONE, args, ask, finish, signedIn, token, url, visitor } from './harness.mjs';

const [readerToken, messageId] = args;
const [PASSPORT, ACCOUNT] = ['X1234567', 'DE89370400440532013000'];
const { page, see, press, go, shoot } = await visitor();

/** Whether the page has the passport number, and the account number. */
async function shown() {
  await page.waitForLoadState();
  const html = await page.content();
  return [PASSPORT, ACCOUNT].map((value) => html.includes(value));
}

/** @param {string} text */
async function search(text) {
  await page.getByRole('searchbox').fill(text);
  await page.keyboard.press('Enter');
}

/** @param {Promise<void>} click */
async function downloaded(click) {
  const [download] = await Promise.all([page.waitForEvent('download'), click]);
  return readFile(await download.path(), 'utf8');
}

/** @param {string} name */
const figure = (name) => page.locator('.figures > div', { hasText: name }).locator('dd').innerText();

// Signing in. A wrong token loses neither the page nor the place in it.
await page.goto(`${url}/conversations/1#turn-2`);
await page.getByLabel('Token').fill('not-the-right-token');
await press('Sign in');
await see('not known here');
assert.equal((await page.reload())?.status(), 401);
await shoot('refused');
await page.getByLabel('Token').fill(readerToken);
await press('Sign in');
await page.waitForURL(`${url}/conversations/1#turn-2`);
await see('read-only');

// A link works in a tab that is signed in as someone else, and in one that is at the form.
await page.goto(`${url}/conversations/1#token=${token}`);
await page.locator('.who', { hasText: 'on-call' }).waitFor();
assert.equal(page.url(), `${url}/conversations/1`);
assert.equal((await page.goto(`${url}/sign-in`))?.status(), 200);
await page.goto(`${url}/sign-in#token=${token}`);
await page.waitForURL(url);

// A person, and from there a turn.
await search('ana@example.org');
await see('Who was told');
assert.deepEqual(await shown(), [false, false]);
await shoot('person');
const masked = await downloaded(go('Download their report'));
assert.ok(masked.includes('A flight to Lisbon') && !masked.includes(PASSPORT));
assert.ok((await downloaded(press('Download with their values revealed'))).includes(PASSPORT));
await page.locator('section', { hasText: 'lisbon-2317' }).getByRole('link', { name: 'Turn 2' }).click();
await page.waitForURL(`${url}/conversations/1#turn-2`);
await page.getByRole('link', { name: 'ana@example.org' }).waitFor();
await page.getByRole('link', { name: 'desk=north' }).waitFor();
assert.equal(await downloaded(go('ticket.html')), '<script>alert(1)</script>');
const duration = await figure('Duration');

// The bytes of a streamed reply, and one value revealed in them.
await page.locator('a[href$="/turns/1"]').click();
await see('Attempt 1 of 1');
const received = (await page.locator('.exchange.question').allTextContents()).join();
assert.match(received, /SendStreamingMessage.*"statusUpdate": \{.*Which city/s);
assert.match(await page.locator('.exchange.turn').innerText(), /\[masked\]/);
assert.deepEqual(await shown(), [false, false]);
await shoot('bytes');
await page.getByLabel('Which values').selectOption('passport');
await press('Reveal sensitive values');
await see('The value of passport is shown');
assert.deepEqual(await shown(), [true, false]);
await shoot('one-revealed');
assert.equal((await page.reload())?.status(), 200);
await go('Statistics');
await see('Open now');
await page.goBack();
assert.deepEqual(await shown(), [true, false]);
await go('lisbon-2317');
await go('← Earlier');
await see('As it was');
assert.deepEqual(await shown(), [true, false]);
await go('Mask them again');
await page.waitForURL(`${url}/conversations/1`);
assert.deepEqual(await shown(), [false, false]);
assert.equal(await figure('Duration'), duration);
await ask('count the reveals');

// A search ends at the turn, marked and in view, also after the page has been drawn again.
await search(messageId);
await page.waitForURL(/#turn-23$/);
const isInView = () => page.waitForFunction(() => {
  const top = document.querySelector('#turn-23:is(:target, .target)')?.getBoundingClientRect().top ?? -1;
  return top >= 0 && top < innerHeight;
});
await isInView();
await ask('add a note');
await see('Checked by the auditor');
await isInView();
await page.goto(`${url}/conversations/1`);
await search(/…\w{8}/.exec(await page.locator('main').innerText())?.[0] ?? '');
await page.waitForURL(`${url}/conversations/1#turn-1`);

// Each figure leads to its list.
await page.goto(`${url}/stats?hours=1`);
assert.deepEqual([await figure('Turns in doubt'), await figure('Open escalations')], ['1', '1']);
await shoot('figures');
await go('Open escalations');
await see('1 conversation');
await go('escalated');
await see('2 conversations');
await page.getByLabel('Agent').fill('payments');
await press('Filter');
await see('1 conversation');
await go('all');
await shoot('filtered');
await page.goto(`${url}/conversations/1/turns/3`);
await shoot('files');

// On a phone with no script, every page fits, and a reveal works.
const phone = await signedIn(token, { viewport: PHONE, javaScriptEnabled: false });
for (const path of ['conversations', 'stats', 'search?q=ana@example.org', 'conversations/1/turns/3', 'conversations/1/turns/1']) {
  await phone.page.goto(`${url}/${path}`);
  const { width, small } = await phone.page.evaluate(() => ({
    width: document.documentElement.scrollWidth,
    small: [...document.querySelectorAll('main :is(button, .button, select, summary, .filters a, input:not([type="hidden"]))')]
      .filter((control) => control.checkVisibility() && control.getBoundingClientRect().height < 44)
      .map((control) => control.outerHTML),
  }));
  assert.deepEqual({ path, width, small }, { path, width: PHONE.width, small: [] });
}
await phone.press('Reveal sensitive values');
await phone.see('Sensitive values are shown');
assert.ok((await phone.page.content()).includes(ACCOUNT));

await finish();
