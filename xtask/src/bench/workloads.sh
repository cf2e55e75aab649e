#!/bin/sh
# Runs one workload of the benchmarks. Each but `busy` does a fixed amount of work, so that its time shows a slowdown.
set -e
case "$1" in
prepare) gcc -O2 -g -fomit-frame-pointer -o c-chain "$PROGRAMS/bench/chain.c" ;;
redis)
    redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    redis-benchmark -s redis.sock -q -n 1000000 -P 8 -r 10000 -t set,get,lpush,sadd >/dev/null
    redis-cli -s redis.sock shutdown
    wait
    ;;
python) /usr/bin/python3 "$PROGRAMS/bench/service.py" ;;
rustc) rustc -O --edition 2024 -C codegen-units=1 "$PROGRAMS/stacks/collections.rs" ;;
storm) for _ in $(seq 6000); do /bin/true; done ;;
c-chain) ./c-chain ;;
python-chain) /usr/bin/python3 "$PROGRAMS/bench/chain.py" ;;
busy)
    # Until it is stopped: redis with its client, and a Python service for each of the $2 cores but one.
    for _ in $(seq 2 "$2"); do /usr/bin/python3 "$PROGRAMS/bench/service.py" 1000000000 & done
    redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    redis-benchmark -s redis.sock -q -l -n 100000 -P 8 -r 10000 -t set,get,hset,sadd >/dev/null
    ;;
esac
