// Keeps a page fresh, asks before what cannot be undone, and adds keys. Every page works without it.

/** The least time between two drawings, in milliseconds, so that a busy ledger cannot make a page restless. */
const PACE = 700;

/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement | null} */ (document.getElementById(id));

/** @param {string} selector */
const all = (selector) => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll(selector)]);

const picks = () => all('input[form="several"]');

function showSelection() {
  const [bar, label, every] = [field('several'), field('chosen'), field('all')];
  picks().forEach((pick) => (pick.hidden = !bar));
  if (!bar || !label || !every) return;
  const count = picks().filter((pick) => pick.checked).length;
  bar.classList.toggle('active', count > 0);
  bar.classList.toggle('idle', count === 0);
  label.textContent = count > 0 ? `${count} selected` : 'Select all';
  every.checked = count === picks().length;
}

/**
 * Puts a fresh drawing in place, and keeps what was typed, chosen, unfolded and in focus.
 * @param {HTMLElement} old
 * @param {HTMLElement} fresh
 */
function replace(old, fresh) {
  const inputs = all('#live :is(input, textarea, select)[id]:not([type="range"])');
  const unfolded = all('#live details').map((details) => details.hasAttribute('open'));
  const focused = /** @type {HTMLInputElement} */ (document.activeElement);
  const [place, start, end] = [all('#live a').indexOf(focused), focused.selectionStart, focused.selectionEnd];
  old.replaceWith(fresh);
  for (const { id, value, checked } of inputs) Object.assign(field(id) ?? {}, { value, checked });
  all('#live details').forEach((details, index) => details.toggleAttribute('open', unfolded[index] ?? false));
  showSelection();
  if (focused.isConnected) return;
  const again = field(focused.id) ?? all('#live a')[place];
  again?.focus({ preventScroll: true });
  if (typeof start === 'number') again?.setSelectionRange(start, end);
}

async function redraw() {
  const url = location.href;
  const response = await fetch(url);
  // Signed out, or erased: the server's own page says which.
  if ([401, 404].includes(response.status)) location.reload();
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  // A step through time has overtaken this drawing.
  if (url !== location.href) return;
  const [old, fresh] = [field('live'), page.getElementById('live')];
  if (!old || !fresh) throw new Error(`the page came back with status ${response.status}`);
  // The parser runs no script, so it takes what is meant for a browser with none.
  fresh.querySelectorAll('noscript').forEach((node) => node.remove());
  document.title = page.title;
  replace(old, fresh);
}

let [pressed, composing] = [false, false];
addEventListener('pointerdown', () => (pressed = true));
for (const end of ['pointerup', 'pointercancel', 'contextmenu', 'blur']) addEventListener(end, () => (pressed = false));
addEventListener('compositionstart', () => (composing = true));
addEventListener('compositionend', () => (composing = false));

/** Whether a new drawing would take something from under the hand. */
const isBusy = () => pressed || composing || document.querySelector('#live select:focus') || String(getSelection());

async function follow() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PACE));
    const changes = field('live')?.dataset.changes;
    if (!changes || document.hidden) continue;
    let reached = true;
    try {
      await fetch(changes);
      if (!isBusy()) await redraw();
    } catch {
      reached = false;
    }
    field('offline')?.toggleAttribute('hidden', reached);
  }
}

/** @param {string} url */
async function travel(url) {
  history.replaceState(null, '', url);
  await redraw().catch(() => location.assign(url));
}

/**
 * The address of the state that the slider stands at, under the same reveal.
 * @param {HTMLInputElement} slider
 */
function stepAt(slider) {
  const address = Object.assign(new URL(location.href), { hash: '' });
  if (slider.value === slider.max) address.searchParams.delete('at');
  else address.searchParams.set('at', slider.value);
  return address.href;
}

/** @param {number} step */
function move(step) {
  const items = all('.item');
  const here = items.findIndex((item) => item.contains(document.activeElement));
  items[Math.max(0, Math.min(items.length - 1, here + step))]?.focus();
}

/** @type {Record<string, () => void>} */
const KEYS = {
  '/': () => field('search')?.focus(),
  j: () => move(1),
  k: () => move(-1),
  x: () => all('.item:focus-within input[form="several"]')[0]?.click(),
  '[': () => field('earlier')?.click(),
  ']': () => field('later')?.click(),
};

addEventListener('keydown', (event) => {
  const target = /** @type {HTMLInputElement} */ (event.target);
  const chord = event.ctrlKey || event.metaKey;
  if (event.key === 'Enter' && (target.id === 'several-turns' || (chord && target.matches('textarea')))) {
    event.preventDefault();
    target.parentElement?.querySelector('button')?.click();
  } else if (event.key === 'Escape') {
    /** @type {HTMLElement | null} */ (target.closest('.item, main'))?.focus();
  } else if (KEYS[event.key] && !chord && !target.matches('textarea, select, input:not([type="checkbox"], [type="range"])')) {
    event.preventDefault();
    KEYS[event.key]();
  }
});

addEventListener('click', (event) => {
  const step = /** @type {Element} */ (event.target).closest('.steps a[href]')?.getAttribute('href');
  if (!step || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  travel(step);
});

addEventListener('change', (event) => {
  const target = /** @type {HTMLInputElement} */ (event.target);
  if (target.id === 'all') picks().forEach((pick) => (pick.checked = target.checked));
  if (target.id === 'at') travel(stepAt(target));
  showSelection();
});

addEventListener('submit', (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

const address = new URL(location.href);
for (const told of ['done', 'running', 'of']) address.searchParams.delete(told);
history.replaceState(null, '', address);

showSelection();
follow();
