// Works under 40 frames in all, as chain.c does. About 24 of them are Node's own.
let sink = 0;

function leaf() {
  for (let i = 0; i < 100000; i++) sink = (sink + i) % 7;
}

function ping(depth) {
  if (depth > 0) pong(depth - 1);
  else leaf();
}

function pong(depth) {
  if (depth > 0) ping(depth - 1);
  else leaf();
}

for (;;) ping(14);
