"""Four threads compute at once, so each mostly waits for the GIL.

It prints the nanoseconds for which they did not run, and for which they had work.
"""

import sys
import threading
import time

stalled_ns: list[int] = []
busy_ns: list[int] = []


def crunch() -> None:
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        sum(n * n for n in range(2000))


def work(start_ns: int) -> None:
    crunch()
    busy_ns.append(time.monotonic_ns() - start_ns)
    stalled_ns.append(time.monotonic_ns() - start_ns - time.thread_time_ns())


def main() -> None:
    idle = threading.Event()
    for _ in range(100):
        threading.Thread(target=idle.wait, daemon=True).start()
    print("ready", flush=True)
    sys.stdin.readline()
    workers = [threading.Thread(target=work, args=(time.monotonic_ns(),)) for _ in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print("took", sum(stalled_ns), sum(busy_ns), file=sys.stderr, flush=True)
    sys.stdin.read()


main()
