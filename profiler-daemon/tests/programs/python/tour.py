"""Does what argv[1] says in `inner`, which `outer` calls by way of a function in C."""
import os
import signal
import sys
import time


def spin(seconds=1):
    stop = time.thread_time() + seconds
    while time.thread_time() < stop:
        sum(range(100_000))  # line: spin


def recurse(depth):
    recurse(depth - 1) if depth > 1 else spin()


def inner(what):
    if what in ("spin", "brief"):
        spin(1 if what == "spin" else 0.02)
    elif what == "wait":
        print("ready", flush=True) or time.sleep(1000)
    elif what == "hog":
        b"x" * (1 << 30)
    elif what == "crash":
        os.kill(os.getpid(), signal.SIGSEGV)
    elif what == "fork":
        os.wait() if os.fork() else spin()
    else:
        recurse(int(what))


def outer():
    max(sys.argv[1:], key=inner)  # line: outer


sys.setrecursionlimit(10_000)
outer()
