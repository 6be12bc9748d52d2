// One metric of a timeline, stacked by group. dygraphs writes its labels as markup, so it is given
// only numbers, and never a name.
/* global Dygraph, formatClock, formatDay, formatTick */
/* exported StackedChart */
'use strict';

// Its legend sets styles in a way that the page's content policy forbids.
Dygraph.PLUGINS = [Dygraph.Plugins.Axes, Dygraph.Plugins.Grid];

const AXIS_WIDTH = 58;
const TIME_LABEL_WIDTH = 76;
const themeColour = (name) => getComputedStyle(document.body).getPropertyValue(name).trim();

class StackedChart {
  constructor(holder) {
    this.holder = holder;
    this.canvas = holder.appendChild(document.createElement('div'));
    this.graph = null;
  }

  // `chart` is an index into the model's charts.
  show(model, chart, hasTimeAxis) {
    const {unit} = model.charts[chart];
    // dygraphs stacks from the last series up.
    const layers = model.layers(chart).reverse();
    const rows = model.covered.map(
        (_, index) => [model.timeOf(index) / 1000, ...layers.map(({values}) => values[index])]);
    const highest = Math.max(...rows.map((cells) => cells.slice(1).reduce((a, b) => a + b)));
    const options = {
      labels: ['time', ...layers.map((_, index) => `layer ${index}`)],
      colors: layers.map(({colour}) => colour),
      dateWindow: model.range.map((time) => time / 1000),
      valueRange: [0, highest > 0 ? 1.15 * highest : unit === 'share' ? 0.01 : 1],
      stackedGraph: true,
      plotter: (event) => StackedChart.paintBars(event, model),
      underlayCallback: (context, area, graph) => {
        StackedChart.paintGaps(context, area, graph, model);
      },
      interactionModel: {},
      highlightCircleSize: 0,
      rightGap: 0,
      gridLineColor: themeColour('--line'),
      axisLineColor: 'transparent',
      axisLabelFontSize: 11,
      axes: {
        x: {
          drawAxis: hasTimeAxis,
          drawGrid: false,
          pixelsPerLabel: 100,
          axisLabelWidth: TIME_LABEL_WIDTH,
          ticker: (...given) => StackedChart.timeTicks(...given),
        },
        y: {
          axisLabelWidth: AXIS_WIDTH,
          ticker: (low, high, pixels) => StackedChart.valueTicks(high, pixels, unit),
        },
      },
    };
    if (this.graph) this.graph.destroy();
    this.canvas.style.width = `${this.holder.clientWidth}px`;
    this.canvas.style.height = `${this.holder.clientHeight}px`;
    this.graph = new Dygraph(this.canvas, rows, options);
  }

  static timeTicks(low, high, pixels, options, graph) {
    const plain = (name) => (name === 'axisLabelFormatter' ? () => '' : options(name));
    const times = Dygraph.dateTicker(low, high, pixels, plain, graph).map(({v}) => 1000 * v);
    const step = times.length > 1 ? times[1] - times[0] : 1000 * (high - low);
    // A label at the very edge would be pushed off its place.
    const margin = TIME_LABEL_WIDTH / 2 * (high - low) / pixels;
    return times.filter((time) => time / 1000 < high - margin).map((time) => {
      const isDay = new Date(time / 1000).setHours(0, 0, 0, 0) === time / 1000;
      return {v: time / 1000, label: isDay ? formatDay(time) : formatClock(time, step)};
    });
  }

  static valueTicks(high, pixels, unit) {
    const least = high / Math.max(1.5, pixels / 24);
    const power = unit.startsWith('bytes') ? 2 ** Math.floor(Math.log2(least)) :
                                             10 ** Math.floor(Math.log10(least));
    const step = power * [1, 2, 5, 10].find((times) => times * power >= least);
    const ticks = [];
    for (let index = 0; index * step < high * (1 - 6 / pixels); index++) {
      ticks.push({v: index * step, label: index > 0 ? formatTick(index * step, unit) : ''});
    }
    return ticks;
  }

  // Each bar is on whole pixels, so that neighbours meet with no seam.
  static paintBars({drawingContext: context, dygraph, points, color}, model) {
    const pixel = (position) => Math.round(position * devicePixelRatio) / devicePixelRatio;
    const edge = (index) => pixel(dygraph.toDomXCoord(model.timeOf(index) / 1000));
    context.fillStyle = color;
    for (const {idx, yval, yval_stacked: top} of points) {
      const [y, bottom] = [top, top - yval].map((value) => pixel(dygraph.toDomYCoord(value)));
      context.fillRect(edge(idx), y, edge(idx + 1) - edge(idx), bottom - y);
    }
  }

  // Hatched, so that time with no data cannot pass for idle time.
  static paintGaps(context, area, graph, model) {
    for (const {since, until, isPartial} of model.gaps()) {
      const [left, right] = [since, until].map((time) => graph.toDomXCoord(time / 1000));
      context.save();
      context.beginPath();
      context.rect(left, area.y, right - left, area.h);
      context.clip();
      context.beginPath();
      context.strokeStyle = themeColour('--hatch');
      for (let x = 0; x < area.x + area.w + area.h; x += isPartial ? 16 : 8) {
        context.moveTo(x, area.y);
        context.lineTo(x - area.h, area.y + area.h);
      }
      context.stroke();
      if (!isPartial && right - left > 80 && area.h > 70) {
        const [x, y] = [(left + right) / 2, area.y + area.h / 2];
        context.fillStyle = themeColour('--paper');
        context.fillRect(x - 32, y - 10, 64, 20);
        context.fillStyle = themeColour('--faint');
        context.font = '12px system-ui, sans-serif';
        context.textAlign = 'center';
        context.textBaseline = 'middle';
        context.fillText('No data', x, y);
      }
      context.restore();
    }
  }
}
