#!/bin/sh
# Runs one workload of the benchmarks. Those that end do a fixed amount of work, so that their time shows a slowdown.
set -e
jdk=/usr/lib/jvm/java-17-openjdk-amd64/bin
dotnet=$PROGRAMS/../../../target/tools/dotnet10/lib/dotnet
case "$1" in
prepare-c) gcc -O2 -g -fomit-frame-pointer -o c-chain "$PROGRAMS/bench/chain.c" ;;
redis)
    redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    redis-benchmark -s redis.sock -q -n 1000000 -P 8 -r 10000 -t set,get,lpush,sadd >/dev/null
    redis-cli -s redis.sock shutdown
    wait
    ;;
python) /usr/bin/python3 "$PROGRAMS/bench/service.py" ;;
python-json) /usr/bin/python3 "$PROGRAMS/bench/codec.py" ;;
rustc) rustc -O --edition 2024 -C codegen-units=1 "$PROGRAMS/stacks/collections.rs" ;;
storm) for _ in $(seq 6000); do /bin/true; done ;;
c-chain) ./c-chain ;;
python-chain) /usr/bin/python3 "$PROGRAMS/bench/chain.py" ;;
prepare-java) "$jdk/javac" -Xlint:all -Werror -d . "$PROGRAMS/bench/Chain.java" "$PROGRAMS/bench/Service.java" ;;
endless-c) while ./c-chain; do :; done ;;
endless-java) exec "$jdk/java" -XX:-UsePerfData Chain ;;
services-java)
    for _ in $(seq "$2"); do "$jdk/java" -XX:-UsePerfData -Xmx64m Service $((4 * $2 - 4)) & done
    ;;
endless-python) while /usr/bin/python3 "$PROGRAMS/bench/chain.py"; do :; done ;;
endless-ruby) exec /usr/bin/ruby "$PROGRAMS/bench/chain.rb" ;;
endless-php) exec /usr/bin/php "$PROGRAMS/bench/chain.php" ;;
endless-perl) exec /usr/bin/perl "$PROGRAMS/bench/chain.pl" ;;
prepare-node) ;;
endless-node) exec node --no-turbo-inlining "$PROGRAMS/bench/chain.js" ;;
services-node) for _ in $(seq "$2"); do node "$PROGRAMS/bench/service.js" $((4 * $2 - 4)) & done ;;
prepare-dotnet) for name in Chain Service; do sh "$PROGRAMS/dotnet/build.sh" "$dotnet" "$PROGRAMS/bench/$name.cs"; done ;;
endless-dotnet) DOTNET_EnableDiagnostics=0 exec "$dotnet/dotnet" Chain.dll ;;
services-dotnet)
    for _ in $(seq "$2"); do DOTNET_EnableDiagnostics=0 "$dotnet/dotnet" Service.dll $((4 * $2 - 4)) & done
    ;;
prepare-waits) gcc -O2 -g -pthread -o waits "$PROGRAMS/waits/waits.c" ;;
ping-pong-one-cpu) taskset -c 0 ./waits ping-pong 150000 ;;
ping-pong-two-cpus) ./waits ping-pong 30000 apart ;;
redis-unpipelined)
    taskset -c 0 redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    taskset -c 1 redis-benchmark -s redis.sock --csv -n 200000 -r 10000 -t set | awk -F'"' '/SET/ { print 200000 / $4 }'
    redis-cli -s redis.sock shutdown
    wait
    ;;
prepare-copies)
    gcc -O2 -g -o tenant "$PROGRAMS/bench/tenant.c"
    for number in $(seq "$2"); do
        mkdir "lib$number"
        cp "$(gcc -print-file-name=libc.so.6)" "lib$number"
    done
    ;;
copies)
    # $2 processes, which take turns with the first $3 copies of the C library.
    for number in $(seq "$2"); do LD_LIBRARY_PATH="$PWD/lib$((number % $3 + 1))" ./tenant 50; done
    ;;
prepare-binaries) /usr/bin/python3 "$PROGRAMS/bench/distinct.py" "$2" ;;
binaries)
    # Leaves a process of each of the $2 programs running. Between them they keep $3 cores half busy, which with the cost of their
    # wake-ups leaves room for the daemon. On a full host the run queue would grow without end.
    for program in bin/*; do ("$program" 5 $((10 * $2 / $3)) &); done
    ;;
busy)
    # Until it is stopped: redis with its client, and a Python service for each of the $2 cores but one.
    for _ in $(seq 2 "$2"); do /usr/bin/python3 "$PROGRAMS/bench/service.py" 1000000000 & done
    redis-server --port 0 --unixsocket redis.sock --save '' >/dev/null &
    until redis-cli -s redis.sock ping >/dev/null 2>&1; do sleep 0.02; done
    redis-benchmark -s redis.sock -q -l -n 100000 -P 8 -r 10000 -t set,get,hset,sadd >/dev/null
    ;;
esac
