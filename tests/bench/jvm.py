"""What Java's frames cost, beside native ones of the same depth, and how soon they are named."""

import os
import signal
import subprocess
import time
from pathlib import Path
from statistics import median

from harness import (ROOT, Command, Daemon, Job, compare, cpu_seconds, installed, report,
                     report_slowdown, run, temporary_folder, workload)

ROUNDS = 3
WARM_UP_S = 2
MEASURED_S = 4
# Until this age a JVM's samples are unwound in smaller batches, in case it ends soon.
YOUNG_S = 20
CLASSES = 20_000
# That of the shape "deep" in Shapes.java.
DEPTH = 105

NATIVE = f"""
volatile long sink;
__attribute__((noinline)) static void descend(int depth) {{
  if (depth > 0) descend(depth - 1);
  for (int i = 0; i < (depth > 0 ? 1 : 20000); ++i) sink += i;
}}
int main(void) {{ for (;;) descend({DEPTH - 5}); }}
"""

TICKS = """
class Ticks {
  static long sink;
  static void descend(int depth) {
    if (depth > 0) descend(depth - 1);
    else for (int i = 0; i < 2000000; i++) sink = sink * sink + i;
  }
  public static void main(String[] args) {
    for (;; System.out.println(System.nanoTime())) descend(30);
  }
}
"""


def cpu_per_sample(pid: int, frequency: int) -> float:
    """Of the daemon and its helpers, in microseconds, once their caches are warm.

    The process is stopped before and after.
    """
    os.kill(pid, signal.SIGCONT)
    with Daemon() as daemon:
        run(daemon.ctl("profile", "-F", str(frequency), "--detach", "java", "-p", str(pid)))
        time.sleep(WARM_UP_S)
        before_s, busy_before_s = daemon.cpu_seconds(), cpu_seconds(pid)
        time.sleep(MEASURED_S)
        os.kill(pid, signal.SIGSTOP)
        samples = (cpu_seconds(pid) - busy_before_s) * frequency
        return (daemon.cpu_seconds() - before_s) / samples * 1e6


def sample_cost(java: Command, folder: Path) -> None:
    (folder / "native.c").write_text(NATIVE)
    run(["gcc", "-O1", "-g", folder / "native.c", "-o", folder / "native"])
    deep: Command = [*java, "shop.Shapes", "1000", workload("libjava_natives.so"), "deep"]
    with Job(deep) as managed, Job([folder / "native"]) as native:
        time.sleep(WARM_UP_S)
        for job in (managed, native):
            os.kill(job.pid, signal.SIGSTOP)
        time.sleep(YOUNG_S)
        for frequency in (99, 999):
            rounds = [[cpu_per_sample(job.pid, frequency) for job in (managed, native)]
                      for _ in range(ROUNDS)]
            ours, theirs = (median(one[side] for one in rounds) for side in (0, 1))
            compare(f"a sample of {DEPTH} frames at {frequency} Hz", ours, "native", theirs, "µs",
                    at_most=1.5)


def first_names(java: Command) -> None:
    churn: Command = [*java, "shop.Churn", str(CLASSES), "0"]
    with Daemon() as daemon, Job(churn, subprocess.PIPE) as busy:
        assert busy.process.stdout and busy.process.stdout.readline() == b"ready\n"
        start_s = time.perf_counter()
        profile = daemon.ctl("profile", "--format", "json", "--duration=10s", "-p", str(busy.pid))
        with Job(profile, subprocess.PIPE) as job:
            assert any(b"shop.Churn.main" in row for row in job.process.stdout or ())
            report(f"first named frames, with {CLASSES:,} classes",
                   (time.perf_counter() - start_s) * 1e3, "ms", at_most=1000)


def main() -> None:
    if not installed("javac"):
        return
    with temporary_folder() as folder:
        run(["javac", "-d", folder, *(ROOT / "tests/workloads/java/shop").glob("*.java")])
        java: Command = ["java", "-cp", folder]
        first_names(java)
        sample_cost(java, folder)
        (folder / "Ticks.java").write_text(TICKS)
        run(["javac", folder / "Ticks.java"])
        report_slowdown([*java, "Ticks"])


if __name__ == "__main__":
    main()
