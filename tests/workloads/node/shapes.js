// usage: node shapes.js CPU_SECONDS SHAPE...
// Runs each of the functions in `shapes` for that long.
'use strict';
const fs = require('fs');
const zlib = require('zlib');

const text = Array.from({length: 20000}, (_, i) => i * i).join(' ');
let kept = [];

function compress() {
  zlib.deflateSync(text);
}

function descend(depth) {
  if (depth > 0) return descend(depth - 1) + 1;
  let sum = 0;
  for (let i = 0; i < 1e6; i++) sum ^= i;
  return sum;
}

const shapes = {
  // JavaScript, a builtin, JavaScript, then native code.
  mixed() {
    [1].forEach(compress);
  },
  match() {
    /(\d+ )+x/.test(text.slice(0, 3000));
  },
  // Every closure is new, and the collector soon moves or frees it.
  closures() {
    kept = [1, 2, 3].map(function young() {
      return Array.from({length: 2000}, (_, i) => ({i, kept: kept.length}));
    });
  },
  deep() {
    descend(300);
  },
  größe() {
    descend(0);
  },
  nap() {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 0.1);
  },
  probe() {
    descend(0);
    return process.ppid;
  },
  load() {
    try {
      process.dlopen({exports: {}}, process.env.ADDON);
    } catch (error) {
      // It is no addon, which Node finds out only after it has run.
    }
  },
  block() {
    fs.writeSync(1, 'ready\n');
    fs.readSync(0, Buffer.alloc(1));
  },
};

function repeat(shape, seconds) {
  const start = process.cpuUsage();
  const used = () => Object.values(process.cpuUsage(start)).reduce((a, b) => a + b);
  do shape(); while (used() < seconds * 1e6);
}

for (const name of process.argv.slice(3)) repeat(shapes[name], Number(process.argv[2]));
