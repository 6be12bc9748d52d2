"""Runs each line of its input as Python. spin('f') runs a new function f until the next line."""
import ctypes
import os
import select
import sys
import threading
import time

LIBC = ctypes.CDLL(None)
PR_SET_DUMPABLE = 4


def has_input() -> bool:
    return bool(select.select([0], [], [], 0)[0])


def spin(name: str) -> None:
    source = f'def {name}():\n    while not has_input():\n        sum(range(50000))\n{name}()'
    exec(compile(source, f'/made/up/{name}.py', 'exec'), globals())


def hide() -> None:
    LIBC.prctl(PR_SET_DUMPABLE, 0, 0, 0, 0)


def obey() -> None:
    print('ready', flush=True)
    for line in iter(os.fdopen(0, 'rb', buffering=0, closefd=False).readline, b''):
        exec(line)
    sys.stdout.flush()
    os._exit(0)


def obey_after_main_thread() -> None:
    with open('/proc/self/stat') as stat:
        while ') Z ' not in stat.read():
            time.sleep(0.01)
            stat.seek(0)
    obey()


def end_main_thread() -> None:
    threading.Thread(target=obey_after_main_thread).start()
    LIBC.pthread_exit(0)


obey()
