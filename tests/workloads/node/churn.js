// usage: node --expose-gc --allow-natives-syntax churn.js
// Compiles, runs and frees functions of one size, so that they take each other's addresses. Script
// N is gen_N.js, in which outer_N calls inner_N. Its caller is caller_K, where K is N modulo 7.
'use strict';
const vm = require('vm');

const callers = [0, 1, 2, 3, 4, 5, 6].map((k) => vm.runInThisContext(`
    (function caller_${k}(f, steps) { %NeverOptimizeFunction(caller_${k}); return f(steps); })`));

function runScript(n) {
  const outer = vm.runInThisContext(`(() => {
      function inner_${n}(i) { let x = 1; while (i--) x = (x * 31 + i) & 0xffff; return x; }
      function outer_${n}(steps) { return inner_${n}(steps) + 1; }
      if (${n % 2}) {
        %PrepareFunctionForOptimization(inner_${n});
        %PrepareFunctionForOptimization(outer_${n});
        outer_${n}(5);
        %OptimizeFunctionOnNextCall(outer_${n});
      }
      return outer_${n};
    })()`, {filename: `gen_${n}.js`});
  callers[n % 7](outer, n % 2 ? 3e6 : 3e5);
}

for (let n = 10000; ; n++) {
  runScript(n);
  if (n % 3 === 0) global.gc();
}
