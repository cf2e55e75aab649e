// Known call chains. The arguments are seconds of CPU time, and the functions below to run for that long each.
const { Worker, isMainThread } = require("node:worker_threads");

let sink = 0;
let addon;

function leaf(seed) {
  for (let i = 0; i < 20000; i++) seed = (seed + i * i) % 1000003; // line: leaf
  return seed;
}

function middle(seed) {
  return leaf(seed) + 1; // line: middle
}

function recurse(depth) {
  return depth === 0 ? addon.call(middle) : recurse(depth - 1) + 1;
}

class Thing {
  constructor() {
    this.value = middle(sink);
  }
}

// A module whose function `run` calls its import.
const WASM = "0061736d01000000010401600000020701016101620000030201000707010372756e00010a0601040010000b";
const wasm = new WebAssembly.Instance(new WebAssembly.Module(Buffer.from(WASM, "hex")), { a: { b: imported } });

function imported() {
  sink = middle(sink);
}

const shapes = {
  inlined() {
    sink = middle(sink); // line: inlined
  },
  callback() {
    [1, 2].forEach(() => (sink = middle(sink)));
  },
  // Each closure is new, runs once, and is soon collected.
  closures() {
    const garbage = new Array(20000).fill(sink);
    (function fresh() {
      sink = middle(garbage[0]);
    })();
  },
  construct() {
    sink = new Thing().value;
  },
  native() {
    sink = addon.call(middle);
  },
  deep() {
    sink = recurse(2000);
  },
  regexp() {
    sink += /(a+)+b/.test("a".repeat(16));
  },
  webAssembly() {
    wasm.exports.run();
  },
  // The process ends at once, so only code that was sampled before has names.
  crash() {
    for (let i = 0; i < 2000; i++) sink = middle(sink);
    addon.fault();
  },
  hog() {
    for (const kept = []; ; sink = middle(sink)) kept.push(Buffer.alloc(1 << 16, 1));
  },
  wait() {
    require("node:fs").writeSync(1, "ready\n");
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0);
  },
};

function main(seconds, ...names) {
  if (require("node:fs").existsSync("addon.node")) addon = require(`${process.cwd()}/addon.node`);
  for (const name of names) {
    if (name === "worker") {
      new Worker(__filename, { argv: [seconds, "inlined"] });
      continue;
    }
    const end = process.cpuUsage().user + 1e6 * seconds;
    while (process.cpuUsage().user < end) for (let i = 0; i < 20; i++) shapes[name]();
  }
}

function work(...parameters) {
  main(...parameters);
  // A worker's code is freed when it ends, and its last samples may not have been read yet.
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 500);
}

(isMainThread ? main : work)(...process.argv.slice(2));
