"""A PostgreSQL server under `pgbench -S`, and what a tracer takes off its throughput."""

import contextlib
import signal
import statistics
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from harness import NOBODY, Command, Job, run, temporary_folder, wait_until

PROGRAMS = Path("/usr/lib/postgresql/15/bin")
CLIENTS, TURNS, TURN_S = 8, 15, 0.6
# For a tracer to start and to read its symbols, and for the kernel to free what it had.
START_S, END_S = 1.0, 0.2


@contextlib.contextmanager
def server(folder: Path, launch: Callable[[Command], Command]) -> Iterator[int]:
    """On a socket in `folder`, with pgbench's tables. `launch` must end as the user nobody."""
    run([*NOBODY, PROGRAMS / "initdb", "-N", "-A", "trust", folder / "data"])
    command: Command = [PROGRAMS / "postgres", "-D", folder / "data", "-k", folder, "-h", "", "-F"]
    with Job(launch(command)) as job:
        wait_until(lambda: "ready to accept" in job.stderr(), "PostgreSQL to start")
        try:
            run([*NOBODY, *pgbench(folder, "-i", "-s", "5")])
            yield job.pid
        finally:
            job.stop(signal.SIGINT)


def pgbench(folder: Path, *options: str | Path) -> Command:
    return [PROGRAMS / "pgbench", "-h", folder, *options, "postgres"]


@dataclass
class Load:
    folder: Path
    server: int
    client: int

    def throughput(self) -> float:
        """Over one turn. The log has a line for each transaction, and all are about as long."""
        def logged() -> int:
            return sum(log.stat().st_size for log in self.folder.glob("log.*"))
        before, start = logged(), time.monotonic()
        time.sleep(TURN_S)
        return (logged() - before) / (time.monotonic() - start)

    def slowdown(self, tracer: Command) -> tuple[float, str]:
        """In percent, and the last output.

        A virtual CPU's speed drifts, so each short turn is compared with those on either side.
        """
        ratios = []
        before = self.throughput()
        for _ in range(TURNS):
            with (self.folder / "out").open("wb") as out, Job(tracer, out.fileno()) as job:
                time.sleep(START_S)
                traced = self.throughput()
                job.stop()
            time.sleep(END_S)
            after = self.throughput()
            ratios.append(2 * traced / (before + after))
            before = after
        return 100 * (1 - statistics.median(ratios)), (self.folder / "out").read_text()


@contextlib.contextmanager
def under_selects() -> Iterator[Load]:
    with temporary_folder() as folder, server(folder, lambda words: [*NOBODY, *words]) as pid:
        selects = pgbench(folder, "-S", "-c", str(CLIENTS), "-j", "2", "-T", "3600", "-l",
                          "--log-prefix", folder / "log")
        with Job([*NOBODY, *selects]) as client:
            time.sleep(3)
            yield Load(folder, pid, client.pid)
