// A timeline as timeline_json.cc writes it, with a colour for each of its largest groups.
/* exported TimelineModel, OTHERS_COLOUR */
'use strict';

const GROUP_COLOURS = ['#4c86e8', '#f0913a', '#35b08a', '#a779e0', '#e5c144', '#e2679a', '#46b8d9',
  '#92bb4e', '#b4835c'];
const OTHERS_COLOUR = '#9aa4b2';
// Steps with less of their time on record are marked.
const WHOLLY_COVERED = 0.9;

class TimelineModel {
  // A group keeps the colour that it had in `previous`.
  constructor(data, previous) {
    Object.assign(this, data);
    const coloured = this.groups.filter((group) => !group.isRest).slice(0, GROUP_COLOURS.length);
    const before = previous && previous.by === this.by ? previous.groups : [];
    for (const group of coloured) {
      group.colour = (before.find(({value}) => value === group.value) || {}).colour;
    }
    const free = GROUP_COLOURS.filter((colour) => !coloured.some((one) => one.colour === colour));
    for (const group of coloured) group.colour = group.colour || free.shift();
  }

  timeOf(index) {
    return this.start + index * this.step;
  }

  indexOf(time) {
    return Math.floor((time - this.start) / this.step);
  }

  // The nearest edge of a step, or of the timeline.
  snap(time) {
    const edge = this.timeOf(Math.round((time - this.start) / this.step));
    return Math.min(this.range[1], Math.max(this.range[0], edge));
  }

  nameOf(group) {
    if (group.isRest) return group.value;
    return group.value === '' ? `(no ${this.by})` : group.value;
  }

  // A group's mean over the part of `range` that is on record, in the chart of that index.
  mean(group, chart, [since, until]) {
    let sum = 0;
    let weights = 0;
    group.values[chart].forEach((value, index) => {
      const overlap = Math.min(until, this.timeOf(index + 1)) - Math.max(since, this.timeOf(index));
      const weight = Math.max(0, overlap) * this.covered[index];
      sum += value * weight;
      weights += weight;
    });
    return weights > 0 ? sum / weights : 0;
  }

  // What a chart stacks, from the bottom: each coloured group, and then all the others as one.
  layers(chart) {
    const layers = this.groups.filter((group) => group.colour)
        .map((group) => ({group, colour: group.colour, values: group.values[chart]}));
    const others = this.groups.filter((group) => !group.colour);
    const sumAt = (index) => others.reduce((sum, group) => sum + group.values[chart][index], 0);
    return [...layers, {colour: OTHERS_COLOUR, values: this.covered.map((_, i) => sumAt(i))}];
  }

  // The runs of steps that lack data, as {since, until, isPartial}.
  gaps() {
    const gaps = [];
    this.covered.forEach((share, index) => {
      if (share >= WHOLLY_COVERED) return;
      const gap = {since: this.timeOf(index), until: this.timeOf(index + 1), isPartial: share > 0};
      const last = gaps[gaps.length - 1];
      if (last && last.until === gap.since && last.isPartial === gap.isPartial) {
        last.until = gap.until;
      } else {
        gaps.push(gap);
      }
    });
    return gaps;
  }
}
