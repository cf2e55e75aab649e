#!/bin/sh
# Runs one workload of the cost benchmark. Each does a fixed amount of work, so that its time shows a slowdown.
set -e
case "$1" in
redis)
    redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    redis-benchmark -s redis.sock -q -n 1200000 -P 8 -r 10000 -t set,get,lpush,sadd >/dev/null
    redis-cli -s redis.sock shutdown
    wait
    ;;
python)
    /usr/bin/python3 -c '
import json, re
def handle(request):
    body = json.loads(request)
    return json.dumps({"words": sorted(re.findall(r"\w+", body["text"]), key=lambda word: word.lower())})
for n in range(250000):
    handle(json.dumps({"id": n, "text": "The quick brown Fox jumps over the lazy Dog " * 4}))'
    ;;
rustc) rustc -O --edition 2024 -C codegen-units=1 "$PROGRAMS/stacks/collections.rs" ;;
storm) for _ in $(seq 4000); do /bin/true; done ;;
esac
