// One chain of short calls, so that most samples are in prologues, epilogues and builtins. It never ends.
const kept = { sum: 0 };

function fifth(seed) {
  kept.last = { seed };
  return /a+b/.test("aab") ? seed & 3 : 0;
}

class Fourth {
  constructor(seed) {
    this.value = fifth(seed, "more arguments than it takes");
  }
}

function third(seed) {
  return new Fourth(seed).value + 1;
}

function second(seed) {
  return [seed].map(third)[0];
}

function first(seed) {
  return second(seed) + 1;
}

function main() {
  for (let turn = 0; ; turn++) {
    kept.sum = first(turn & 1023);
    if (turn === 100000) require("node:fs").writeSync(1, "ready\n");
  }
}

main();
