"""What each verb adds to the time of the program that it measures, beside its peer.

Each workload does little but what the verb sees, so these are costs for each operation, and no real
program's slowdown. trace-cmd changes the top level of tracefs, so it runs in an emulated guest,
where only the ratios mean anything.
"""

import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from events import gated
from harness import LSEEK, ROOT, Command, Daemon, Job, compare, family, installed, report, workload

ROUNDS = 5


@dataclass
class Load:
    command: Command
    operations: int
    operation: str


def lseeks(count: int) -> Load:
    return Load([workload("lseek_loop"), str(count)], count, "call")


def switches(count: int) -> Load:
    return Load(["taskset", "-c", "0", workload("ping_pong"), str(count // 2)], count, "switch")


def faults(count: int) -> Load:
    return Load([workload("touch_pages"), str(count)], count, "fault")


def operation_ns(load: Load, tool: Command, attach_s: float) -> float:
    """`tool` gets the workload's pids as its last word."""
    process = gated(load.command)
    with Job([*tool, ",".join(map(str, family(process.pid)))] if tool else ["true"]) as job:
        time.sleep(attach_s if tool else 0)
        start = time.perf_counter_ns()
        process.communicate()
        elapsed_ns = time.perf_counter_ns() - start
        job.stop()
    return elapsed_ns / load.operations


def show(name: str, load: Load, ours: Command, peer_name: str, peer: Command,
         attach_s: float = 0.5) -> None:
    tools = [[], ours, peer] if peer and installed(str(peer[0])) else [[], ours]
    rounds = [[operation_ns(load, tool, attach_s) for tool in tools] for _ in range(ROUNDS)]
    alone_ns, *traced_ns = [float(median(times)) for times in zip(*rounds)]
    what = f"{name}: added to a {load.operation} of {alone_ns:,.0f} ns"
    if len(traced_ns) == 1:
        report(what, traced_ns[0] - alone_ns, "ns")
    else:
        compare(what, traced_ns[0] - alone_ns, peer_name, traced_ns[1] - alone_ns, "ns")


def on_host(daemon: Daemon) -> None:
    record: Command = ["perf", "record", "-N", "-B", "-o", daemon.folder / "perf.data"]
    strace: Command = ["strace", "-f", "-o", "/dev/null"]
    cases: list[tuple[Command, Load, str, Command]] = [
        (["stat"], switches(200_000), "perf stat", ["perf", "stat"]),
        (["profile"], switches(200_000), "perf record",
         [*record, "-F", "999", "--call-graph", "dwarf,32768"]),
        (["profile", "--off-cpu"], switches(200_000), "perf record",
         [*record, "-e", "sched:sched_switch", "-g"]),
        (["why"], switches(200_000), "", []),
        (["trace", "-e", LSEEK], lseeks(2_000_000), "perf record", [*record, "-e", LSEEK]),
        (["syscalls"], lseeks(50_000), "strace", strace),
        (["syscalls", "-c"], lseeks(50_000), "strace -c", [*strace, "-c"]),
        (["watch", "open"], lseeks(2_000_000), "", []),
        (["mem", "--method", "faults"], faults(100_000), "perf record",
         [*record, "-e", "page-faults", "-c", "1", "-d"]),
    ]
    for verb, load, peer_name, peer in cases:
        ours = daemon.ctl(*verb, "-o", daemon.folder / "out.tracer", "-p")
        show(" ".join(map(str, verb)), load, ours, peer_name, [*peer, "-p"] if peer else [])


def in_guest(daemon: Daemon) -> None:
    ours = daemon.ctl("trace", "-e", LSEEK, "-o", daemon.folder / "out.tracer", "-p")
    peer: Command = ["trace-cmd", "record", "-e", LSEEK, "-o", daemon.folder / "trace.dat", "-P"]
    show("emulated: trace", lseeks(200_000), ours, "trace-cmd record", peer, attach_s=4)


def main() -> None:
    is_in_guest = sys.argv[1:] == ["--in-guest"]
    with Daemon() as daemon:
        (in_guest if is_in_guest else on_host)(daemon)
    if not is_in_guest and installed("trace-cmd"):
        subprocess.run([ROOT / "tests/guest/run", "-t", "900", sys.executable, "-Bu",
                        Path(__file__).resolve(), "--in-guest"], check=True)


if __name__ == "__main__":
    main()
