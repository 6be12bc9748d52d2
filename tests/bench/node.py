"""What a sample of Node costs beside a native one of the same depth, and how Node is slowed."""

import os
import signal
import time
from statistics import median

from harness import (Command, Daemon, Job, compare, cpu_seconds, installed, output, report,
                     report_slowdown, run, temporary_folder, workload)

DEPTH = 40
# With Node's own frames and those of the C library, below the program's.
NODE_ROOT_FRAMES = 20
RATE = 999
SECONDS = 4
# Until this age Node's samples are unwound in smaller batches, in case it ends soon.
YOUNG_S = 20

# Prints the time after each round of work.
PROGRAM = f"""
function descend(depth, x) {{
  if (depth > 0) return descend(depth - 1, x) + 1;
  for (let i = 0; i < 100000; i++) x = Math.imul(x, x) + i & 0xfffffff;
  return x;
}}
for (;;) {{
  for (let i = 0; i < 20; i++) descend({DEPTH}, i);
  require("fs").writeSync(1, process.hrtime.bigint() + "\\n");
}}
"""


def sample_cost_us(pid: int) -> float:
    """The daemon's and its helpers' CPU time, once the symbols have been read.

    The process is stopped afterwards.
    """
    os.kill(pid, signal.SIGCONT)
    with Daemon() as daemon:
        run(daemon.ctl("profile", "-F", str(RATE), "--detach", "cost", "-p", str(pid)))
        time.sleep(2)
        before_s, busy_before_s = daemon.cpu_seconds(), cpu_seconds(pid)
        time.sleep(SECONDS)
        os.kill(pid, signal.SIGSTOP)
        samples = (cpu_seconds(pid) - busy_before_s) * RATE
        return (daemon.cpu_seconds() - before_s) / samples * 1e6


def sample_cost(node: Command, native: Command) -> None:
    with Job(node) as managed:
        report(f"CPU for a sample in Node's first {YOUNG_S} s", sample_cost_us(managed.pid), "us")
        with Job(native) as peer:
            theirs = median(sample_cost_us(peer.pid) for _ in range(3))
        # By now it is no longer young.
        ours = median(sample_cost_us(managed.pid) for _ in range(3))
    compare("CPU for a sample of Node", ours, "native", theirs, "us", at_most=1.5)


def main() -> None:
    if not installed("node"):
        return
    print("Node", output(["node", "--version"]).strip())
    with temporary_folder() as folder:
        script = folder / "descend.js"
        script.write_text(PROGRAM)
        native: Command = [workload("stack_shapes"), "nest", "100000",
                           str(DEPTH + NODE_ROOT_FRAMES)]
        sample_cost(["node", script], native)
        report_slowdown(["node", script])


if __name__ == "__main__":
    main()
