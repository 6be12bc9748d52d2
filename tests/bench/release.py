"""The archive of scripts/package, beside the build that it is made of."""

import statistics
import time
from pathlib import Path

from harness import (LSEEK, MB, ROOT, Daemon, compare, output, report, run, temporary_folder,
                     workload)

SETTLE_S = 3
STARTS = 41
TRACES = 7
EVENTS = 1_000_000


def start_ms(daemon: Daemon) -> float:
    start = time.monotonic()
    run(daemon.ctl("stat", "--", "true"))
    return (time.monotonic() - start) * 1e3


def event_ns(daemon: Daemon) -> float:
    before = daemon.cpu_seconds()
    run(daemon.ctl("trace", "-e", LSEEK, "--view", "count", "--",
                   workload("lseek_loop"), str(EVENTS)))
    return (daemon.cpu_seconds() - before) * 1e9 / EVENTS


def measure(prefix: Path) -> None:
    with Daemon(prefix=prefix) as release, Daemon() as daily:
        for daemon in (release, daily):
            start_ms(daemon)
        time.sleep(SETTLE_S)
        report("idle, after a session: resident", release.rss_bytes() / MB, "MB", at_most=25)
        report("the same for the daily build", daily.rss_bytes() / MB, "MB")
        for what, runs, cost, unit in (("stat -- true", STARTS, start_ms, "ms"),
                                       ("the daemon's CPU for an event", TRACES, event_ns, "ns")):
            ours, theirs = zip(*((cost(release), cost(daily)) for _ in range(runs)))
            compare(what, statistics.median(ours), "daily build", statistics.median(theirs), unit,
                    at_most=1)


def main() -> None:
    with temporary_folder() as folder:
        output([ROOT / "scripts/package", "--no-build", "--output", folder, "archive"])
        [archive] = folder.glob("*.tar.gz")
        report("the archive", archive.stat().st_size / MB, "MB", at_most=25)
        output(["tar", "-xf", archive, "-C", folder, "--strip-components=1"])
        measure(folder)


if __name__ == "__main__":
    main()
