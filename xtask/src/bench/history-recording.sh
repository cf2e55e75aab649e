#!/bin/sh
# Records four real workloads into ./recording. It runs in PID and network namespaces of its own; $1 is profilerd.
set -eu
ip link set lo up
"$1" run --data-dir recording --frequency 1999 --log-level warn &
daemon=$!
until curl -sf --noproxy '*' -o /dev/null http://127.0.0.1:7460/readyz; do
    kill -0 $daemon
    sleep 0.1
done

printf '#include <regex>\nint main(int, char **v) { return std::regex_match(v[1], std::regex(v[2])); }\n' >source.cc
g++ -O2 -c source.cc

redis-server --save '' --port 0 --unixsocket redis.sock >/dev/null &
until [ -S redis.sock ]; do sleep 0.1; done
redis-benchmark -s redis.sock -q -n 40000 -r 10000 -t set,get,lpush,zadd,hset,lrange_100 >/dev/null

openssl speed -seconds 1 rsa2048 ecdsap256 >/dev/null 2>&1

/usr/bin/python3 -c '
import ast, inspect, json, pydoc, zlib
for _ in range(25):
    tree = ast.parse(inspect.getsource(pydoc))
    zlib.compress(json.dumps([ast.unparse(tree), ast.dump(tree)]).encode())'

kill $daemon
wait $daemon
