// usage: node --require gate.js SCRIPT...
// Runs `warmUp` before the script and `linger` after it, each until the working directory has a
// file of that name. A test makes it once it has seen the function, and so everything before it.
'use strict';
const fs = require('fs');

// Gives each kind of source something to see.
function idle() {
  for (const end = Date.now() + 3; Date.now() < end;);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 3);
  return process.ppid;
}

function warmUp() {
  while (!fs.existsSync('warmUp')) idle();
}

function linger() {
  while (!fs.existsSync('linger')) idle();
}

warmUp();
process.on('exit', linger);
