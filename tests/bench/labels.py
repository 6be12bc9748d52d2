"""What labels add to an event and to a sample, with 1,000 cgroups and 500 process starts a second;
and what `top` takes with 2,000 threads.

Labels cannot be turned off, so a second daemon profiles the first, with its helpers and its client.
The figure is the time in the code for labels against the rest.
"""

import contextlib
import os
import pty
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from harness import (LSEEK, NOBODY, Command, Daemon, Job, cpu_seconds, output, report, wait_until,
                     workload)

CGROUPS = 1000
STARTS_PER_S = 500
STARTS_PER_MOVE = 6
RUNNING_AT_ONCE = 8
MEASURE_S = 10
LABEL_CODE = re.compile(r"LabelRows|LabelBook|TaskJournal|ReadContainerNames")


@contextlib.contextmanager
def cgroups(count: int) -> Iterator[list[Path]]:
    mount = next(path for path in (Path("/sys/fs/cgroup"), Path("/sys/fs/cgroup/unified"))
                 if (path / "cgroup.controllers").exists())
    top = mount / f"tracerd_bench_{os.getpid()}.slice"
    manager = top / "user@65534.service"
    units = [manager / f"u{number}.service" for number in range(count)]
    for unit in units:
        unit.mkdir(parents=True)
    try:
        yield units
    finally:
        wait_until(lambda: "populated 0" in (top / "cgroup.events").read_text(), "empty cgroups")
        for folder in (*units, manager, top):
            folder.rmdir()


def start_processes(manager: Path, command: list[str]) -> None:
    """Runs `command` for ever. Moving takes milliseconds, so it starts a few in each cgroup."""
    units = list(manager.glob("*.service"))
    start = time.monotonic()
    for count in range(1, sys.maxsize):
        if count % STARTS_PER_MOVE == 0:
            (units[count // STARTS_PER_MOVE % len(units)] / "cgroup.procs").write_text("0")
        os.posix_spawn(command[0], command, os.environ)
        if count > RUNNING_AT_ONCE:
            os.wait()
        time.sleep(max(0.0, start + count / STARTS_PER_S - time.monotonic()))
        if count % STARTS_PER_S == 0:
            print(f"{count / (time.monotonic() - start):.0f}", file=sys.stderr, flush=True)


def share_of_labels(what: str, manager: Path, verb: Command, command: Command) -> None:
    starter: Command = [sys.executable, __file__, manager, *command]
    with Daemon() as daemon, Daemon() as observer, Job(starter) as target:
        with Job(daemon.ctl(*verb, "-p", str(target.pid))) as client:
            time.sleep(3)
            folded = output(observer.ctl("profile", "-F", "4999", "--format", "folded",
                                         "--duration", f"{MEASURE_S}s",
                                         "-p", f"{daemon.pid},{client.pid}"))
            client.stop()
        report(f"{what}: process starts", float(target.stderr().split()[-1]), "a second")
    samples = [0, 0]
    for line in folded.splitlines():
        samples[LABEL_CODE.search(line) is not None] += int(line.rpartition(" ")[2])
    report(f"{what}: labels add", 100 * samples[1] / samples[0], "%", at_most=3)
    report(f"{what}: labels take", 100 * samples[1] / 4999 / MEASURE_S, "% of a CPU")


def cost_of_top(units: list[Path]) -> None:
    """A hundred units of twenty threads each. In a tenth of them, a thread keeps waking."""
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        crowds = []
        for unit in units[:100]:
            crowd = Job([*NOBODY, workload("crowd"), "20"], stdin=subprocess.PIPE)
            stack.enter_context(crowd)
            (unit / "cgroup.procs").write_text(str(crowd.pid))
            crowds.append(crowd)
        ours, theirs = pty.openpty()
        threading.Thread(target=drain, args=(ours,), daemon=True).start()
        screens: dict[str, Command] = {"top": ["top", "-d", "2", "-H"],
                                       "tracerctl top": daemon.ctl("top")}
        for name, command in screens.items():
            with Job(["env", "TERM=xterm", *NOBODY, *command], theirs, theirs) as screen:
                time.sleep(3)
                before_s = daemon.cpu_seconds() + cpu_seconds(screen.pid)
                for _ in range(2 * MEASURE_S):
                    for crowd in crowds[::10]:
                        assert crowd.process.stdin is not None
                        os.write(crowd.process.stdin.fileno(), b"work\n")
                    time.sleep(1)
                used_s = daemon.cpu_seconds() + cpu_seconds(screen.pid) - before_s
            report(f"{name}, with 2,000 threads", 100 * used_s / (2 * MEASURE_S), "% of a CPU",
                   at_most=None if name == "top" else 1)


def drain(terminal: int) -> None:
    while os.read(terminal, 1 << 16):
        pass


def main() -> None:
    with cgroups(CGROUPS) as units:
        manager = units[0].parent
        share_of_labels("events, as text", manager, ["trace", "-e", LSEEK],
                        [workload("lseek_loop"), "1000"])
        share_of_labels("samples", manager, ["profile"], [workload("named_spin"), "1"])
        cost_of_top(units)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        start_processes(Path(sys.argv[1]), sys.argv[2:])
    main()
