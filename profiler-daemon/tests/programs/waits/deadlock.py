"""Two threads each hold the lock that the other wants."""
import threading

locks = [threading.Lock(), threading.Lock()]
all_there = threading.Barrier(3)


def take_both(first: int) -> None:
    with locks[first]:
        all_there.wait()
        locks[1 - first].acquire()


def deposit() -> None:
    take_both(0)


def withdraw() -> None:
    take_both(1)


threads = [threading.Thread(target=target) for target in (deposit, withdraw)]
for thread in threads:
    thread.start()
all_there.wait()
print("ready", flush=True)
threads[0].join()
