"""What a profile of Python costs at 99 Hz: beside py-spy, beside native code, and to the target."""

import time
from pathlib import Path

from harness import (ROOT, Command, Daemon, Job, compare, output, report_slowdown, run,
                     temporary_folder)

PYTHON = "/usr/bin/python3"
SECONDS = 10
DEPTH = 30

# Prints the time after each round of work. All threads but one wait, as a server's do.
SERVER = f"""
import sys, threading, time
def descend(depth, then):
    return descend(depth - 1, then) if depth else then()
def work():
    while True:
        for number in range(100000):
            number * number
        print(time.monotonic_ns(), flush=True)
for _ in range(int(sys.argv[1]) - 1):
    threading.Thread(target=descend, args=({DEPTH}, threading.Event().wait)).start()
descend({DEPTH}, work)
"""

NATIVE = f"""
volatile int sink;
__attribute__((noinline)) void descend(int depth) {{
  while (depth == 0) ++sink;
  descend(depth - 1);
  ++sink;
}}
int main(void) {{ descend({DEPTH}); }}
"""


def server(threads: int) -> Command:
    return [PYTHON, "-c", SERVER, str(threads)]


def our_cost(daemon: Daemon, command: Command, hertz: int, seconds: int) -> tuple[float, int]:
    """The CPU time of the daemon, its helpers and the client, and the number of samples."""
    with Job(command) as target, temporary_folder() as folder:
        time.sleep(1)
        folded = folder / "profile.folded"
        before_s = daemon.cpu_seconds()
        client = run(daemon.ctl("profile", "-F", str(hertz), "--duration", f"{seconds}s",
                                "-o", folded, "-p", str(target.pid)))
        lines = folded.read_text().splitlines()
        samples = sum(int(line.rpartition(" ")[2]) for line in lines if ";descend" in line)
        return client.cpu_s + daemon.cpu_seconds() - before_s, samples


def spy_cost(spy: Path, command: Command) -> float:
    with Job(command) as target, temporary_folder() as folder:
        time.sleep(1)
        # With its own -d, it would go on until it had all the samples that it fell behind on.
        with Job([spy, "record", "-r", "99", "-f", "raw", "-o", folder / "profile",
                  "-p", str(target.pid)]) as job:
            time.sleep(SECONDS)
            return job.stop().cpu_s


def cost_of_a_sample(daemon: Daemon, command: Command) -> float:
    """From two rates, which leaves out what a session costs to start."""
    few_s, few = our_cost(daemon, command, 99, 3)
    many_s, many = our_cost(daemon, command, 4999, 3)
    return (many_s - few_s) / (many - few)


def main() -> None:
    spy = Path(output([ROOT / "scripts/fetch-conda", "py-spy"]).strip()) / "bin/py-spy"
    with Daemon() as daemon, temporary_folder() as folder:
        for threads, at_most in ((200, 1 / 20), (1, 1.0)):
            compare(f"CPU for {SECONDS} s of Python, threads: {threads}",
                    our_cost(daemon, server(threads), 99, SECONDS)[0] * 1e3,
                    "py-spy", spy_cost(spy, server(threads)) * 1e3, "ms", at_most)
        (folder / "native.c").write_text(NATIVE)
        run(["gcc", "-O1", "-g", folder / "native.c", "-o", folder / "native"])
        compare(f"CPU for a sample of {DEPTH} Python frames",
                cost_of_a_sample(daemon, server(1)) * 1e6,
                "native", cost_of_a_sample(daemon, [folder / "native"]) * 1e6, "us", 1.5)
    report_slowdown(server(1))


if __name__ == "__main__":
    main()
