"""Sleeps until it is killed."""
import time


def inner() -> None:
    print("waiting", flush=True) or time.sleep(1000)


def outer() -> None:
    inner()


outer()
