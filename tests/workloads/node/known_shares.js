// usage: node known_shares.js CPU_SECONDS [worker]
// Spends 70, 20 and 10% of its time in three functions, which are small enough to be inlined.
'use strict';
const fs = require('fs');
const {Worker, isMainThread} = require('worker_threads');

// In sixteenths. Rounds of one length could keep step with the sampling.
let scale = 16;

// Each step waits for the last, so every copy of the loop runs at the same speed.
function spin(steps, x) {
  for (let i = 0; i < steps; i++) x = Math.imul(Math.imul(x, x) + i, x) & 0xfffffff;
  return x;
}

function seventy(x) {
  return spin(7000 * scale >> 4, x);
}

function twenty(x) {
  return spin(2000 * scale >> 4, x);
}

function ten(x) {
  return spin(1000 * scale >> 4, x);
}

function round(x) {
  x = seventy(x);
  x = twenty(x);
  return ten(x);
}

function run(seconds) {
  const start = process.cpuUsage();
  for (let x = 1; process.cpuUsage(start).user < seconds * 1e6;) {
    scale = 8 + Math.floor(16 * Math.random());
    for (let i = 0; i < 50; i++) x = round(x);
  }
}

if (process.env.WORKLOAD_GATE) {
  run(0.1);
  fs.writeSync(1, 'ready\n');
  fs.readSync(0, Buffer.alloc(1));
}
if (isMainThread && process.argv[3] === 'worker') {
  new Worker(__filename, {argv: process.argv.slice(2)});
} else {
  run(Number(process.argv[2]));
}
