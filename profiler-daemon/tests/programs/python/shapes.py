"""Spins in every way that a Python frame can be entered, until it is killed."""
import asyncio
import contextlib
import multiprocessing
import os
import sys
import threading
import time
import zlib
from collections.abc import Callable, Generator, Iterator

NOISE = os.urandom(1 << 18)
# Emulation slows a fork much more than a loop, and forks must stay a small share of the time.
SECONDS = 0.05 if "LIVE_TESTS_IN_GUEST" in os.environ else 0.01


def spin() -> None:
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        for _ in range(2000):
            pass


def key(_item: int) -> int:
    spin()
    return 0


def sorts() -> None:
    sorted([0], key=key)


def generates() -> Iterator[int]:
    spin()
    yield 0


def delegates() -> Iterator[int]:
    yield from generates()


def consumes() -> None:
    list(delegates())


def catches() -> Generator[None, None, None]:
    try:
        yield
    except KeyError:
        spin()


def relays() -> Generator[None, None, None]:
    yield from catches()


def throws() -> None:
    generator = relays()
    next(generator)
    # Left suspended, `catches` would run again when it is collected, with another caller.
    with contextlib.suppress(StopIteration):
        generator.throw(KeyError())


async def awaited() -> None:
    await asyncio.sleep(0)
    spin()


async def awaits() -> None:
    await awaited()


class Model:
    def __init__(self, is_slow: bool) -> None:
        if is_slow:
            spin()


def constructs() -> None:
    # After some calls the interpreter specialises this one, and then it goes by way of a shim.
    for turn in range(100):
        Model(turn == 99)


def größe() -> None:
    spin()


def 計算() -> None:
    größe()


def 𠮷() -> None:
    計算()


def compresses() -> None:
    zlib.compress(NOISE)


def recurses(depth: int, then: Callable[[], None]) -> None:
    recurses(depth - 1, then) if depth > 1 else then()


def deep() -> None:
    spin()


def too_deep() -> None:
    sorts()


def in_thread() -> None:
    compresses()
    spin()


def in_fork() -> None:
    spin()
    os._exit(0)


def in_worker() -> None:
    spin()


def main() -> None:
    sys.setrecursionlimit(10_000)
    while True:
        for shape in sorts, consumes, throws, constructs, 𠮷:
            shape()
        asyncio.run(awaits())
        recurses(900, deep)
        recurses(5000, too_deep)
        for child in threading.Thread(target=in_thread), multiprocessing.get_context("fork").Process(target=in_worker):
            child.start()
            child.join()
        os.waitpid(os.fork() or in_fork(), 0)


main()
