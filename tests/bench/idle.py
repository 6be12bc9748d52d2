"""What a daemon costs while nobody uses it: when new, after a session, and with [remote] on."""

import time
from pathlib import Path

from harness import MB, Daemon, family, remote_config, report, run, status_number, temporary_folder

SETTLE_S = 3
WATCH_S = 10


def wakeups(pid: int) -> dict[Path, int]:
    return {status: status_number(status, "voluntary_ctxt_switches")
            for member in family(pid) for status in Path(f"/proc/{member}/task").glob("*/status")}


def watch(daemon: Daemon, when: str, most_wakeups: int | None = 0) -> None:
    time.sleep(SETTLE_S)
    before, cpu_s = wakeups(daemon.pid), daemon.cpu_seconds()
    time.sleep(WATCH_S)
    woken = sum(count - before.get(thread, 0) for thread, count in wakeups(daemon.pid).items())
    report(f"{when}: resident", daemon.rss_bytes() / MB, "MB", at_most=25)
    report(f"{when}: wake-ups in {WATCH_S} s", woken, "times", at_most=most_wakeups)
    report(f"{when}: CPU time in {WATCH_S} s", (daemon.cpu_seconds() - cpu_s) * 1e3, "ms")


def main() -> None:
    with Daemon() as daemon:
        watch(daemon, "new")
        run(daemon.ctl("stat", "--", "true"))
        watch(daemon, "after a session")
    # A TLS listener keeps gRPC, and so its timers, running.
    with temporary_folder() as keys, Daemon(remote_config(keys)) as daemon:
        watch(daemon, "with [remote]", most_wakeups=None)


if __name__ == "__main__":
    main()
