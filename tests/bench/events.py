"""What an event costs on its way into a recording, beside reading the kernel's own text."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from harness import (LSEEK, NOBODY, SWITCH, TRACERCTL, Command, Daemon, Job, compare, report,
                     tracefs_instance, wait_until, workload)

EVENTS = 3_000_000
# A run takes under a second of CPU, so one alone is at the mercy of the host.
ROUNDS = 5


def gated(command: Command) -> subprocess.Popen[bytes]:
    """A workload that waits for its stdin to close, so that its own CPU time is nobody's cost."""
    process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                               env={**os.environ, "WORKLOAD_GATE": "1"})
    assert process.stdout is not None
    process.stdout.readline()
    return process


def statistic(instance: Path, name: str) -> int:
    return sum(int(line.partition(":")[2]) for file in instance.glob("per_cpu/*/stats")
               for line in file.read_text().splitlines() if line.startswith(name + ":"))


def trace_pipe_ns(event: str, command: Command) -> float:
    with tracefs_instance() as instance:
        process = gated(command)
        (instance / "buffer_size_kb").write_text("65536")
        (instance / "options/event-fork").write_text("1")
        (instance / "set_event_pid").write_text(str(process.pid))
        (instance / "set_event").write_text(event)
        with Job(["cat", instance / "trace_pipe"]) as cat:
            process.communicate()
            wait_until(lambda: statistic(instance, "entries") == 0, "cat to catch up")
            cost = cat.stop(signal.SIGTERM)
        return cost.cpu_s * 1e9 / statistic(instance, "read events")


class Recorded(NamedTuple):
    cpu_ns: float
    daemon_ns: float
    event_bytes: float
    delivered: int
    lost: int
    peak_bytes: int


def record(event: str, command: Command, user: Command = ()) -> Recorded:
    with Daemon() as daemon:
        path = daemon.folder / "events.tracer"
        process = gated([*user, *command])
        before_s = daemon.cpu_seconds()
        trace = daemon.ctl("trace", "-e", event, "-o", path, "-p", str(process.pid))
        with Job([*user, *trace]) as client:
            wait_until(lambda: path.exists() and path.stat().st_size > 64, "the header")
            process.communicate()
            client_s = client.wait().cpu_s
        daemon_s = daemon.cpu_seconds() - before_s
        lines = subprocess.run([TRACERCTL, "report", path, "--view", "count", "--format", "json"],
                               check=True, capture_output=True).stdout.splitlines()
        summary = json.loads(lines[-1])
        events = summary["delivered"]
        return Recorded((daemon_s + client_s) * 1e9 / events, daemon_s * 1e9 / events,
                        path.stat().st_size / events, events, summary["lost"],
                        daemon.rss_bytes(peak=True))


def show(what: str, runs: Sequence[Recorded], peer_ns: Sequence[float],
         at_most: float = 0.1) -> None:
    compare(f"{what}: CPU an event", median(run.cpu_ns for run in runs), "cat trace_pipe",
            median(peer_ns), "ns", at_most)
    report("  of which the daemon", median(run.daemon_ns for run in runs), "ns")
    report("  recording", median(run.event_bytes for run in runs), "bytes an event", at_most=8)
    report(f"  lost, beside {sum(run.delivered for run in runs):,} delivered",
           sum(run.lost for run in runs), "events", at_most=0)
    report("  the daemon's peak memory", max(run.peak_bytes for run in runs) / 1e6, "MB")


def lone_event_ms(user: Command = ()) -> float:
    """The longest wait from the kernel's time stamp to the client's output, at 7 a second."""
    with Daemon() as daemon:
        command = daemon.ctl("trace", "-e", LSEEK, "--format", "json", "--",
                             workload("lseek_loop"), "15", "7")
        with subprocess.Popen([*user, *command], stdout=subprocess.PIPE) as client:
            assert client.stdout is not None
            rows = [(time.monotonic_ns(), json.loads(line)) for line in client.stdout]
    return max(now - int(row["time_ns"]) for now, row in rows if row["type"] == "event") / 1e6


def main() -> None:
    report("a lone event arrives within", lone_event_ms(), "ms", at_most=250)
    report("  for a plain user", lone_event_ms(NOBODY), "ms", at_most=250)
    calls: Command = [workload("lseek_loop"), str(EVENTS)]
    peer_ns, as_root, as_user = zip(*(
        (trace_pipe_ns(LSEEK, calls), record(LSEEK, calls), record(LSEEK, calls, NOBODY))
        for _ in range(ROUNDS)))
    show("lseek, recorded", as_root, peer_ns)
    many_calls: Command = [workload("lseek_loop"), str(10 * EVENTS)]
    show("lseek, ten times as many", [record(LSEEK, many_calls)], peer_ns)
    show("lseek, as a plain user", as_user, peer_ns, at_most=1 / 4)
    # On one CPU, each round trip is two switches.
    switches: Command = ["taskset", "-c", "0", workload("ping_pong"), str(EVENTS // 2)]
    peer_ns, as_root = zip(*((trace_pipe_ns(SWITCH, switches), record(SWITCH, switches))
                             for _ in range(ROUNDS)))
    show("sched_switch, recorded", as_root, peer_ns)


if __name__ == "__main__":
    main()
