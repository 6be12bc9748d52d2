// What is being looked at. It lives in the URL's fragment, so reload, Back and links all work.
//   source         which history, session or file
//   range, last    the time on the timeline: a range, or a length up to the newest data, or "all"
//   live           follow the newest data
//   select, base   the range of the profile, and one to compare it with
//   by, only.KEY   how the timeline is split, and the values that it is narrowed to
//   event, lower   what the two charts show
//   search, invert, zoom    the flame graph's own
/* exported View */
'use strict';

class View {
  constructor(onChange) {
    this.onChange = onChange;
    this.read();
    window.addEventListener('popstate', () => {
      this.read();
      onChange();
    });
  }

  read() {
    this.values = new URLSearchParams(location.hash.slice(1));
  }

  get(key) {
    return this.values.get(key);
  }

  range(key) {
    const match = /^(\d{1,16})-(\d{1,16})$/.exec(this.get(key) || '');
    const range = match && [Number(match[1]), Number(match[2])];
    return range && range[0] < range[1] ? range : null;
  }

  // As [key, value], in the order in which they were chosen.
  filters() {
    return [...this.values].filter(([key]) => key.startsWith('only.'))
        .map(([key, value]) => [key.slice('only.'.length), value]);
  }

  // A step that Back undoes, unless it only continues the last one. Null removes a key.
  go(changes, continues = false) {
    if (this.write(changes, continues ? 'replaceState' : 'pushState')) this.onChange();
  }

  // Records what the page already shows.
  note(changes) {
    this.write(changes, 'replaceState');
  }

  open(source) {
    const changes = Object.fromEntries([...this.values.keys()].map((key) => [key, null]));
    this.go({...changes, source});
  }

  write(changes, method) {
    const before = this.values.toString();
    for (const [key, value] of Object.entries(changes)) {
      if (value === null) this.values.delete(key);
      else this.values.set(key, Array.isArray(value) ? View.rangeText(value) : value);
    }
    if (this.values.toString() === before) return false;
    history[method](null, '', `#${this.values}`);
    return true;
  }

  static rangeText(range) {
    return range.map((time) => Math.max(0, Math.round(time))).join('-');
  }
}
