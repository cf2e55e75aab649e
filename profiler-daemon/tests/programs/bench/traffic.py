"""Measures what a node pushes. It runs in PID and network namespaces of its own; its argument is profilerd."""
import gzip
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from collections import Counter
from collections.abc import Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

WINDOW_SECONDS = 10
WINDOWS = 3
SINK = "http://127.0.0.1:4040"
# A faster rate stands in for more cores that run the same programs.
FREQUENCIES = [99, 1999]
SERVICES = [
    "redis-server --save '' --port 6379",
    "sleep 1; redis-benchmark -l -q -r 10000 -t set,get,lpush,lpop,zadd,hset",
    "while :; do openssl speed -seconds 1 rsa2048 ecdsap256; done",
    """/usr/bin/python3 -c '
import ast, inspect, json, pydoc, zlib
while True:
    tree = ast.parse(inspect.getsource(pydoc))
    zlib.compress(json.dumps([ast.unparse(tree), ast.dump(tree)]).encode())'""",
]
COMPILER = """while :; do
    printf '#include <regex>\\nint main(int, char **v) { return std::regex_match(v[1], std::regex(v[2])); }' |
        g++ -O2 -S -xc++ -o- -
done"""
WORKLOADS = {"Redis, Python, OpenSSL": SERVICES, "g++": [COMPILER] * 2}

received = Counter()


def fields(message: bytes, number: int) -> Iterator[bytes]:
    """The fields of one number, in a protobuf message whose fields are all strings or messages."""
    at = 0
    while at < len(message):
        tag, length, shift = message[at] >> 3, 0, 0
        while True:
            at += 1
            length |= (message[at] & 0x7F) << shift
            shift += 7
            if message[at] < 0x80:
                break
        at += 1 + length
        if tag == number:
            yield message[at - length:at]


class Sink(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if "PusherService" in self.path:
            received["pyroscope"] += len(body)
            for series in fields(gzip.decompress(body), 1):
                for sample in fields(series, 2):
                    received["inflated"] += len(gzip.decompress(next(fields(sample, 1))))
        else:
            received["otlp"] += len(body)
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


def metric(prefix: str) -> float:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:7460/metrics") as answer:
        return sum(float(line.split()[-1]) for line in answer.read().decode().splitlines() if line.startswith(prefix))


def reading() -> Counter:
    """Waits for the end of a window, and counts what there is once both destinations have it."""
    time.sleep(WINDOW_SECONDS - time.time() % WINDOW_SECONDS)
    samples = metric("profilerd_samples_total")
    sent = [f'profilerd_push_windows_total{{destination="{to}",outcome="sent"}}' for to in ("pyroscope", "otlp")]
    before = [metric(name) for name in sent]
    while any(metric(name) == count for name, count in zip(sent, before)):
        time.sleep(0.1)
    return received + Counter(samples=samples, windows=metric(sent[0]))


def measure(frequency: int) -> str:
    with tempfile.TemporaryDirectory() as data:
        daemon = subprocess.Popen([
            sys.argv[1], "run", f"--data-dir={data}", f"--frequency={frequency}", "--log-level=warn",
            f"--push-pyroscope={SINK}", f"--push-otlp={SINK}", "--push-proxy=none",
        ])
        time.sleep(WINDOW_SECONDS)
        first = reading()
        time.sleep((WINDOWS - 1) * WINDOW_SECONDS)
        total = reading() - first
        daemon.terminate()
        daemon.wait()
    samples = total["samples"] / total["windows"]
    sizes = [f"{total[name] / total['windows'] / 1000:.0f} kB" for name in ("pyroscope", "inflated", "otlp")]
    return " | ".join([f"{samples:,.0f}", f"{samples / 99 / WINDOW_SECONDS:.1f}", *sizes])


def main() -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    threading.Thread(target=ThreadingHTTPServer(("127.0.0.1", 4040), Sink).serve_forever, daemon=True).start()
    print("| Workload | Samples in a window | As busy cores at 99 Hz | Pyroscope | The same, inflated | OTLP |")
    print("| --- " * 6 + "|")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    for name, commands in WORKLOADS.items():
        running = [subprocess.Popen(command, shell=True, process_group=0, **quiet) for command in commands]
        for frequency in FREQUENCIES:
            print(f"| {name} | {measure(frequency)} |", flush=True)
        for process in running:
            os.killpg(process.pid, signal.SIGKILL)
            process.wait()


main()
