"""Listing BPF attachments among 200,000 open fds, beside `bpftool perf`."""

import os
import subprocess
import sys

from harness import Command, Daemon, Job, compare, installed, median_ms, run, workload

FDS = 200_000
RUNS = 11


def measure() -> None:
    holding: Command = [workload("bpf_holder"), f"fds={FDS}", "uprobe", "uretprobe:link"]
    with Job(holding, stdout=subprocess.PIPE, stdin=subprocess.PIPE) as holder, Daemon() as daemon:
        assert holder.process.stdout is not None
        if b"ready\n" not in iter(holder.process.stdout.readline, b""):
            raise RuntimeError(holder.stderr())
        theirs = median_ms(RUNS, ["bpftool", "perf"])
        first = run(daemon.ctl("bpf")).wall_s * 1e3
        compare(f"bpf, {FDS:,} fds", median_ms(RUNS, daemon.ctl("bpf")), "bpftool perf", theirs,
                "ms", at_most=0.25)
        compare("  a daemon's first listing", first, "bpftool perf", theirs, "ms")
        compare("  --method proc", median_ms(RUNS, daemon.ctl("bpf", "--method", "proc")),
                "bpftool perf", theirs, "ms")


def main() -> None:
    if os.getpid() == 1:
        measure()
    elif installed("bpftool"):
        # Both tools then walk the same fds, whatever else this host is running.
        subprocess.run(["unshare", "--pid", "--fork", "--kill-child", "--mount-proc",
                        sys.executable, __file__], check=True)


if __name__ == "__main__":
    main()
