"""What `why` and `profile --off-cpu` take off the throughput of `pgbench -S`, beside offcputime."""

import contextlib
import json
import signal
import statistics
import time
from collections.abc import Iterator
from pathlib import Path

from harness import (MB, NOBODY, Command, Daemon, Job, compare, family, installed, report, run,
                     status_number, temporary_folder, wait_until)

CLIENTS, PAIRS, TURN_S = 8, 7, 1.0
# Until then every wait gets a stack.
BURST_S = 0.5
START_S = 0.5


@contextlib.contextmanager
def postgres(folder: Path) -> Iterator[tuple[int, int]]:
    """A server on a socket in `folder`, under load. Gives its pid, and that of pgbench."""
    programs = max(Path("/usr/lib/postgresql").glob("*/bin"))
    as_nobody: Command = [*NOBODY, "env", "-C", folder]
    run([*as_nobody, programs / "initdb", "-N", "-A", "trust", "data"])
    with Job([*as_nobody, programs / "postgres", "-D", "data", "-k", folder, "-h", ""]) as server:
        wait_until(lambda: "ready to accept" in server.stderr(), "PostgreSQL to start")
        pgbench: Command = [*as_nobody, programs / "pgbench", "-h", folder, "postgres"]
        run([*pgbench, "-i", "-s", "5"])
        selects = ["-S", "-c", str(CLIENTS), "-j", "2", "-T", "3600", "-l", "--log-prefix", "log"]
        with Job([*pgbench, *selects]) as load:
            time.sleep(3)
            yield server.pid, load.pid
        server.stop(signal.SIGINT)


def throughput(folder: Path) -> float:
    """Over one turn. The log has a line for each transaction, and all are about as long."""
    def logged() -> int:
        return sum(log.stat().st_size for log in folder.glob("log.*"))
    before, start = logged(), time.monotonic()
    time.sleep(TURN_S)
    return (logged() - before) / (time.monotonic() - start)


def slowdown(folder: Path, tracer: Command) -> tuple[float, str]:
    """In percent, and the last output. A virtual CPU's speed drifts, so short turns are paired."""
    ratios = []
    for _ in range(PAIRS):
        alone = throughput(folder)
        with (folder / "out").open("wb") as out, Job(tracer, out.fileno()) as job:
            time.sleep(START_S + BURST_S)
            ratios.append(throughput(folder) / alone)
            job.stop()
        time.sleep(START_S)
    return 100 * (1 - statistics.median(ratios)), (folder / "out").read_text()


def switches(server: int) -> int:
    return sum(status_number(Path(f"/proc/{pid}/status"), kind + "voluntary_ctxt_switches")
               for pid in family(server) for kind in ("", "non"))


def peak_bytes(daemon: Daemon, server: int, seconds: int) -> tuple[int, float]:
    """Of the daemon and the client together, and the time from the stop to the answer."""
    with Job(daemon.ctl("why", "-p", str(server))) as job:
        time.sleep(seconds)
        daemon_bytes, start = daemon.rss_bytes(), time.monotonic()
        return daemon_bytes + job.stop().peak_rss_bytes, time.monotonic() - start


def main() -> None:
    if not installed("pgbench"):
        return
    with temporary_folder() as folder, postgres(folder) as (server, client), Daemon() as daemon:
        before = switches(server)
        time.sleep(1)
        report("the server's context switches", switches(server) - before, "a second")
        for verb in (["why"], ["profile", "--off-cpu"]):
            name = " ".join(verb)
            tracer = daemon.ctl(*verb, "-p", str(server), "--format", "json")
            percent, lines = slowdown(folder, tracer)
            report(f"{name}, of the server: throughput lost", percent, "%", at_most=5)
            report(f"{name}: rows lost", json.loads(lines.splitlines()[-1])["lost"], "rows", 0)
        # offcputime follows one process, or else the whole host. Of the two sides, pgbench is one.
        if installed("offcputime"):
            for name, tracer in (("why", daemon.ctl("why")), ("offcputime", ["offcputime"])):
                percent, _ = slowdown(folder, [*tracer, "-p", str(client)])
                report(f"{name}, of pgbench: throughput lost", percent, "%")
        short_bytes, _ = peak_bytes(daemon, server, 5)
        long_bytes, answer_s = peak_bytes(daemon, server, 50)
        compare("why: memory after 50 s", long_bytes / MB, "after 5 s", short_bytes / MB, "MB", 1.2)
        report("why: from the stop to the answer", 1e3 * answer_s, "ms", at_most=500)


if __name__ == "__main__":
    main()
