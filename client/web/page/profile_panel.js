// The flame graph of the chosen range, and its top functions.
/* global FlamePage, button, element, formatAmount, replaceKeepingFocus, row, textElement */
/* exported ProfilePanel */
'use strict';

const MAX_FUNCTIONS_SHOWN = 100;

// A flame graph whose search, direction and zoom are part of the view.
class ViewedFlame extends FlamePage {
  // Both are undefined while the base class is being constructed.
  attach(view, onChange) {
    this.view = view;
    this.onChange = onChange;
    // The parts above it come and go.
    new ResizeObserver(() => this.canvas.paint()).observe(element('scroller'));
  }

  // Keeps the place in the graph, as far as the new one has it.
  showGraph(graph) {
    const {view} = this;
    const {scrollTop} = element('scroller');
    this.view = null;
    element('search').value = view.get('search') || '';
    if (graph) this.load({graphs: [graph], inverted: view.get('invert') === '1'});
    else if (this.inverted !== (view.get('invert') === '1')) this.invert();
    let node = this.root;
    for (const name of (view.get('zoom') || '').split('\n')) {
      const isNext = (child) => child.label.name === name && child.amount[this.side] > 0;
      const next = node.children().find(isNext);
      if (!next) break;
      node = next;
    }
    this.zoom(node);
    this.search();
    element('scroller').scrollTop = scrollTop;
    this.view = view;
  }

  zoom(node) {
    super.zoom(node);
    if (!this.view) return;
    const names = [];
    for (let at = node; at.parent; at = at.parent) names.unshift(at.label.name);
    this.view.note({zoom: names.join('\n') || null, invert: this.inverted ? 1 : null});
  }

  search() {
    super.search();
    if (!this.view) return;
    this.view.note({search: element('search').value || null});
    this.onChange();
  }
}

// The search that finds a function and no other.
const searchFor = (name) => `^${name.replace(/[\\^$.*+?()[\]{}|]/g, '\\$&')}$`;

class ProfilePanel {
  constructor(view) {
    this.view = view;
    this.flame = null;
    this.data = null;
    this.sortsByTotal = false;
    element('measure').addEventListener('change', () => this.showFunctions());
  }

  // `data` is as profile_json.cc writes it.
  show(data) {
    const lengthsMatched = this.data && this.data.lengthsMatch;
    this.data = data;
    if (!this.flame) {
      this.flame = new ViewedFlame({graphs: [data.graph], inverted: false});
      this.flame.attach(this.view, () => this.markChosen());
      element('title').textContent = element('title').title = 'Flame graph';
      element('search').placeholder = 'Search (/)';
    }
    // A longer range has more of everything, so only shares tell what changed.
    if (data.lengthsMatch !== lengthsMatched) {
      element('measure').value = data.lengthsMatch ? 'amount' : 'share';
    }
    this.flame.showGraph(data.graph);
    const summary = element('summary');
    const words = (side) => [side.summary, ...side.caveats, ...data.caveats].join('; ');
    summary.textContent = data.graph.sides.map((side, i) => this.flame.sideName(i) + words(side))
        .reverse().join('\n');
    summary.title = summary.textContent;
    this.showFunctions();
  }

  // For a change of the view that needs no new data.
  refresh() {
    if (!this.flame) return;
    this.flame.showGraph(null);
    this.markChosen();
  }

  showFunctions() {
    const isDiff = this.data.totals.length > 1;
    const [head, rows] = isDiff ? this.changeRows() : this.costRows();
    element('functions').classList.toggle('changes', isDiff);
    element('functions-title').textContent = isDiff ? 'Largest changes' : 'Top functions';
    replaceKeepingFocus(element('functions-head'), [head]);
    replaceKeepingFocus(element('functions-body'), rows);
    this.markChosen();
  }

  percent(amount, side) {
    return 100 * amount / (this.data.totals[side] || 1);
  }

  amountText(amount) {
    if (amount === 0) return '0';
    return this.data.graph.sides[0].isTime ? formatAmount(amount, true) :
        amount.toLocaleString('en-US', {notation: 'compact'});
  }

  costRows() {
    const sorter = (text, byTotal) => button(text, () => {
      this.sortsByTotal = byTotal;
      this.showFunctions();
    });
    const head = row('th', ['Function', sorter('Self', false), sorter('Total', true)]);
    head.cells[1].title = 'In its own code';
    head.cells[2].title = 'With all that it called';
    head.cells[this.sortsByTotal ? 2 : 1].setAttribute('aria-sort', 'descending');
    const key = this.sortsByTotal ? 'total' : 'self';
    const top = [...this.data.functions].sort((a, b) => b[key][0] - a[key][0]);
    return [head, top.slice(0, MAX_FUNCTIONS_SHOWN).map((entry) => {
      const amounts = [entry.self[0], entry.total[0]];
      const made = this.functionRow(entry, amounts.map((a) => `${this.percent(a, 0).toFixed(1)}%`));
      amounts.forEach((amount, index) => (made.cells[index + 1].title = this.amountText(amount)));
      made.cells[0].className = 'bar';
      made.cells[0].style.setProperty('--share', `${100 * entry[key][0] / top[0][key][0]}%`);
      return made;
    })];
  }

  changeRows() {
    const byShare = element('measure').value === 'share';
    const size = ({self}, side) => (byShare ? this.percent(self[side], side) : self[side]);
    const text = (value) => (byShare ? `${value.toFixed(1)}%` : this.amountText(value));
    const change = (entry) => size(entry, 0) - size(entry, 1);
    const top = this.data.functions.filter(({self}) => self[0] + self[1] > 0)
        .sort((a, b) => Math.abs(change(b)) - Math.abs(change(a)));
    const head = row('th', ['Function, by self', 'Before', 'Change']);
    head.cells[2].setAttribute('aria-sort', 'descending');
    return [head, top.slice(0, MAX_FUNCTIONS_SHOWN).map((entry) => {
      const sign = ['−', '', '+'][Math.sign(change(entry)) + 1];
      const made =
          this.functionRow(entry, [text(size(entry, 1)), sign + text(Math.abs(change(entry)))]);
      if (sign) made.cells[2].className = sign === '+' ? 'more' : 'less';
      made.cells[2].title = `After: ${text(size(entry, 0))}`;
      return made;
    })];
  }

  // A click marks the function in the flame graph.
  functionRow({name, image}, cells) {
    const search = searchFor(name);
    const mark = () => {
      element('search').value = element('search').value === search ? '' : search;
      this.flame.search();
    };
    const where = textElement('small', name.includes(`${image}+`) ? '' : image);
    const made = row('td', [button([name, where], mark), ...cells]);
    made.cells[0].title = `${name}\n${image}`;
    made.dataset.search = search;
    return made;
  }

  markChosen() {
    for (const made of element('functions-body').rows) {
      made.classList.toggle('chosen', made.dataset.search === element('search').value);
    }
  }
}
