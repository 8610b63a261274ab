// The inbox's cards, their forms and their selection. It follows console.js in one script.
//
// A card that is settled or has changed stays where it is and says so, so that no other slides under the pointer.

/** How long buttons that have just appeared ignore clicks, in milliseconds: longer than a slow double click. */
const ARMING = 1200;
/** How long the page must be left alone before settled cards are cleared, in milliseconds. */
const LEFT_ALONE = 30_000;

const cards = () => all('#live .item');
const picks = () => all('#live input[form="several"]:enabled');

/**
 * @param {ParentNode} parent
 * @param {string} selector
 */
const within = (parent, selector) => /** @type {HTMLInputElement[]} */ ([...parent.querySelectorAll(selector)]);

/** The cards that this person has acted on, whose next state needs no acknowledging. */
const acted = new WeakSet();
/** @type {WeakMap<Element, HTMLElement>} What a card that has changed looks like now. */
const successors = new WeakMap();
let touched = Date.now();

/**
 * @param {ParentNode} parent
 * @param {boolean} disabled
 */
const disable = (parent, disabled) => within(parent, 'form button').forEach((button) => (button.disabled = disabled));

/** @param {HTMLElement} part */
function arm(part) {
  disable(part, true);
  setTimeout(() => disable(part, part.matches('.gone, .busy')), ARMING);
}

/**
 * Where a card's answer is kept until the tab closes. A question keeps its name but for the count of its tries.
 * @param {Element} card
 */
const draftKey = (card) => card.id.replace(/-\d+$/, '');

/** @param {Element} card */
function restoreDraft(card) {
  for (const answer of within(card, 'textarea')) answer.value ||= sessionStorage.getItem(draftKey(card)) ?? '';
}

/**
 * @param {string} text
 * @param {string} standing
 */
function remark(text, standing) {
  const note = Object.assign(document.createElement('p'), { className: 'banner outcome doubt', textContent: text });
  note.setAttribute('role', 'status');
  note.dataset.standing = standing;
  return note;
}

/**
 * Puts a note at the foot of a card, in place of any other. An answer is forgotten only once the agent has taken it.
 * @param {HTMLElement} card
 * @param {HTMLElement} note
 */
function tell(card, note) {
  const old = card.querySelector('.outcome');
  if (old) patch(old, note);
  else card.append(note);
  if (!acted.has(card) || note.dataset.standing !== 'done') return;
  card.querySelector('.typed')?.classList.remove('typed');
  sessionStorage.removeItem(draftKey(card));
}

/**
 * Keeps a card's place and what was typed in it, and takes its buttons away.
 * @param {HTMLElement} card
 */
function retire(card) {
  if (card.classList.contains('gone')) return;
  card.style.minHeight = `${card.offsetHeight}px`;
  if (card.contains(document.activeElement) && !document.activeElement?.matches('textarea')) card.focus({ preventScroll: true });
  for (const answer of within(card, 'textarea')) answer.form?.classList.toggle('typed', answer.value !== '');
  for (const pick of within(card, '[type="checkbox"]')) Object.assign(pick, { checked: false, disabled: true });
  card.classList.add('gone');
  disable(card, true);
  if (acted.has(card) && card.querySelector('.outcome')) return;
  const note = remark('This has been settled or has changed since it was shown.', 'open');
  note.dataset.item = card.id.replace('item-', '');
  tell(card, note);
}

/**
 * Shows a card as it is now, with the note and the answer that it had.
 * @param {HTMLElement} card
 * @param {HTMLElement} now
 */
function renew(card, now) {
  const hadFocus = card.contains(document.activeElement);
  now.style.minHeight = `${card.offsetHeight}px`;
  for (const answer of within(now, 'textarea')) answer.value = within(card, 'textarea')[0]?.value ?? '';
  now.append(...within(card, '.outcome[data-item]'));
  card.replaceWith(now);
  arm(now);
  if (hadFocus) now.focus({ preventScroll: true });
}

/**
 * @param {HTMLElement} card
 * @param {HTMLElement | undefined} now The card that the server has for the same turn.
 */
function reconcile(card, now) {
  const isSame = now?.dataset.state === card.dataset.state;
  if (now && isSame && !card.classList.contains('gone')) {
    acted.delete(card);
    return patch(within(card, '.shown')[0], within(now, '.shown')[0]);
  }
  // A draft is never swapped under someone who is reading it.
  if (now && (isSame || (acted.has(card) && !now.querySelector('[name="draft"]')))) return renew(card, now);
  retire(card);
  const offer = card.querySelector('.renew');
  if (!now) return offer?.remove();
  successors.set(card, now);
  const button = { className: 'renew', type: 'button', textContent: 'Show it as it is now' };
  if (!offer) card.append(Object.assign(document.createElement('button'), button));
}

/** Asks who settled the cards that have gone, and how far each action that is under way has got. */
async function askAfter() {
  const notes = all('#live .item > .outcome[data-standing="open"][data-item]');
  const address = field('live')?.dataset.settled;
  if (notes.length === 0 || !address) return;
  const query = new URLSearchParams(notes.slice(0, 100).map((note) => ['item', note.dataset.item ?? '']));
  const page = await pageOf(await fetch(`${address}?${query}`));
  steadily(() => {
    for (const note of notes.filter((note) => note.dataset.standing === 'open')) {
      const fresh = page.querySelector(`.outcome[data-item="${note.dataset.item}"]`);
      if (fresh instanceof HTMLElement && note.parentElement) tell(note.parentElement, fresh);
    }
  });
}

/** @param {boolean} isThorough Whether to clear even those that hold an answer, or news of a failure. */
function tidy(isThorough) {
  for (const card of cards().filter((card) => card.matches('.gone'))) {
    const now = card.querySelector('.renew') && successors.get(card);
    const needsReading = card.querySelector('.typed') || (acted.has(card) && !card.querySelector('[data-standing="done"]'));
    if (isThorough && now) renew(card, now);
    else if (isThorough || !(now || needsReading)) card.remove();
  }
}

function showSelection() {
  const [bar, label, every] = [field('several'), field('chosen'), field('all')];
  if (!bar || !label || !every) return;
  const chosen = picks().filter((pick) => pick.checked);
  bar.classList.toggle('active', chosen.length > 0);
  bar.classList.toggle('idle', chosen.length === 0);
  label.textContent = chosen.length > 0 ? `${chosen.length} selected` : 'Select this page';
  every.checked = chosen.length > 0 && chosen.length === picks().length;
  for (const button of within(bar, '.choices button')) {
    const count = chosen.filter((pick) => pick.dataset.offers?.split(' ').includes(button.value)).length;
    button.hidden = count === 0;
    within(button, 'span')[0].textContent = ` ${count}`;
  }
  field('tidy')?.toggleAttribute('hidden', !document.querySelector('#live .gone'));
}

/**
 * Shows a review, or what came of one, over the page, which so keeps its place and all that is typed in it.
 * @param {Node[]} content
 */
function showDialog(content) {
  const dialog = document.querySelector('dialog') ?? document.body.appendChild(document.createElement('dialog'));
  dialog.replaceChildren(...content);
  within(dialog, '.inbox').forEach((list) => list.remove());
  dialog.setAttribute('aria-label', dialog.querySelector('h1')?.textContent ?? 'Not done');
  arm(dialog);
  if (!dialog.open) dialog.showModal();
  dialog.scrollTop = 0;
  within(dialog, 'textarea, .back')[0]?.focus({ preventScroll: true });
}

/**
 * Gives the page that a form leads to, or a note of why there is none.
 * @param {HTMLFormElement} form
 * @param {FormData} data
 */
async function post(form, data) {
  try {
    const body = new URLSearchParams([...data].map(([name, value]) => [name, String(value)]));
    // The buttons are named `action`, which hides the form's property of that name.
    const page = await pageOf(await fetch(form.getAttribute('action') ?? '', { method: 'POST', body }));
    const live = page.getElementById('live');
    if (live) return { live };
    if (page.getElementById('sign-in')) return { note: remark('Not done. You are signed out: reload the page to sign in.', 'refused') };
    const why = page.querySelector('main .sentence')?.parentElement?.textContent;
    if (why) return { note: remark(`Not done. ${why}`, 'refused') };
  } catch {
    // As for a proxy's own error page, it is not known whether the service had the form.
  }
  return { note: remark('The service did not answer, so this may or may not be done. It is safe to press again.', 'unknown') };
}

/**
 * Puts what came of an action on the cards that it was for.
 * @param {HTMLElement} live
 */
function tellCards(live) {
  for (const note of within(live, '.outcome[data-item]')) {
    const card = field(`item-${note.dataset.item}`);
    if (!card) continue;
    acted.add(card);
    for (const pick of within(card, '[type="checkbox"]')) pick.checked = false;
    if (note.dataset.standing !== 'refused') retire(card);
    tell(card, /** @type {HTMLElement} */ (note.cloneNode(true)));
  }
}

/**
 * @param {HTMLFormElement} form
 * @param {HTMLElement | null} button
 */
async function send(form, button) {
  const data = new FormData(form, button);
  const card = /** @type {HTMLElement | null} */ (form.closest('.item'));
  const names = data.has('review') ? [] : data.getAll('item').flatMap((names) => String(names).split(' '));
  const busy = new Set([card ?? form, ...names.flatMap((name) => field(`item-${name}`) ?? [])]);
  card?.focus({ preventScroll: true });
  busy.forEach((part) => part.classList.add('busy'));
  disable(card ?? form, true);
  within(form, '[type="password"]').forEach((secret) => (secret.value = ''));

  const { live, note } = await post(form, data);
  // A new key makes the next press a new command. With no answer, the old one makes it a repeat.
  const once = Array.from(crypto.getRandomValues(new Uint32Array(4))).join('-');
  if (live) within(form, '[name="once"]').forEach((input) => (input.value = once));
  steadily(() => {
    busy.forEach((part) => part.classList.remove('busy'));
    if (card) arm(card);
    else disable(form, false);
    if (live) tellCards(live);
    const unplaced = note ?? within(live, '.outcome:not([data-item])')[0];
    if (card && unplaced) tell(card, unplaced);
    else if (note && form.closest('dialog')) tell(form, note);
    else if (!card) showDialog(note ? [note] : [...live.childNodes]);
    if (live && !card && !form.closest('dialog, #several') && !live.querySelector('[data-standing="refused"]')) form.reset();
    showSelection();
  });
  if (!data.has('review')) await redraw().catch(() => {});
}

addEventListener('redrawn', (event) => {
  const [list] = all('#live .inbox');
  const fresh = /** @type {CustomEvent<Document>} */ (event).detail.querySelector('#live .inbox');
  // A list that is new, as after a step back to the present, has been moved here whole.
  if (!list || !fresh) return cards().forEach(restoreDraft);
  const waiting = new Map(within(fresh, '.item').map((card) => [card.dataset.turn, card]));
  for (const card of cards()) {
    if (!card.classList.contains('busy')) reconcile(card, waiting.get(card.dataset.turn));
    waiting.delete(card.dataset.turn);
  }
  for (const card of waiting.values()) {
    list.append(card);
    restoreDraft(card);
    arm(card);
  }
  if (Date.now() - touched > LEFT_ALONE && !document.querySelector('#live:hover')) tidy(false);
  showSelection();
  askAfter().catch(() => {});
});

addEventListener('submit', (event) => {
  const form = /** @type {HTMLFormElement} */ (event.target);
  const path = new URL(form.getAttribute('action') ?? '', location.href).pathname;
  if (path.endsWith('/sign-out')) Object.keys(sessionStorage).filter((key) => key.startsWith('item-')).forEach((key) => sessionStorage.removeItem(key));
  if (event.defaultPrevented || !path.endsWith('/act')) return;
  event.preventDefault();
  send(form, event.submitter);
});

addEventListener('click', (event) => {
  const target = /** @type {HTMLElement} */ (event.target);
  const card = /** @type {HTMLElement | null} */ (target.closest('.item'));
  const now = card && target.matches('.renew') && successors.get(card);
  if (now) renew(card, now);
  if (target.id === 'tidy') tidy(true);
  if (now || target.id === 'tidy') showSelection();
  if (target.matches('dialog .back')) {
    event.preventDefault();
    target.closest('dialog')?.close();
  }
});

addEventListener('input', (event) => {
  const target = /** @type {HTMLInputElement} */ (event.target);
  const card = target.matches('textarea') && target.closest('.item');
  if (card) sessionStorage.setItem(draftKey(card), target.value);
});

addEventListener('change', (event) => {
  const target = /** @type {HTMLInputElement} */ (event.target);
  if (target.id === 'all') picks().forEach((pick) => (pick.checked = target.checked));
  showSelection();
});

for (const touch of ['pointermove', 'pointerdown', 'keydown', 'wheel']) addEventListener(touch, () => (touched = Date.now()));

showSelection();
cards().forEach(restoreDraft);
