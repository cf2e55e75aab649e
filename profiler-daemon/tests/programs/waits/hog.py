"""Fills memory for ever."""
import time


def warm_up() -> None:
    end = time.process_time() + 1
    while time.process_time() < end:
        pass


def fill() -> None:
    kept: list[bytes] = []
    while True:
        kept.append(b"x" * (1 << 20))


warm_up()
fill()
