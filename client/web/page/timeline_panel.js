// The charts with the ranges that are picked on them, by pointer or by key.
/* global StackedChart, OTHERS_COLOUR, button, element, formatClock, formatRange, formatValue, row,
   swatch, textElement */
/* exported TimelinePanel */
'use strict';

const SHORTEST_DRAG = 4;
const NARROWEST_MARK = 44;
const MAX_MARKS_IN_TIP = 5;

class TimelinePanel {
  constructor(view) {
    this.view = view;
    this.model = null;
    this.charts = [new StackedChart(element('upper')), new StackedChart(element('lower'))];
    // While the pointer is down: {key, x, range}.
    this.drag = null;
    this.picksBase = false;
    const on = (type, handler) => element('plot').addEventListener(type, handler);
    on('pointerdown', (event) => this.startDrag(event));
    on('pointermove', (event) => this.move(event));
    on('pointerup', () => this.endDrag());
    on('pointercancel', () => this.cancel());
    on('pointerleave', () => this.hideTip());
    element('charts').addEventListener('keydown', (event) => this.press(event));
    new ResizeObserver(() => this.paint()).observe(element('charts'));
    matchMedia('(prefers-color-scheme: dark)').addEventListener('change', () => this.paint());
  }

  show(model) {
    this.model = model;
    const hasTwo = model.charts.length > 1;
    element('timeline').classList.toggle('two', hasTwo);
    element('lower').hidden = element('lower-metric').hidden = !hasTwo;
    this.paint();
  }

  paint() {
    const {model} = this;
    if (!model || element('charts').clientWidth === 0) return;
    const last = model.charts.length - 1;
    model.charts.forEach((_, index) => this.charts[index].show(model, index, index === last));
    const area = this.charts[last].graph.getArea();
    Object.assign(element('plot').style, {
      left: `${area.x}px`,
      width: `${area.w}px`,
      height: `${this.charts[last].holder.offsetTop + area.y + area.h}px`,
    });
    this.showMarks();
    this.showBands();
  }

  // From 0 to 1 within the timeline.
  placeOf(time) {
    const [since, until] = this.model.range;
    return (time - since) / (until - since);
  }

  timeAt(x) {
    const {left, width} = element('plot').getBoundingClientRect();
    const [since, until] = this.model.range;
    return since + (until - since) * Math.min(1, Math.max(0, (x - left) / width));
  }

  showBands() {
    for (const [key, id] of [['select', 'selection-band'], ['base', 'base-band']]) {
      const isDragged = this.drag && this.drag.key === key && this.drag.range;
      const range = isDragged ? this.drag.range : this.view.range(key);
      element(id).hidden = !range;
      if (!range) continue;
      const [left, right] = range.map((time) => Math.min(2, Math.max(-1, this.placeOf(time))));
      element(id).style.left = `${100 * left}%`;
      element(id).style.width = `${100 * (right - left)}%`;
    }
    element('plot').classList.toggle('comparing', !element('base-band').hidden);
    const isPlain = !this.view.range('select') && !this.view.range('base');
    element('hint').classList.toggle('asking', this.picksBase);
    element('hint').textContent = this.picksBase ? 'Drag the range to compare with' :
                                  isPlain ? 'Drag across the chart to pick a range' : '';
  }

  // Marks that would overlap share one button, which selects the time that led up to them.
  showMarks() {
    const {model} = this;
    const width = element('plot').clientWidth;
    const clusters = [];
    for (const mark of model.marks) {
      const x = Math.min(width - 20, Math.max(20, width * this.placeOf(mark.time)));
      const last = clusters[clusters.length - 1];
      if (last && x - last.x < NARROWEST_MARK) last.marks.push(mark);
      else clusters.push({x, marks: [mark]});
    }
    element('marks').replaceChildren(...clusters.map(({x, marks}) => {
      const until = model.timeOf(model.indexOf(marks[marks.length - 1].time) + 1);
      const select = [marks[0].time - 10 * model.step, until].map((time) => model.snap(time));
      const made = button(marks.length > 1 ? `OOM ${marks.length}` : 'OOM',
          () => this.view.go({select}));
      made.title = marks.map(({time, text}) => `${formatClock(time, 1e6)} ${text}`).join('\n');
      made.style.left = `${x}px`;
      return made;
    }));
  }

  askForBase() {
    this.picksBase = true;
    this.showBands();
  }

  startDrag(event) {
    if (event.button !== 0 || event.target.closest('button')) return;
    element('plot').setPointerCapture(event.pointerId);
    const key = event.shiftKey || this.picksBase ? 'base' : 'select';
    this.drag = {key, x: event.clientX, range: null};
  }

  move(event) {
    const {drag, model} = this;
    if (drag && (drag.range || Math.abs(event.clientX - drag.x) >= SHORTEST_DRAG)) {
      const times = [drag.x, event.clientX].map((x) => this.timeAt(x)).sort((a, b) => a - b);
      drag.range = times.map((time) => model.snap(time));
      if (drag.range[0] === drag.range[1]) {
        const index = model.indexOf(times[0]);
        drag.range = [model.timeOf(index), model.timeOf(index + 1)];
      }
      this.showBands();
    }
    if (event.target.closest('button')) this.hideTip();
    else this.showTip(event);
  }

  // A click without a drag clears the range.
  endDrag() {
    if (!this.drag) return;
    const {key, range} = this.drag;
    this.drag = null;
    this.picksBase = false;
    this.hideTip();
    this.view.go({[key]: range});
    this.showBands();
  }

  // Returns whether there was anything to cancel.
  cancel() {
    if (!this.drag && !this.picksBase) return false;
    this.drag = null;
    this.picksBase = false;
    this.showBands();
    return true;
  }

  press(event) {
    const direction = {ArrowLeft: -1, ArrowRight: 1}[event.key];
    if (!direction || event.altKey || event.target !== element('charts')) return;
    event.preventDefault();
    const {model} = this;
    const [first, last] = model.range;
    const stride = model.step * Math.ceil(model.covered.length / 40);
    const key = this.picksBase ? 'base' : 'select';
    let range = this.view.range(key);
    if (!range) {
      range = direction > 0 ? [first, first + 4 * stride] : [last - 4 * stride, last];
    } else if (event.shiftKey) {
      range = [range[0], range[1] + direction * stride];
    } else {
      const room = direction > 0 ? last - range[1] : range[0] - first;
      const shift = direction * Math.min(stride, room);
      range = range.map((time) => time + shift);
    }
    range = range.map((time) => model.snap(time));
    if (range[0] < range[1]) this.view.go({[key]: range}, event.repeat);
  }

  hideTip() {
    element('chart-tip').hidden = element('cursor').hidden = true;
  }

  showTip(event) {
    const {model, drag} = this;
    const tip = element('chart-tip');
    const time = this.timeAt(event.clientX);
    const index = Math.min(model.covered.length - 1, model.indexOf(time));
    const isDragging = drag && drag.range;
    const range = isDragging ? drag.range : [model.timeOf(index), model.timeOf(index + 1)];
    tip.replaceChildren(
        textElement('b', formatRange(range)), ...(isDragging ? [] : this.detailsAt(index)));
    tip.hidden = element('cursor').hidden = false;
    element('cursor').style.left = `${100 * this.placeOf(time)}%`;
    tip.style.left = '0';
    const fits = event.clientX + 16 + tip.offsetWidth < window.innerWidth;
    tip.style.left = `${event.clientX + (fits ? 16 : -16 - tip.offsetWidth)}px`;
    tip.style.top = `${event.clientY + 16}px`;
  }

  detailsAt(index) {
    const {model} = this;
    if (model.covered[index] === 0) return [textElement('p', 'No data was kept for this time.')];
    const layers = model.charts.map((_, chart) => model.layers(chart));
    const table = document.createElement('table');
    table.append(row('th', ['', ...model.charts.map(({heading}) => heading)]));
    layers[0].forEach(({group}, layer) => {
      const values = layers.map((chart) => chart[layer].values[index]);
      if (values.every((value) => value === 0)) return;
      table.append(row('td', [
        [swatch(group ? group.colour : OTHERS_COLOUR), group ? model.nameOf(group) : 'others'],
        ...values.map((value, chart) => formatValue(value, model.charts[chart].unit))]));
    });
    const lines = model.marks.filter(({time}) => model.indexOf(time) === index)
        .slice(0, MAX_MARKS_IN_TIP).map(({text}) => text);
    if (model.covered[index] < 0.99) {
      lines.push(`${Math.round(100 * model.covered[index])}% of this time is on record.`);
    }
    return [table.rows.length > 1 ? table : textElement('p', 'Idle'),
      ...lines.map((line) => textElement('p', line))];
  }
}
