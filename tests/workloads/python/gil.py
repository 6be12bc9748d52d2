"""Four threads compute at once, so each mostly waits for the GIL."""

import sys
import threading
import time


def crunch() -> None:
    end = time.thread_time() + float(sys.argv[1])
    while time.thread_time() < end:
        sum(n * n for n in range(2000))


def main() -> None:
    idle = threading.Event()
    for _ in range(100):
        threading.Thread(target=idle.wait, daemon=True).start()
    workers = [threading.Thread(target=crunch) for _ in range(4)]
    print("ready", flush=True)
    sys.stdin.readline()
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    print("took", file=sys.stderr, flush=True)
    sys.stdin.read()


main()
