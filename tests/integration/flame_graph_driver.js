// Added to a flame graph's page by flame_graph_test.cc. It acts as a user does, through events, and
// knows only what is painted and what the page says.
/* exported drive */
'use strict';

const painted = [];
const {fillRect, fillText} = CanvasRenderingContext2D.prototype;
const context = document.getElementById('canvas').getContext('2d');
context.fillRect = (x, y, width, height) => {
  painted.push({x, y, width, colour: context.fillStyle, text: ''});
  fillRect.call(context, x, y, width, height);
};
context.fillText = (text, x, y) => {
  Object.assign(painted[painted.length - 1], {text, textWidth: context.measureText(text).width});
  fillText.call(context, text, x, y);
};
// Every painting starts by setting the scale.
context.scale = () => painted.splice(0);

function pointAt(type, name) {
  const box = painted.find(({text}) => text === name);
  const {left, top} = context.canvas.getBoundingClientRect();
  const place = {clientX: left + box.x + box.width / 2, clientY: top + box.y + 5};
  context.canvas.dispatchEvent(new MouseEvent(type, place));
}

function setValue(id, type, value) {
  document.getElementById(id).value = value;
  document.getElementById(id).dispatchEvent(new Event(type));
}

const ACTIONS = {
  look: () => window.dispatchEvent(new Event('resize')),
  zoom: (name) => pointAt('click', name),
  hover: (name) => pointAt('mousemove', name),
  press: (id) => document.getElementById(id).click(),
  key: (key) => document.dispatchEvent(new KeyboardEvent('keydown', {key})),
  search: (text) => setValue('search', 'input', text),
  widths: (side) => setValue('width', 'change', side),
  colours: (measure) => setValue('measure', 'change', measure),
};

// Runs each [action, argument], and returns what was to be seen after each.
function drive(steps) {
  const loadMs = performance.now();
  return steps.map(([action, argument]) => {
    const start = performance.now();
    ACTIONS[action](argument);
    const view = {ms: performance.now() - start, loadMs, boxes: {}};
    for (const box of painted.filter(({text}) => text)) {
      view.boxes[box.text] = {
        share: box.width / context.canvas.clientWidth,
        row: box.y / 18,
        colour: box.colour,
        fits: box.textWidth <= box.width,
      };
    }
    for (const id of ['title', 'summary', 'legend', 'matched', 'tooltip']) {
      view[id] = document.getElementById(id).textContent;
    }
    view.boldElements = document.getElementsByTagName('b').length;
    return view;
  });
}
