"""Each verb's CPU time and peak memory at a usual size, and at ten times that.

Both are of the daemon, its helpers and the client together. `history`, `bpf` and `top` are measured
at large sizes by their own benchmarks.
"""

import contextlib
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from events import gated
from harness import (LSEEK, MB, TRACERCTL, Command, Daemon, Job, family, run, temporary_folder,
                     wait_until, workload)

FACTOR = 10


@dataclass
class Use:
    cpu_s: float
    peak_bytes: int


def weighed(command: Command, folder: Path) -> Command:
    """A child of this interpreter would inherit its peak memory."""
    return ["/usr/bin/time", "-f", "%M", "-o", folder / "peak", *command]


def peak_of_command(folder: Path) -> int:
    return 1024 * int((folder / "peak").read_text().split()[-1])


def live(verb: Command, work: Command) -> Use:
    with Daemon() as daemon:
        target = gated(work)
        pids = ",".join(map(str, family(target.pid)))
        before_s, daemon_bytes = daemon.cpu_seconds(), 0
        with Job(weighed(daemon.ctl(*verb, "-p", pids), daemon.folder)) as client:
            time.sleep(1)
            assert target.stdin is not None
            target.stdin.close()
            while not os.waitid(os.P_PID, client.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                # A helper may end while it is being looked at.
                with contextlib.suppress(OSError):
                    daemon_bytes = max(daemon_bytes, daemon.rss_bytes(peak=True))
                time.sleep(0.02)
            client_s = client.wait().cpu_s
        target.wait()
        wait_until(lambda: len(family(daemon.pid)) == 1, "the symbol helper to end")
        return Use(daemon.cpu_seconds() - before_s + client_s,
                   daemon_bytes + peak_of_command(daemon.folder))


def offline(*words: str | Path) -> Use:
    with temporary_folder() as folder:
        return Use(run(weighed([TRACERCTL, *words], folder)).cpu_s, peak_of_command(folder))


def show(name: str, size: int, unit: str, measure: Callable[[int], Use]) -> None:
    usual, large = measure(size), measure(FACTOR * size)
    print(f"{name:<20} {size:>9,} {unit:<14} CPU {usual.cpu_s:5.2f} s, then {large.cpu_s:5.2f} s; "
          f"memory {usual.peak_bytes / MB:4.0f} MB, then {large.peak_bytes / MB:4.0f} MB")


def show_live(verb: Command, size: int, unit: str, work: Command) -> None:
    """`work` gets the size as its last word."""
    name = " ".join(str(word) for word in verb if "/" not in str(word) and ":" not in str(word))
    show(name, size, unit, lambda count: live(verb, [*work, str(count)]))


def measuring_verbs(folder: Path) -> None:
    # A private copy, so that no other process meets the probes.
    ticks: Command = [Path(shutil.copy(workload("call_shapes_O0"), folder)), "tick"]
    lseeks: Command = [workload("lseek_loop")]
    show_live(["stat"], 200, "threads", [workload("syscall_shapes"), "threads"])
    show_live(["profile"], 2000, "ms", [workload("split_spin")])
    show_live(["why"], 100_000, "round trips", [workload("ping_pong")])
    show_live(["mem", "--method=faults"], 50_000, "faults", [workload("touch_pages")])
    show_live(["trace", "-e", LSEEK], 1_000_000, "events", lseeks)
    show_live(["syscalls"], 200_000, "calls", lseeks)
    show_live(["syscalls", "-c"], 1_000_000, "calls", lseeks)
    show_live(["watch", "exec"], 1000, "processes", [workload("watched"), "spawn"])
    for verb in ("latency", "calls"):
        show_live([verb, f"{ticks[0]}:tick"], 50_000, "calls", ticks)


def reading_verbs(folder: Path) -> None:
    samples = 10_000

    def file_of(count: int) -> Path:
        return folder / f"{count}.tracer"

    for count in (samples, FACTOR * samples):
        live(["profile", "-F", "10000", "-o", file_of(count)],
             [workload("split_spin"), str(count // 10)])
    show("report", samples, "samples", lambda count: offline("report", file_of(count)))
    show("script", samples, "samples", lambda count: offline("script", file_of(count)))
    show("annotate", samples, "samples",
         lambda count: offline("annotate", file_of(count), "spin_heavy"))
    show("diff", samples, "samples", lambda count: offline("diff", file_of(count), file_of(count)))


def main() -> None:
    with temporary_folder() as folder:
        measuring_verbs(folder)
        reading_verbs(folder)


if __name__ == "__main__":
    main()
