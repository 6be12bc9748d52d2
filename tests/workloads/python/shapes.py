"""usage: shapes.py SECONDS SHAPE...

Spends about SECONDS of CPU time in each shape of stack. With WORKLOAD_GATE set, it first prints
"ready" and waits for a line of input, and at its end runs `linger` until a second line comes.
WORKLOAD_GATE=busy does the same, but runs `warm_up` while it waits for the first line.
"""

import ctypes
import gc
import os
import select
import sys
import threading
import time
from typing import Any, Callable, Iterator

SECONDS = float(sys.argv[1])


def spin(seconds: float) -> None:
    end = time.thread_time() + seconds
    while time.thread_time() < end:
        for number in range(2000):
            number * number


def heavy(seconds: float) -> None:
    spin(0.7 * seconds)


def medium(seconds: float) -> None:
    spin(0.2 * seconds)


def light(seconds: float) -> None:
    spin(0.1 * seconds)


def shares() -> None:
    for _ in range(5):
        heavy(SECONDS / 5)
        medium(SECONDS / 5)
        light(SECONDS / 5)


class Cart:
    def __init__(self) -> None:
        spin(SECONDS / 100)  # in __init__

    def größe(self) -> None:
        spin(SECONDS)


def methods() -> None:
    # Enough calls for the interpreter to specialise them.
    for _ in range(100):
        cart = Cart()  # calls __init__
    cart.größe()


def produce() -> Iterator[None]:
    for _ in range(10):
        spin(SECONDS / 10)
        yield


def generator() -> None:
    list(produce())


def coroutine() -> None:
    import asyncio

    async def inner() -> None:
        await asyncio.sleep(0)
        spin(SECONDS)

    async def outer() -> None:
        await inner()

    asyncio.run(outer())


def compare(left: int, right: int) -> int:
    spin(SECONDS)
    return 0


def callback() -> None:
    comparison = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)(compare)
    ctypes.CDLL(None).qsort((ctypes.c_int * 2)(), 2, 4, comparison)


def compress() -> None:
    """zlib gives up the GIL."""
    import zlib

    data = os.urandom(1 << 16)
    end = time.thread_time() + SECONDS
    while time.thread_time() < end:
        zlib.compress(data)


def compute() -> None:
    spin(SECONDS)  # in a thread


def threads() -> None:
    started = [threading.Thread(target=work) for work in (compress, compute)]
    for thread in started:
        thread.start()
    for thread in started:
        thread.join()


def worker() -> None:
    spin(SECONDS / 10)


def forks() -> None:
    for _ in range(10):
        if os.fork() == 0:
            worker()
            os._exit(0)
        os.wait()


def descend(depth: int) -> None:
    if depth == 0:
        spin(SECONDS)
    else:
        descend(depth - 1)


def deep() -> None:
    descend(900)


def via_0(function: Callable[[], None]) -> None:
    function()


def via_1(function: Callable[[], None]) -> None:
    function()


def via_2(function: Callable[[], None]) -> None:
    function()


def churn() -> None:
    """Each function takes the memory of the last, and differs from it only in its names."""
    end = time.thread_time() + SECONDS
    number = 100000
    while time.thread_time() < end:
        number += 1
        scope: dict[str, Any] = {}
        source = f"def made_{number}():\n    for n in range(20000):\n        n * n\n"
        exec(compile(source, f"file_{number}.py", "exec"), scope)
        (via_0, via_1, via_2)[number % 3](scope.pop(f"made_{number}"))


def frame_address(depth: int) -> int:
    """From 3.11, the interpreter's frame is apart from the object, which points to it."""
    address = id(sys._getframe(depth + 1))
    if sys.hexversion < 0x030b0000:
        return address
    return ctypes.c_uint64.from_address(address + object.__basicsize__ + 8).value


def with_false_caller(caller: int) -> None:
    """0 stands for this very frame. It calls no Python function while its link is wrong."""
    own, parent = frame_address(0), frame_address(1)
    words = [ctypes.c_uint64.from_address(own + offset) for offset in range(0, 64, 8)]
    link = [word for word in words if word.value == parent][0]
    end = time.thread_time() + SECONDS
    link.value = caller or own
    while time.thread_time() < end:
        for number in range(2000):
            number * number
    link.value = parent


def hostile() -> None:
    gc.disable()
    garbage = (ctypes.c_uint64 * 512)()
    garbage[:] = [ctypes.addressof(garbage) + 8 * (7 * index % 400) for index in range(512)]
    for caller in (0, 8, ctypes.addressof(garbage)):
        with_false_caller(caller)


def nap() -> None:
    time.sleep(0.01)


def naps() -> None:
    for _ in range(10):
        nap()


def ask_parent() -> None:
    os.getppid()


def calls() -> None:
    for _ in range(10):
        ask_parent()


def wait_for_ever() -> None:
    threading.Event().wait()


def wait_at_gate() -> None:
    threading.Thread(target=wait_for_ever, daemon=True).start()
    print("ready", flush=True)
    os.read(0, 1)  # at the gate


def warm_up() -> None:
    print("ready", file=sys.stderr, flush=True)
    while not select.select([0], [], [], 0.03)[0]:
        spin(0.005)
        os.getppid()
    os.read(0, 1)


def linger() -> None:
    while not select.select([0], [], [], 0.005)[0]:
        spin(0.005)


def main() -> None:
    gate = os.environ.get("WORKLOAD_GATE")
    if gate:
        (warm_up if gate == "busy" else wait_at_gate)()
    for shape in sys.argv[2:]:
        globals()[shape]()
    if gate:
        linger()


main()
