// The buttons, menus and keys that change the view, and the labels that show it.
/* global DAY, HOUR, MINUTE, SECOND, button, closeMenus, element, formatInput, formatLength,
   formatRange, setOptions, textElement */
/* exported Controls */
'use strict';

const PRESETS = [[MINUTE, 'minute'], [5 * MINUTE, '5 minutes'], [15 * MINUTE, '15 minutes'],
  [HOUR, 'hour'], [6 * HOUR, '6 hours'], [DAY, '24 hours'], [7 * DAY, '7 days']];
const SOURCE_KINDS = {history: 'History', session: 'Session', file: 'File'};
// What to split by next, once the timeline is narrowed to one value of a key.
const FINER_KEYS = {host: 'unit', pod: 'container'};

class Controls {
  // `download(format)` saves the chosen range.
  constructor(view, timeline, download) {
    this.view = view;
    this.timeline = timeline;
    const on = (id, type, handler) => element(id).addEventListener(type, handler);
    on('source', 'change', () => view.open(element('source').value));
    on('by', 'change', () => view.go({by: element('by').value}));
    on('event', 'change', () => view.go({event: element('event').value}));
    on('lower-metric', 'change', () => view.go({lower: element('lower-metric').value}));
    on('earlier', 'click', () => this.pan(-1));
    on('later', 'click', () => this.pan(1));
    on('zoom-in', 'click', () => this.showRange(view.range('select'), {select: null}));
    on('zoom-out', 'click', () => this.zoomOut());
    on('follow', 'click', () => this.toggleLive());
    on('clear-selection', 'click', () => view.go({select: null}));
    on('clear-base', 'click', () => view.go({base: null}));
    on('range', 'click', () => this.fillForm());
    on('range-form', 'submit', (event) => this.submitForm(event));
    on('range-form', 'input', () => element('to').setCustomValidity(''));
    for (const choice of element('comparisons').children) {
      choice.addEventListener('click', () => this.compare(choice.dataset.shift));
    }
    for (const choice of element('downloads').children) {
      choice.addEventListener('click', () => download(choice.dataset.format));
    }
    document.addEventListener('click', ({target}) => {
      closeMenus(target.closest('.popup [type="button"]') ? null : target.closest('.menu'));
    });
    document.addEventListener('keydown', (event) => this.press(event), true);
  }

  get model() {
    return this.timeline.model;
  }

  // That of the profile.
  chosenRange() {
    return this.view.range('select') || this.model.range;
  }

  press(event) {
    if (event.key === 'Escape') {
      if (closeMenus() || this.timeline.cancel()) event.stopPropagation();
      else if (event.target === element('charts')) this.view.go({select: null, base: null});
      return;
    }
    const id = {'[': 'earlier', ']': 'later', '+': 'zoom-in', '=': 'zoom-in', '-': 'zoom-out',
      'l': 'follow'}[event.key];
    const isTyping = event.target instanceof Element && event.target.matches('input, select');
    if (!id || isTyping || event.metaKey || (event.ctrlKey && !event.altKey)) return;
    if (element(id).offsetParent) element(id).click();
  }

  showRange(range, more = {}) {
    this.view.go({range, last: null, live: null, ...more});
  }

  pan(direction) {
    const {range: [since, until], held} = this.model;
    const room = direction > 0 ? held[1] - until : since - held[0];
    const shift = direction * Math.min((until - since) / 2, room);
    this.showRange([since + shift, until + shift]);
  }

  zoomOut() {
    const {range: [since, until], held} = this.model;
    const length = 3 * (until - since);
    if (length >= held[1] - held[0]) return this.view.go({range: null, last: 'all'});
    if (!this.view.range('range')) return this.view.go({last: length});
    const start = Math.max(held[0], Math.min(since - length / 3, held[1] - length));
    this.showRange([start, start + length]);
  }

  toggleLive() {
    const range = this.view.range('range');
    if (this.view.get('live')) this.showRange(this.model.range);
    else if (range) this.view.go({live: 1, range: null, select: null, last: range[1] - range[0]});
    else this.view.go({live: 1, select: null});
  }

  baseFor(shift) {
    const range = this.chosenRange();
    const length = {previous: range[1] - range[0], day: DAY, week: 7 * DAY}[shift];
    return range.map((time) => time - length);
  }

  compare(shift) {
    if (shift !== 'drag') return this.view.go({base: this.baseFor(shift)});
    closeMenus();
    this.timeline.askForBase();
    element('charts').focus();
  }

  narrow(group) {
    const {by, keys, charts} = this.model;
    const taken = [by, ...this.view.filters().map(([key]) => key)];
    const isNext = (key) => keys.includes(key) && !taken.includes(key);
    // A split by name would lose the waits of the unit as a whole.
    const finest = charts.length > 1 ? [] : ['name', 'process'];
    const next = [FINER_KEYS[by], ...finest].find(isNext) || by;
    this.view.go({[`only.${by}`]: group.value, by: next, zoom: null});
  }

  fillForm() {
    const [since, until] = this.model.range;
    element('from').value = formatInput(since);
    element('to').value = formatInput(until + SECOND - 1);
    const {timeZone} = Intl.DateTimeFormat().resolvedOptions();
    element('zone').textContent = `Times are in ${timeZone}.`;
  }

  submitForm(event) {
    event.preventDefault();
    const range = ['from', 'to'].map((id) => 1000 * new Date(element(id).value).getTime());
    if (range[0] < range[1]) {
      closeMenus();
      return this.showRange(range, {select: null});
    }
    element('to').setCustomValidity('The end must come after the start.');
    element('to').reportValidity();
  }

  showSources(sources) {
    const id = this.view.get('source');
    const chosen = sources.find((source) => source.id === id);
    const options = sources.map(({id, kind, name}) =>
      [id, name ? `${SOURCE_KINDS[kind]}: ${name}` : SOURCE_KINDS[kind]]);
    element('source').hidden = sources.length === 0;
    setOptions(element('source'), chosen ? options : [...options, [id, 'Choose a source']], id);
    element('source-detail').textContent = chosen ? chosen.detail : '';
    document.title = chosen ? `${chosen.name || 'History'} – tracerd` : 'tracerd';
  }

  show() {
    this.showTime();
    this.showSplit();
    for (const [key, id, name] of [['select', 'selection', 'After'], ['base', 'base', 'Before']]) {
      const range = this.view.range(key);
      element(`${id}-pill`).hidden = !range;
      if (!range) continue;
      const text = formatRange(range, this.model.range[1]);
      const length = formatLength(range[1] - range[0]);
      element(`${id}-text`).textContent =
          this.view.range('base') ? `${name}: ${text}` : `${text} · ${length}`;
      element(`${id}-text`).title = `${formatRange(range)}, ${length}`;
    }
    element('zoom-in').hidden = !this.view.range('select');
    for (const choice of [...element('comparisons').children].slice(1)) {
      choice.disabled = this.baseFor(choice.dataset.shift)[1] <= this.model.held[0];
    }
  }

  showTime() {
    const {range, held, isLive} = this.model;
    const isFollowing = isLive && !!this.view.get('live');
    element('range').textContent = formatRange(range);
    element('earlier').disabled = range[0] <= held[0];
    element('later').disabled = range[1] >= held[1];
    element('zoom-out').disabled = element('earlier').disabled && element('later').disabled;
    element('follow').hidden = !isLive;
    element('follow').setAttribute('aria-pressed', isFollowing);
    if (element('range-menu').open) return;
    const presets = PRESETS.filter(([length]) => length < held[1] - held[0])
        .map(([length, name]) => [length, `Last ${name}`]);
    element('presets').replaceChildren(
        ...[...presets, ['all', `All ${formatLength(held[1] - held[0])}`]].map(
            ([last, text]) => button(text, () => this.view.go({last, range: null, select: null}))));
  }

  showSplit() {
    const {model} = this;
    const same = (names) => names.map((name) => [name, name]);
    element('upper-title').textContent = model.charts[0].title;
    element('event').hidden = model.events.length < 2;
    setOptions(element('event'), same(model.events), model.event);
    setOptions(element('by'), same(model.keys), model.by);
    if (model.charts.length > 1) setOptions(element('lower-metric'), model.lowers, model.lower);
    const filters = JSON.stringify(this.view.filters());
    if (filters === this.shownFilters) return;
    this.shownFilters = filters;
    element('filters').replaceChildren(...this.view.filters().map(([key, value]) => {
      const text = value === '' ? `no ${key}` : `${key}: ${value}`;
      const remove = button('×', () => this.view.go({[`only.${key}`]: null, by: key, zoom: null}));
      remove.setAttribute('aria-label', `Remove the filter ${text}`);
      const pill = document.createElement('span');
      pill.className = 'pill';
      pill.title = text;
      pill.append(textElement('span', text), remove);
      return pill;
    }));
  }
}
