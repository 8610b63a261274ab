// Keeps a page fresh, asks before what cannot be undone, and adds keys. Every page works without it.

/** The least time between two drawings, in milliseconds, so that a busy ledger cannot make a page restless. */
const PACE = 700;

/** @param {string} id */
const field = (id) => /** @type {HTMLInputElement | null} */ (document.getElementById(id));

/** @param {string} selector */
const all = (selector) => /** @type {HTMLInputElement[]} */ ([...document.querySelectorAll(selector)]);

/**
 * What a node is known by from one drawing to the next. A form with no id goes by its first field's.
 * @param {Node} node
 */
function kindOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  const id = node.id || (node.matches('form') ? node.querySelector('[id]')?.id : '');
  return `${node.nodeName}#${id}.${[...node.classList].find((name) => name !== 'busy')}`;
}

/**
 * Makes a node like its fresh drawing. Whatever is the same is not touched, so it stays typed, selected and in focus.
 * @param {Node} old
 * @param {Node} fresh
 */
function patch(old, fresh) {
  if (!(old instanceof Element && fresh instanceof Element)) {
    if (old.nodeValue !== fresh.nodeValue) old.nodeValue = fresh.nodeValue;
    return;
  }
  // Its cards follow rules of their own, on the event `redrawn`.
  if (old.matches('.inbox')) return;
  // A form keeps its key until it is answered, or pressing again after a lost answer would act twice.
  if (old.matches('.busy, [name="once"]')) return;
  for (const name of new Set([...old.getAttributeNames(), ...fresh.getAttributeNames()])) {
    const value = fresh.getAttribute(name);
    if (name === 'open' || value === old.getAttribute(name)) continue;
    if (value === null) old.removeAttribute(name);
    else old.setAttribute(name, value);
    if (name === 'value' && old instanceof HTMLInputElement && old.type === 'range') old.value = old.defaultValue;
  }
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map([...old.childNodes].map((child) => [kindOf(child), []]));
  for (const child of [...old.childNodes].reverse()) spare.get(kindOf(child))?.push(child);
  const pairs = [...fresh.childNodes].map((child) => ({ child, kept: spare.get(kindOf(child))?.pop() }));
  [...spare.values()].flat().forEach((child) => child.remove());
  let next = old.firstChild;
  for (const { child, kept } of pairs) {
    if (kept) patch(kept, child);
    if (kept && kept === next) next = kept.nextSibling;
    else old.insertBefore(kept ?? child, next);
  }
}

/** @type {{ x: number, y: number } | undefined} */
let pointer;
addEventListener('pointermove', ({ clientX: x, clientY: y }) => (pointer = { x, y }));
addEventListener('pointerdown', ({ clientX: x, clientY: y }) => (pointer = { x, y }));

/** What is under the pointer and all that contains it. With no pointer, it is what a reader has scrolled to. */
function anchors() {
  if (!pointer && scrollY === 0) return [];
  const { x, y } = pointer ?? { x: innerWidth / 2, y: innerHeight / 2 };
  let node = document.elementFromPoint(x, y);
  if (node?.matches('html, body, main, .inbox')) node = all('.item').find((card) => card.getBoundingClientRect().bottom > y) ?? null;
  const found = [];
  for (; node?.parentElement?.closest('#live'); node = node.parentElement) found.push({ node, top: node.getBoundingClientRect().top });
  return found;
}

/**
 * Changes the page, and scrolls it so that what was under the pointer still is.
 * @param {() => void} change
 */
function steadily(change) {
  const before = anchors();
  change();
  const anchor = before.find(({ node }) => node.getClientRects().length > 0);
  const moved = anchor ? anchor.node.getBoundingClientRect().top - anchor.top : 0;
  const main = field('content');
  if (Math.abs(moved) < 1 || !main) return;
  // Where the page cannot scroll that far, it is padded.
  const wanted = scrollY + moved - (parseFloat(main.style.marginTop) || 0);
  main.style.marginTop = `${Math.max(0, -wanted)}px`;
  document.body.style.minHeight = `${wanted + innerHeight}px`;
  scrollTo(scrollX, wanted);
}

/** @param {Response} response */
async function pageOf(response) {
  const page = new DOMParser().parseFromString(await response.text(), 'text/html');
  // The parser runs no script, so it takes what is meant for a browser with none.
  page.querySelectorAll('noscript').forEach((node) => node.remove());
  return page;
}

let drawings = 0;

async function redraw() {
  const number = ++drawings;
  const response = await fetch(location.href);
  // Signed out, or erased: the server's own page says which.
  if ([401, 404].includes(response.status)) location.reload();
  const page = await pageOf(response);
  // An action or a step through time has overtaken this drawing.
  if (number !== drawings) return;
  const [old, fresh] = [field('live'), page.getElementById('live')];
  if (!old || !fresh) throw new Error(`the page came back with status ${response.status}`);
  document.title = page.title;
  steadily(() => {
    patch(old, fresh);
    dispatchEvent(new CustomEvent('redrawn', { detail: page }));
  });
}

async function follow() {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, PACE));
    const changes = field('live')?.dataset.changes;
    if (!changes || document.hidden) continue;
    const reached = await fetch(changes).then(redraw).then(() => true, () => false);
    steadily(() => field('offline')?.toggleAttribute('hidden', reached));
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
  const items = all('.item:not(.gone), .item:focus-within');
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
  if (event.key === 'Enter' && chord && target.matches('textarea')) {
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
  if (target.id === 'at') travel(stepAt(target));
});

addEventListener('submit', (event) => {
  const question = event.submitter?.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

follow();
