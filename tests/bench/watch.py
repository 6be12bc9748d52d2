"""The CPU time that `watch exec` and `watch disk` take for each event, beside libbpf-tools.

It is the time in BPF programs, as the kernel counts it, plus that of the tool's processes. The
peers trace the whole host, so all runs in a guest, where only the ratios are meaningful.
"""

import re
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from harness import (ROOT, TRACERCTL, Command, Daemon, Job, compare, cpu_seconds, installed, run,
                     wait_until, workload)

ROUNDS = 3
PROCESSES = 500
BLOCKS = 3000


def bpf_seconds() -> float:
    programs = subprocess.run(["bpftool", "prog"], check=True, capture_output=True, text=True)
    return sum(map(int, re.findall(r"run_time_ns (\d+)", programs.stdout))) / 1e9


def cost_s(daemon: Daemon, tool: Command, title: str, work: Command) -> float:
    is_ours = tool[0] == TRACERCTL
    lines = daemon.folder / "lines"
    with lines.open("wb") as file, Job(["stdbuf", "-oL", *tool], file.fileno()) as job:
        wait_until(lambda: title in lines.read_text(), str(tool[0]), 120)

        def used_s() -> float:
            return cpu_seconds(job.pid) + (daemon.cpu_seconds() if is_ours else 0)

        before_s = bpf_seconds() + used_s()
        run(work)
        # For the last lines to be written.
        time.sleep(0.3)
        after_s = used_s() + bpf_seconds()
        job.stop()
    return after_s - before_s


def in_guest() -> None:
    Path("/proc/sys/kernel/bpf_stats_enabled").write_text("1")
    spawn: Command = [workload("watched"), "spawn", str(PROCESSES)]
    disk: Command = [workload("watched"), "disk", str(BLOCKS), "/dev/vda"]
    requests = BLOCKS * 3 // 2
    cases = ((["exec", "-e", "exec"], "execsnoop", "PCOMM", spawn, PROCESSES),
             (["exec", "-e", "exit"], "exitsnoop", "PCOMM", spawn, PROCESSES),
             (["disk", "--slower-than", "1s"], "biolatency", "Tracing", disk, requests))
    with Daemon() as daemon:
        for options, peer, title, work, events in cases:
            rounds = [(cost_s(daemon, daemon.ctl("watch", *options), "COMM", work),
                       cost_s(daemon, [peer], title, work)) for _ in range(ROUNDS)]
            ours, theirs = (median(costs) * 1e6 / events for costs in zip(*rounds))
            compare(f"emulated: watch {' '.join(options)}", ours, peer, theirs, "us", at_most=1)


def main() -> None:
    if sys.argv[1:] == ["--in-guest"]:
        in_guest()
    elif installed("execsnoop"):
        subprocess.run([ROOT / "tests/guest/run", "-t", "1200", sys.executable, "-Bu",
                        Path(__file__).resolve(), "--in-guest"], check=True)


if __name__ == "__main__":
    main()
