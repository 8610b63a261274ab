// An auditor reads a claim of seven agents on a desktop, on a phone and on paper. `report.rs` sets the scene.

import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { PHONE, ask, finish, signedIn, url, visitor } from './harness.mjs';

/** @typedef {import('playwright-core').Page} Page */

const WIDE = { width: 1280, height: 800 };
/** A sheet of A4, within its margins. */
const PAPER = { width: 688, height: 1009 };
const CONTROLS = 'form, input, select, textarea, button, summary, nav';

/**
 * The text of each element that matches, is drawn, and has this fault.
 * @param {Page} page
 * @param {string} selector
 * @param {'shown' | 'cut' | 'illegible' | 'too small'} fault
 */
const those = (page, selector, fault) =>
  page.locator(selector).evaluateAll((elements, fault) => {
    /** @param {Element} it */
    const isFaulty = (it) => {
      const { width, height, left, right } = it.getBoundingClientRect();
      const spills = it.clientWidth > 0 && (it.scrollWidth > it.clientWidth + 1 || it.scrollHeight > it.clientHeight + 1);
      return {
        shown: true,
        cut: spills || left < 0 || right > innerWidth,
        illegible: parseFloat(getComputedStyle(it).fontSize) < 12 || height < 12,
        'too small': Math.min(width, height) < 44,
      }[fault];
    };
    return elements.filter((it) => it.checkVisibility() && isFaulty(it)).map((it) => it.outerHTML.slice(0, 120));
  }, fault);

/** @param {Page} page */
async function fits(page) {
  assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), page.viewportSize()?.width);
  assert.deepEqual(await those(page, '.timeline .name, .timeline .state, .lanes p, .parties, td', 'cut'), []);
  for (const labels of ['.timeline .name', '.parties .agent']) {
    assert.equal(new Set(await page.locator(`${labels}:visible`).allInnerTexts()).size, 7);
  }
}

/** @param {Page} page */
async function printsWhole(page) {
  assert.equal((await those(page, '.folds pre', 'cut')).length, 1, 'a screen folds the long answer');
  await page.setViewportSize(PAPER);
  await page.emulateMedia({ media: 'print' });
  await fits(page);
  assert.deepEqual(await those(page, 'pre', 'cut'), []);
  assert.deepEqual(await those(page, CONTROLS, 'shown'), []);
  const printed = await page.locator('main').innerText();
  for (const words of [/the last of the findings/, /Engine → claims-\S+-west-1/, /A turn is one message/, /past state/]) {
    assert.match(printed, words);
  }
  await page.emulateMedia({ media: 'screen' });
}

const { page, see, press, go, shoot } = await signedIn(undefined, { viewport: WIDE });
const here = `${url}/conversations/1`;
/** @param {string} id */
const mark = (id) => page.locator(`#${id}`).evaluate((row) => getComputedStyle(row).boxShadow);

await page.goto(`${here}#turn-5`);
await fits(page);
assert.notEqual(await mark('turn-5'), await mark('turn-4'));
await ask('add a note');
await see('Note: reminder');
assert.notEqual(await mark('turn-5'), await mark('turn-4'), 'a new drawing keeps the mark');
await shoot('claim');

await page.setViewportSize(PHONE);
await fits(page);
assert.deepEqual(await those(page, '.timeline :is(.name, .state, .number), .axis span, .stamp a', 'illegible'), []);
const taps = '#live :is(button, select, summary, input:not([type="checkbox"])), :is(.steps, .offers, .contents, section) a';
assert.deepEqual(await those(page, taps, 'too small'), []);
await page.setViewportSize(WIDE);

// The label follows the thumb while it is held, and reads the same once the server has drawn that state.
const label = page.locator('#at-label');
await page.locator('#at').hover();
const slider = await page.locator('#at').boundingBox();
assert.ok(slider);
await page.mouse.down();
await page.mouse.move(slider.x + slider.width * 0.8, slider.y + slider.height / 2);
const [at, held] = [await page.locator('#at').inputValue(), await label.innerText()];
assert.match(held, new RegExp(`^As it was after record ${at} of \\d+, at \\d{4}-\\d\\d-\\d\\d \\d\\d:\\d\\d:\\d\\d UTC$`));
assert.deepEqual(await page.locator('#at').boundingBox(), slider);
await page.mouse.up();
await see('Back to now');
assert.equal(await label.innerText(), held);

await page.evaluate(() => addEventListener('beforeprint', () => (document.body.dataset.printed = 'yes')));
await press('Print');
await page.locator('body[data-printed]').waitFor();
const [download] = await Promise.all([page.waitForEvent('download'), go('Download the report')]);
assert.equal(download.suggestedFilename(), `conversation-1-at-${at}.html`);
await printsWhole(page);

await go('#3');
await see('As it was after record 3 of');

const stranger = await visitor({ viewport: WIDE });
await stranger.page.setContent(await readFile(await download.path(), 'utf8'));
await fits(stranger.page);
await printsWhole(stranger.page);
await finish();
