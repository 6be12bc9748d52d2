"""What a profile of g++ costs, beside `perf record --call-graph dwarf` and `perf script`."""

import shutil
import subprocess
import time
from dataclasses import dataclass
from pathlib import Path
from statistics import median

from harness import (MB, ROOT, TRACERCTL, Command, Daemon, Job, compare, family, installed, report,
                     run, temporary_folder, wait_until)

PLAIN_UID = 65534
PYTHON = "/usr/bin/python3"
ROUNDS = 5
ALWAYS_ON_WARM_UP_S = 5
ALWAYS_ON_S = 15

BUSY_PYTHON = """
import json, re, zlib
while True:
    text = json.dumps([{"n": n, "s": str(n) * 9} for n in range(9999)])
    zlib.compress(re.sub("[0-4]+", "x", text).encode())
    sorted(json.loads(text), key=lambda row: row["s"])
"""

# Runs a command, and writes down the CPU time that both have used and when it ended. A profiler's
# own cost is then its total less this, which holds whatever the machine does to the compile.
# It is native, since a first Python in a new daemon adds a fixed cost that is not the compiler's.
TIMED = r"""
#include <spawn.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
int main(int argc, char** argv, char** environment) {
  pid_t child;
  struct rusage used;
  struct timespec now;
  if (posix_spawnp(&child, argv[2], 0, 0, argv + 2, environment)) return 1;
  wait4(child, 0, 0, &used);
  clock_gettime(CLOCK_MONOTONIC, &now);
  const long us = used.ru_utime.tv_usec + used.ru_stime.tv_usec + clock();
  fprintf(fopen(argv[1], "w"), "%f %f", used.ru_utime.tv_sec + used.ru_stime.tv_sec + us / 1e6,
          now.tv_sec + now.tv_nsec / 1e9);
}
"""


def compile_command(folder: Path) -> Command:
    source = shutil.copy(ROOT / "tests/data/heavy_compile.txt", folder / "heavy.cc")
    return ["g++", "-O2", "-c", source, "-o", folder / "heavy.o"]


def run_around_compile(profiler: Command, folder: Path) -> tuple[float, float]:
    """The profiler's CPU time, and the time from the end of the compile to its own end."""
    times, timed = folder / "times", folder / "timed"
    subprocess.run(["gcc", "-xc", "-", "-o", timed], input=TIMED, text=True, check=True)
    cost = run([*profiler, "--", timed, times, *compile_command(folder)])
    now_s = time.monotonic()
    compile_cpu_s, compile_end_s = map(float, times.read_text().split())
    return cost.cpu_s - compile_cpu_s, now_s - compile_end_s


def count_folded(path: Path) -> tuple[int, int]:
    """All samples, and those with whole stacks."""
    counts = [(int(line.rpartition(b" ")[2]), b"[truncated]" not in line)
              for line in path.read_bytes().splitlines()]
    return sum(count for count, _ in counts), sum(count for count, whole in counts if whole)


def perf_cost() -> tuple[float, float]:
    """CPU time and bytes, for each sample."""
    with temporary_folder() as folder:
        data = folder / "perf.data"
        record: Command = ["perf", "record", "-N", "-e", "cpu-clock", "-F", "999", "-o", data,
                           "--call-graph", "dwarf,32768"]
        cpu_s = run_around_compile(record, folder)[0]
        cpu_s += run(["perf", "script", "--no-inline", "-i", data]).cpu_s
        listing = subprocess.check_output(["perf", "script", "-G", "-F", "tid", "-i", data])
        samples = listing.count(b"\n")
        return cpu_s / samples, data.stat().st_size / samples


@dataclass
class Profile:
    cpu_s_per_sample: float
    delay_s: float
    whole_share: float
    bytes_per_sample: float


def our_cost(uid: int, output_name: str, earlier_runs: int = 0) -> Profile:
    """With a new daemon. Without earlier runs, reading every symbol table is part of the cost."""
    with Daemon() as daemon:
        folder = daemon.folder
        output, folded = folder / output_name, folder / "out.folded"
        # A plain user may be unable to reach the checkout.
        client = shutil.copy(TRACERCTL, folder)
        command: Command = ["setpriv", f"--reuid={uid}", f"--regid={uid}", "--clear-groups", client,
                            "--socket", daemon.socket, "profile", "-e", "cpu-clock", "-o", output]
        for _ in range(earlier_runs + 1):
            before_s = daemon.cpu_seconds()
            client_s, delay_s = run_around_compile(command, folder)
            # The helper's time reaches the daemon when it is reaped.
            wait_until(lambda: len(family(daemon.pid)) == 1, "the symbol helper to end")
        cpu_s = daemon.cpu_seconds() - before_s + client_s
        if output != folded:
            run([TRACERCTL, "report", output, "-o", folded])
        samples, whole = count_folded(folded)
        return Profile(cpu_s / samples, delay_s, whole / samples, output.stat().st_size / samples)


def against_perf() -> None:
    recorded = our_cost(PLAIN_UID, "out.tracer")
    report("g++: stacks that are whole", 100 * recorded.whole_share, "%")
    if not installed("perf"):
        report("g++: CPU per sample", recorded.cpu_s_per_sample * 1e6, "µs")
        report("g++: recording per sample", recorded.bytes_per_sample, "bytes")
        return
    # In turns, since the machine's speed drifts.
    rounds = [(our_cost(PLAIN_UID, "out.folded"), perf_cost(), our_cost(0, "out.folded"),
               our_cost(PLAIN_UID, "out.folded", earlier_runs=2)) for _ in range(ROUNDS)]
    plain, perf, root, kept = zip(*rounds)
    perf_us = median(cpu_s for cpu_s, _ in perf) * 1e6
    for who, runs, target in (("a plain user", plain, 0.15),
                              ("root, kernel frames too", root, 0.15),
                              ("with indexes kept", kept, 0.1)):
        compare(f"g++: CPU per sample, {who}", median(one.cpu_s_per_sample for one in runs) * 1e6,
                "perf", perf_us, "µs", target)
    compare("g++: recording per sample", recorded.bytes_per_sample, "perf", perf[0][1], "bytes",
            at_most=1 / 200)
    report("g++: end of the run to the report", median(one.delay_s for one in plain) * 1e3, "ms",
           at_most=200)


def ring_bytes(pid: int) -> int:
    maps = Path(f"/proc/{pid}/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if line.endswith("[perf_event]")]
    return sum(int(end, 16) - int(start, 16) for start, end in spans)


def always_on(name: str, command: Command) -> None:
    with Daemon() as daemon, Job(command) as busy:
        run(daemon.ctl("profile", "-F", "99", "--detach", "always", "--keep", "16M",
                       "-p", str(busy.pid)))
        time.sleep(ALWAYS_ON_WARM_UP_S)
        before_s = daemon.cpu_seconds()
        time.sleep(ALWAYS_ON_S)
        share = (daemon.cpu_seconds() - before_s) / ALWAYS_ON_S
        report(f"99 Hz on {name}: CPU", share * 100, "%", at_most=0.25)
        report(f"99 Hz on {name}: resident", daemon.rss_bytes() / MB, "MB", at_most=100)
        report(f"99 Hz on {name}: kernel rings", ring_bytes(daemon.pid) / MB, "MB")


def main() -> None:
    if installed("g++"):
        against_perf()
    always_on("python3", [PYTHON, "-c", BUSY_PYTHON])


if __name__ == "__main__":
    main()
