// Compiles copies of one script that differ only in a number in their names, has each optimized and deoptimized, and
// collects it. So each takes the addresses of one before it. The path to a copy spells its number in calls of `zero` and
// `one`, highest bit first, and so a stale name shows.
const BITS = 10;
const [seconds, turns] = process.argv.slice(2).map(Number);
let sink = 0;

function compile(number) {
  const id = String(number).padStart(4, "0");
  return new Function(`
    function inner${id}(seed, turn) {
      if (turn % 700 === 699) seed += String(seed).length;
      for (let i = 0; i < 600; i++) seed = (seed + i * i) % 1000003;
      return seed;
    }
    return function outer${id}(seed, turn) { return inner${id}(seed, turn) + 1; };`)();
}

function zero(number, bit, copy) {
  spell(number, bit, copy);
}

function one(number, bit, copy) {
  spell(number, bit, copy);
}

function spell(number, bit, copy) {
  if (bit > 0) ((number >> (bit - 1)) & 1 ? one : zero)(number, bit - 1, copy);
  else for (let turn = 0; turn < turns; turn++) sink = copy(sink, turn);
}

for (let copies = 1, end = Date.now() + 1000 * seconds; Date.now() < end; copies++) {
  spell(copies % (1 << BITS), BITS, compile(copies % (1 << BITS)));
  globalThis.gc();
}
