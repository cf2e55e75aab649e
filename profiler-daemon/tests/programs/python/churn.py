"""Compiles, runs and drops code in threads that come and go, until it is killed.

The allocator gives each new function the addresses of one before it. Its caller and its name have the same digit.
"""
import itertools
import threading
from collections.abc import Callable

SOURCE = """
def brief_{0}_{1:08}():
    for _ in range(20000): pass
class C:
    def brief_{0}_{1:08}():
        for _ in range(20000): pass
"""
SERIALS = itertools.count()


def caller_0(function: Callable[[], None]) -> None:
    function()


def caller_1(function: Callable[[], None]) -> None:
    function()


def caller_2(function: Callable[[], None]) -> None:
    function()


def churn() -> None:
    for serial in itertools.islice(SERIALS, 50):
        # Names come round again, so that a profile of this has a bounded size.
        digit, number, names = serial % 3, serial % 200, {}
        exec(compile(SOURCE.format(digit, number), "<churn>", "exec"), names)
        name, caller = f"brief_{digit}_{number:08}", (caller_0, caller_1, caller_2)[digit]
        caller(names.pop(name))
        caller(getattr(names["C"], name))
        delattr(names["C"], name)


while True:
    threads = [threading.Thread(target=churn) for _ in range(3)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
