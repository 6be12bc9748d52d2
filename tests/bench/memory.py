"""The growth report on recordings of page faults, beside `perf script` on as many samples."""

import subprocess
from pathlib import Path

from harness import (MB, TRACERCTL, Command, Daemon, compare, installed, median_ms, output, report,
                     run, workload)

PAGES = 100_000
SAMPLES = 2_000_000


def faults(samples: int) -> list[str | Path]:
    return [workload("refault"), str(PAGES), "1", str(samples // PAGES)]


def record_for_growth(daemon: Daemon, samples: int) -> Command:
    """Records that many faults, and gives the command that reports their growth."""
    recording = daemon.folder / f"{samples}.tracer"
    before_s = daemon.cpu_seconds()
    printed = output(daemon.ctl("mem", "--method", "faults", "-c", "1", "--buffer-size", "128M",
                                "-o", recording, "--", *faults(samples)))
    daemon_s = daemon.cpu_seconds() - before_s
    whole = printed.split()[1]
    command: Command = [TRACERCTL, "report", recording, "--view", "growth", "--range", whole,
                        "--hot", whole]
    recorded = int(output(command).splitlines()[-1].split(",")[1])
    report(f"faults recorded, of {samples:,}", recorded, "samples")
    report("  the daemon's CPU time for each", daemon_s / recorded * 1e9, "ns")
    report("  the recording's size for each", recording.stat().st_size / recorded, "bytes")
    return command


def peak_mb(command: Command) -> float:
    """From a small parent, since a child's peak starts at that of its parent."""
    timed = subprocess.run(["time", "-f", "%M", *command], check=True, capture_output=True)
    return int(timed.stderr.split()[-1]) * 1024 / MB


def growth(daemon: Daemon) -> None:
    small = record_for_growth(daemon, SAMPLES)
    small_ms = median_ms(5, small)
    if installed("perf"):
        data = daemon.folder / "perf.data"
        run(["perf", "record", "-N", "-m", "128M", "-c", "1", "--data", "--phys-data", "-e",
             "minor-faults", "-o", data, "--", *faults(SAMPLES)])
        script: Command = ["perf", "script", "-i", data, "-F", "pid,tid,time,event,addr,phys_addr"]
        perf_ms = median_ms(3, script)
        compare("growth of 2,000,000 faults", small_ms, "perf script", perf_ms, "ms", at_most=0.1)
    large = record_for_growth(daemon, 10 * SAMPLES)
    large_ms = median_ms(3, large)
    compare("growth of 20,000,000 faults", large_ms, "a tenth of them", small_ms, "ms", at_most=12)
    if installed("time"):
        compare("  its peak memory", peak_mb(large), "a tenth of them", peak_mb(small), "MB",
                at_most=1.2)


def main() -> None:
    with Daemon() as daemon:
        growth(daemon)


if __name__ == "__main__":
    main()
