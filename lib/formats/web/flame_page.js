// The page: its controls, colours and tooltip. Names reach it only as text, never as markup.
/* global FlameCanvas, FlameGraph, ROW_HEIGHT */
/* exported FlamePage */
'use strict';

const element = (id) => document.getElementById(id);

// For each kind of label: its name in the legend, and its hue, spread of hues and saturation.
const KINDS = {
  python: ['Python', 46, 8, 92],
  jvm: ['Java', 108, 22, 52],
  v8: ['JavaScript', 250, 18, 78],
  native: ['native code', 8, 22, 88],
  inlined: ['inlined', 68, 16, 46],
  kernel: ['kernel', 198, 20, 68],
  jit: ['JIT', 162, 16, 48],
  unnamed: ['no symbol', 25, 15, 28],
  thread: ['thread', 215, 0, 10],
};
const MATCH_COLOUR = 'hsl(292, 80%, 72%)';

function kindColour(kind, name) {
  let hash = 0;
  for (let i = 0; i < name.length; i++) hash = (hash * 31 + name.charCodeAt(i)) % 1009;
  const [, hue, spread, saturation] = KINDS[kind];
  return `hsl(${hue + spread * hash / 1009}, ${saturation}%, ${68 + hash % 10}%)`;
}

// `change` runs from -1, for gone, to 1, for new.
function changeColour(change) {
  const strength = Math.abs(change);
  const saturation = Math.min(85, 400 * strength);
  return `hsl(${change > 0 ? 4 : 214}, ${saturation}%, ${88 - 26 * strength}%)`;
}

function formatAmount(amount, isTime) {
  if (!isTime) return `${amount.toLocaleString('en-US')} events`;
  const [size, unit] =
      [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([least]) => amount >= least) || [1, 'ns'];
  return `${Number((amount / size).toPrecision(3))} ${unit}`;
}

const formatShare = (share) => `${(100 * share).toFixed(2)}%`;

function textElement(tag, text) {
  const made = document.createElement(tag);
  made.textContent = text;
  return made;
}

class FlamePage {
  constructor(data) {
    this.canvas = new FlameCanvas(element('scroller'), element('canvas'), (n) => this.colourOf(n));
    element('title').textContent = element('title').title = document.title;
    this.listen();
    this.load(data);
  }

  load(data) {
    this.graphs = data.graphs.map((graph) => new FlameGraph(graph));
    this.inverted = data.inverted;
    element('graph').hidden = this.graphs.length === 1;
    element('graph').replaceChildren(
        ...this.graphs.map((graph) => textElement('option', graph.sides[0].summary)));
    this.open(0);
  }

  listen() {
    const on = (id, type, handler) => element(id).addEventListener(type, handler);
    on('graph', 'change', () => this.open(element('graph').selectedIndex));
    on('width', 'change', () => this.restart());
    on('measure', 'change', () => this.canvas.paint());
    on('invert', 'click', () => this.invert());
    on('reset', 'click', () => this.zoom(this.root));
    on('search', 'input', () => this.search());
    on('scroller', 'scroll', () => this.canvas.paint());
    on('canvas', 'click', (event) => this.zoom(this.canvas.nodeAt(event) || this.canvas.focus));
    on('canvas', 'mousemove', (event) => this.hover(event, this.canvas.nodeAt(event)));
    on('canvas', 'mouseleave', (event) => this.hover(event, null));
    on('scroller', 'keydown', (event) => this.walk(event));
    window.addEventListener('resize', () => this.zoom(this.canvas.focus));
    document.addEventListener('keydown', (event) => this.press(event));
  }

  press(event) {
    const search = element('search');
    const typing = event.target instanceof HTMLInputElement;
    const control = event.ctrlKey || event.metaKey;
    if (control ? event.key === 'f' : event.key === '/' && !typing) {
      event.preventDefault();
      search.focus();
    } else if (event.key === 'Escape' && event.target === search) {
      search.value = '';
      search.blur();
      this.search();
    } else if (event.key === 'Escape') {
      this.zoom(this.root);
    } else if (event.key === 'i' && !typing && !control) {
      this.invert();
    }
  }

  // The arrow keys zoom to the caller, to the widest callee, or to a neighbour.
  walk(event) {
    const {focus} = this.canvas;
    const shown = (node) => node.children().filter((child) => child.amount[this.side] > 0);
    const beside = focus.parent ? shown(focus.parent) : [focus];
    const steps = {
      ArrowUp: () => focus.parent,
      ArrowDown: () => shown(focus).sort((a, b) => b.amount[this.side] - a.amount[this.side])[0],
      ArrowLeft: () => beside[beside.indexOf(focus) - 1],
      ArrowRight: () => beside[beside.indexOf(focus) + 1],
    };
    if (!steps[event.key] || event.altKey) return;
    event.preventDefault();
    this.zoom(steps[event.key]() || focus);
    const depth = this.canvas.focus.depth;
    element('scroller').scrollTop = depth * ROW_HEIGHT - element('scroller').clientHeight / 2;
  }

  open(index) {
    const graph = this.graph = this.graphs[index];
    const lines = graph.sides.map(
        (side, i) => `${this.sideName(i)}${side.origin}\n` +
            [side.summary, ...side.caveats].join('; '));
    element('summary').textContent = lines.reverse().join('\n');
    element('width').hidden = element('measure').hidden = !graph.isDiff;
    if (!graph.amountsCompare) element('measure').value = 'share';
    element('measure').disabled = !graph.amountsCompare;
    this.showLegend();
    this.restart();
  }

  showLegend() {
    const kinds = new Set(this.graph.labels.map((label) => label.kind));
    const entries = this.graph.isDiff ?
        [['less', changeColour(-1)], ['the same', changeColour(0)], ['more', changeColour(1)]] :
        Object.keys(KINDS).filter((k) => kinds.has(k)).map((k) => [KINDS[k][0], kindColour(k, '')]);
    element('legend').replaceChildren(...entries.map(([text, colour]) => {
      const entry = textElement('span', text);
      entry.prepend(document.createElement('i'));
      entry.firstChild.style.background = colour;
      return entry;
    }));
  }

  invert() {
    this.inverted = !this.inverted;
    this.restart();
  }

  restart() {
    this.side = this.graph.isDiff ? Number(element('width').value) : 0;
    this.root = this.graph.root(this.inverted);
    element('invert').setAttribute('aria-pressed', this.inverted);
    element('scroller').scrollTop = 0;
    this.zoom(this.root);
    this.search();
  }

  zoom(node) {
    element('reset').disabled = node === this.root;
    this.canvas.show(node, this.side);
  }

  search() {
    const text = element('search').value;
    const amount = this.graph.search(text, this.side);
    element('matched').textContent = text && `Matched ${this.describe(amount, this.side)}`;
    this.canvas.paint();
  }

  share(amount, side) {
    return amount / (this.root.amount[side] || 1);
  }

  describe(amount, side) {
    const size = formatAmount(amount, this.graph.sides[side].isTime);
    return `${formatShare(this.share(amount, side))}, ${size}`;
  }

  sideName(side) {
    return this.graph.isDiff ? ['After: ', 'Before: '][side] : '';
  }

  colourOf({label, amount}) {
    if (label.matches) return MATCH_COLOUR;
    if (!this.graph.isDiff) {
      label.colour = label.colour || kindColour(label.kind, label.name);
      return label.colour;
    }
    const byShare = element('measure').value === 'share';
    const [after, before] = amount.map((size, side) => (byShare ? this.share(size, side) : size));
    return changeColour((after - before) / (Math.max(after, before) || 1));
  }

  hover(event, node) {
    const tooltip = element('tooltip');
    tooltip.hidden = !node;
    element('canvas').style.cursor = node ? 'pointer' : '';
    if (!node) return;
    const {name, image, kind} = node.label;
    const costs = this.graph.sides.map((_, side) => {
      const samples = node.samples(side).toLocaleString('en-US');
      return `${this.sideName(side)}${this.describe(node.amount[side], side)} ` +
          `in ${samples} samples; self ${this.describe(node.self(side), side)}`;
    });
    const lines = [name, kind === 'inlined' ? `inlined, in ${image}` : image, ...costs.reverse()];
    tooltip.replaceChildren(...lines.map((line) => textElement('div', line)));
    // Measured at the left edge, where it has all the room that it wants.
    tooltip.style.left = '0';
    const below = event.clientY + 18;
    const fits = below + tooltip.offsetHeight < window.innerHeight;
    const rightmost = window.innerWidth - tooltip.offsetWidth - 8;
    tooltip.style.top = `${fits ? below : Math.max(0, event.clientY - tooltip.offsetHeight - 8)}px`;
    tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, rightmost))}px`;
  }
}
