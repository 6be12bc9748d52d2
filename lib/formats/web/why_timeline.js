// A lane for each thread, with its waits. The data has `length` in nanoseconds; `lanes` of [name,
// birth, lifetime]; `waits` of [lane, start, end, state, sentence, the waker's lane or -1, whether
// it is idle]; and the `sentences`.
/* exported STATE_COLOURS, Timeline */
'use strict';

const STATE_COLOURS = {
  running: '#4cae6a',
  runqueue: '#e9c13c',
  throttled: '#e8862e',
  disk: '#9a6b42',
  memory: '#d56fb4',
  network: '#3f8fdc',
  pipe: '#41bcc4',
  lock: '#de4f4a',
  child: '#a9a2e0',
  sleep: '#9fb2c4',
  stopped: '#5c6570',
  other: '#8d8f6a',
  idle: matchMedia('(prefers-color-scheme: dark)').matches ? '#30353c' : '#dfe2e6',
};
const LANE_HEIGHT = 18;
const NAME_WIDTH = 170;
const AXIS_TICKS = 8;

class Timeline {
  constructor(canvas, data) {
    this.canvas = canvas;
    this.data = data;
    this.lanes = data.lanes.map(([name, born, lifetime]) => ({name, born, lifetime, waits: []}));
    for (const [lane, start, end, state, sentence, waker, isIdle] of data.waits) {
      this.lanes[lane].waits.push({lane, start, end, state, sentence, waker, isIdle});
    }
    this.chain = [];
    this.zoom(null);
  }

  // To a wait and a margin around it, or with null to everything.
  zoom(wait) {
    const margin = wait ? (wait.end - wait.start) * 2 : 0;
    this.from = wait ? Math.max(0, wait.start - margin) : 0;
    const to = wait ? Math.min(this.data.length, wait.end + margin) : this.data.length;
    this.to = Math.max(this.from + 1, to);
    this.paint();
  }

  x(time) {
    const part = Math.min(1, Math.max(0, (time - this.from) / (this.to - this.from)));
    return NAME_WIDTH + part * (this.width - NAME_WIDTH);
  }

  static y(lane) {
    return (lane + 1) * LANE_HEIGHT;
  }

  paint() {
    const {canvas} = this;
    const ratio = window.devicePixelRatio;
    const height = Timeline.y(this.lanes.length);
    this.width = canvas.parentNode.clientWidth;
    canvas.style.width = `${this.width}px`;
    canvas.style.height = `${height}px`;
    canvas.width = Math.round(this.width * ratio);
    canvas.height = Math.round(height * ratio);
    const context = canvas.getContext('2d');
    const ink = getComputedStyle(canvas).color;
    context.scale(ratio, ratio);
    context.font = '12px system-ui, sans-serif';
    context.textBaseline = 'middle';
    context.fillStyle = context.strokeStyle = ink;
    this.paintAxis(context);
    this.lanes.forEach((lane, index) => {
      context.fillStyle = ink;
      context.fillText(lane.name, 0, Timeline.y(index) + LANE_HEIGHT / 2, NAME_WIDTH - 8);
      this.paintStretch(context, index, lane.born, lane.born + lane.lifetime, 'running');
      for (const wait of lane.waits) {
        this.paintStretch(context, index, wait.start, wait.end, wait.isIdle ? 'idle' : wait.state);
      }
    });
    this.paintChain(context);
  }

  // At round times, with the digits that tell them apart however far it is zoomed in.
  paintAxis(context) {
    const least = Math.max(1, (this.to - this.from) / AXIS_TICKS);
    const power = 10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((times) => times * power >= least);
    const [size, unit] =
        [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([whole]) => this.to >= whole) || [1, 'ns'];
    const digits = Math.max(0, Math.ceil(Math.log10(size / step)));
    for (let time = Math.ceil(this.from / step) * step; time < this.to; time += step) {
      const text = time === 0 ? '0' : `${(time / size).toFixed(digits)} ${unit}`;
      if (this.x(time) + 4 + context.measureText(text).width > this.width) break;
      context.fillRect(this.x(time), 2, 1, LANE_HEIGHT - 4);
      context.fillText(text, this.x(time) + 4, LANE_HEIGHT / 2);
    }
  }

  paintStretch(context, lane, start, end, state) {
    context.fillStyle = STATE_COLOURS[state];
    context.fillRect(this.x(start), Timeline.y(lane), this.x(end) - this.x(start), LANE_HEIGHT - 2);
  }

  paintChain(context) {
    context.lineWidth = 1.5;
    for (const {lane, start, end, waker} of this.chain) {
      const x = this.x(end);
      context.strokeRect(this.x(start), Timeline.y(lane), x - this.x(start), LANE_HEIGHT - 2);
      if (waker < 0) continue;
      const y = Timeline.y(waker) + LANE_HEIGHT / 2 - 1;
      context.beginPath();
      context.arc(x, y, 3, 0, 2 * Math.PI);
      context.moveTo(x, y);
      context.lineTo(x, Timeline.y(lane) + LANE_HEIGHT / 2);
      context.stroke();
    }
  }

  // The wait under a mouse event, or null.
  waitAt(event) {
    const bounds = this.canvas.getBoundingClientRect();
    const x = event.clientX - bounds.left;
    const lane = this.lanes[Math.floor((event.clientY - bounds.top) / LANE_HEIGHT) - 1];
    const holds = (wait) => x > this.x(wait.start) && x <= this.x(wait.end);
    return (lane && lane.waits.find(holds)) || null;
  }

  // Marks a wait, its waker's longest wait in the meantime, and so on.
  select(first) {
    this.chain = [];
    for (let wait = first; wait && !this.chain.includes(wait);) {
      this.chain.push(wait);
      const {start, end, waker} = wait;
      const overlap = (other) => Math.min(end, other.end) - Math.max(start, other.start);
      wait = null;
      for (const other of waker < 0 ? [] : this.lanes[waker].waits) {
        if (overlap(other) > (wait ? overlap(wait) : 0)) wait = other;
      }
    }
    this.paint();
  }
}
