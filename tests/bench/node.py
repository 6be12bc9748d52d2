"""What a sample of Node costs beside a native one of the same depth, and how Node is slowed."""

import time
from statistics import median

from harness import (Command, Daemon, Job, compare, cpu_seconds, installed, output, report, run,
                     temporary_folder, workload)

DEPTH = 40
# With Node's own frames and those of the C library, below the program's.
NODE_ROOT_FRAMES = 20
RATE = 999
SECONDS = 4
ROUNDS = 5

# Prints how many milliseconds its rounds took, after a warm-up.
PROGRAM = """
function descend(depth, x) {
  if (depth > 0) return descend(depth - 1, x) + 1;
  for (let i = 0; i < 100000; i++) x = Math.imul(x, x) + i & 0xfffffff;
  return x;
}
function time(rounds) {
  const start = performance.now();
  for (let i = 0; i < rounds; i++) descend(Number(process.argv[2]), i);
  return performance.now() - start;
}
time(1000);
require("fs").writeFileSync(process.argv[4], String(time(Number(process.argv[3]))));
"""


def sample_cost_us(program: Command) -> float:
    """The daemon's and its helpers' CPU time, once the symbols have been read."""
    with Daemon() as daemon, Job(program) as target:
        with Job(daemon.ctl("profile", "-F", str(RATE), "-p", str(target.pid))) as profiler:
            time.sleep(2)
            cpu_s = daemon.cpu_seconds()
            target_s = cpu_seconds(target.pid)
            time.sleep(SECONDS)
            cpu_s = daemon.cpu_seconds() - cpu_s
            target_s = cpu_seconds(target.pid) - target_s
            profiler.stop()
    return cpu_s / (target_s * RATE) * 1e6


def main() -> None:
    if not installed("node"):
        return
    print("Node", output(["node", "--version"]).strip())
    with temporary_folder() as folder:
        script, result = folder / "descend.js", folder / "milliseconds"
        script.write_text(PROGRAM)
        native: Command = [workload("stack_shapes"), "nest", "100000",
                           str(DEPTH + NODE_ROOT_FRAMES)]
        compare("CPU for a sample of Node",
                sample_cost_us(["node", script, str(DEPTH), "1e9", result]),
                "native", sample_cost_us(native), "us", at_most=1.5)

        def milliseconds(profiler: Command) -> float:
            run([*profiler, "node", script, str(DEPTH), "5000", result])
            return float(result.read_text())

        with Daemon() as daemon:
            ratios = [milliseconds(daemon.ctl("profile", "-F", "99", "--")) / milliseconds([])
                      for _ in range(ROUNDS)]
        report("Node's slowdown at 99 Hz", 100 * (median(ratios) - 1), "%", at_most=1)


if __name__ == "__main__":
    main()
