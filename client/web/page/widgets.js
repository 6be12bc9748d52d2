// Small parts of the page. Names reach them only as text, never as markup.
/* global textElement */
/* exported button, swatch, row, setOptions, replaceKeepingFocus, showState, clearState,
   closeMenus */
'use strict';

function button(content, onClick) {
  const made = document.createElement('button');
  made.type = 'button';
  made.append(...[].concat(content));
  made.addEventListener('click', onClick);
  return made;
}

function swatch(colour) {
  const made = document.createElement('i');
  made.style.background = colour;
  return made;
}

// Each cell is text, a node, or a list of those.
function row(tag, cells) {
  const made = document.createElement('tr');
  for (const content of cells) {
    made.appendChild(document.createElement(tag)).append(...[].concat(content));
  }
  return made;
}

// `options` are [value, text]. An open list stays open unless they have changed.
function setOptions(select, options, chosen) {
  const listed = JSON.stringify(options);
  if (select.dataset.listed !== listed) {
    select.replaceChildren(...options.map(([value, text]) => new Option(text, value)));
    select.dataset.listed = listed;
  }
  if (select.value !== chosen) select.value = chosen;
}

// The focus moves to the new button of the same text, or else to the first.
function replaceKeepingFocus(parent, children) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  parent.replaceChildren(...children);
  if (!focused) return;
  const buttons = [...parent.querySelectorAll('button')];
  const next = buttons.find((one) => one.textContent === focused.textContent) || buttons[0];
  if (next) next.focus({preventScroll: true});
}

// `kind` is loading, empty or failed. `parts` are paragraphs, and {code} for what to type.
// `actions` are [text, function].
function showState(holder, kind, title, parts = [], actions = []) {
  clearState(holder);
  holder.classList.add(kind);
  holder.append(textElement(kind === 'loading' ? 'p' : 'h2', title),
      ...parts.map((part) => (part.code ? textElement('pre', part.code) : textElement('p', part))));
  if (actions.length === 0) return;
  const buttons = actions.map(([text, act]) => button(text, act));
  buttons[0].className = 'primary';
  holder.appendChild(document.createElement('div')).append(...buttons);
}

function clearState(holder) {
  holder.classList.remove('loading', 'empty', 'failed');
  holder.replaceChildren();
}

// Returns whether any was open.
function closeMenus(except) {
  const open = [...document.querySelectorAll('.menu[open]')].filter((menu) => menu !== except);
  for (const menu of open) {
    if (menu.contains(document.activeElement)) menu.firstElementChild.focus();
    menu.open = false;
  }
  return open.length > 0;
}
