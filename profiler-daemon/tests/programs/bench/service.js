// An HTTP server that its own client calls, with a pause of the given milliseconds between requests.
const http = require("node:http");
const { setTimeout: sleep } = require("node:timers/promises");
const zlib = require("node:zlib");

function count(parts) {
  const groups = new Map();
  for (const part of parts) groups.set(part.padStart(4), (groups.get(part.padStart(4)) ?? 0) + 1);
  return Object.fromEntries(groups);
}

function answer(request, response) {
  const times = Array.from({ length: 200 }, () => new Date(Math.random() * 2e12).toISOString());
  response.setHeader("content-encoding", "gzip");
  response.end(zlib.gzipSync(JSON.stringify(count(times.flatMap((time) => time.split(/[-:TZ.]+/))))));
}

const server = http.createServer(answer).listen(0, "127.0.0.1", async () => {
  const pause = Number(process.argv[2]);
  for (;;) {
    await (await fetch(`http://127.0.0.1:${server.address().port}/`)).json();
    if (pause > 0) await sleep(pause);
  }
});
