// Signs in with a token in the address's fragment, which never reaches a server's log.

const base = document.querySelector('[data-base]')?.getAttribute('data-base') ?? '';
const shown = /** @type {HTMLFormElement | null} */ (document.getElementById('sign-in'));

function followLink() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (!token) {
    // A redirect keeps the fragment of the request, so the page that follows opens at the same turn.
    if (shown) shown.action = `${base}/sign-in${location.hash}`;
    return;
  }
  history.replaceState(null, '', location.pathname + location.search);
  const here = (location.pathname.slice(base.length) || '/') + location.search;
  const next = shown ? String(new FormData(shown).get('next')) : here;
  const form = Object.assign(document.createElement('form'), { method: 'post', action: `${base}/sign-in`, hidden: true });
  for (const [name, value] of Object.entries({ token, next })) {
    form.append(Object.assign(document.createElement('input'), { type: 'hidden', name, value }));
  }
  document.body.append(form);
  form.submit();
}

// In a tab that is already at this page, a link changes only the fragment, and nothing is loaded.
addEventListener('hashchange', followLink);
followLink();

export {};
