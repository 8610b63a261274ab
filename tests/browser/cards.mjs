// What the scripts about the inbox share: finding a card, and reading what it says.

/** @typedef {import('playwright-core').Page} Page */
/** @typedef {import('playwright-core').Locator} Locator */

/**
 * The last card of a conversation.
 * @param {Page} page
 * @param {string} conversation
 */
export const card = (page, conversation) => page.locator('.item', { has: page.getByRole('link', { name: conversation, exact: true }) }).last();

/**
 * @param {Locator} part
 * @param {string | RegExp} name
 */
export const button = (part, name) => part.getByRole('button', { name, exact: true });

/**
 * Waits until a part of the page has this text.
 * @param {Locator} part
 * @param {string | RegExp} text
 */
export const says = (part, text) => part.filter({ hasText: text }).waitFor();

/**
 * Keeps a page from hearing of changes, as when two people press within the same moment. It gives a
 * function that lets the page hear again.
 * @param {Page} page
 */
export async function deafen(page) {
  let hear = () => {};
  const hearing = new Promise((resolve) => (hear = () => resolve(undefined)));
  await page.route('**/changes?*', (route) => hearing.then(() => route.continue()));
  await page.reload();
  return hear;
}
