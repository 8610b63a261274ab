// A conversation's page: the slider's label, printing, and the mark on the turn that the address names.

addEventListener('input', (event) => {
  const slider = /** @type {HTMLInputElement} */ (event.target);
  const label = document.getElementById('at-label');
  if (slider.id !== 'at' || !label) return;
  const millis = Number(slider.dataset.times?.split(',')[slider.valueAsNumber - 1]);
  const time = new Date(millis).toISOString().slice(0, 19).replace('T', ' ');
  const isPast = slider.value !== slider.max;
  label.textContent = `${isPast ? 'As it was' : 'Now,'} after record ${slider.value} of ${slider.max}, at ${time} UTC`;
  slider.ariaValueText = label.textContent;
});

addEventListener('click', (event) => {
  if (/** @type {Element} */ (event.target).id === 'print') print();
});

/** A browser's `:target` stays with the element that it first found, which a step through time can remove or reuse. */
function markTarget() {
  document.querySelector('.sequence .target')?.classList.remove('target');
  if (location.hash) document.getElementById(location.hash.slice(1))?.closest('.sequence li')?.classList.add('target');
}

addEventListener('hashchange', markTarget);
addEventListener('redrawn', markTarget);
markTarget();
