"""Divides the given seconds of CPU time among three functions, each of which has one hot line."""
import sys
import time


def large() -> None:
    for _ in range(50):
        sum(range(300))  # hot
        len("cold")


def medium() -> None:
    for _ in range(30):
        len("cold")
        sum(range(300))  # hot


def small() -> None:
    for _ in range(15):
        len("cold")

        sum(range(300))  # hot


while time.process_time() < float(sys.argv[1]):
    large()
    medium()
    small()
