"""What `why` and `profile --off-cpu` take off the throughput of `pgbench -S`, beside offcputime."""

import json
import time
from pathlib import Path

import postgres
from harness import MB, Daemon, Job, compare, family, installed, report, status_number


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
    with postgres.under_selects() as load, Daemon() as daemon:
        server = load.server
        before = switches(server)
        time.sleep(1)
        report("the server's context switches", switches(server) - before, "a second")
        for verb in (["why"], ["profile", "--off-cpu"]):
            name = " ".join(verb)
            tracer = daemon.ctl(*verb, "-p", str(server), "--format", "json")
            percent, lines = load.slowdown(tracer)
            report(f"{name}, of the server: throughput lost", percent, "%", at_most=5)
            report(f"{name}: rows lost", json.loads(lines.splitlines()[-1])["lost"], "rows", 0)
        # offcputime follows one process, or else the whole host. Of the two sides, pgbench is one.
        if installed("offcputime"):
            for name, tracer in (("why", daemon.ctl("why")), ("offcputime", ["offcputime"])):
                percent, _ = load.slowdown([*tracer, "-p", str(load.client)])
                report(f"{name}, of pgbench: throughput lost", percent, "%")
        short_bytes, _ = peak_bytes(daemon, server, 5)
        long_bytes, answer_s = peak_bytes(daemon, server, 50)
        compare("why: memory after 50 s", long_bytes / MB, "after 5 s", short_bytes / MB, "MB", 1.2)
        report("why: from the stop to the answer", 1e3 * answer_s, "ms", at_most=500)


if __name__ == "__main__":
    main()
