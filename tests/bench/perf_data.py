"""How long a perf.data file with copies of stacks takes to fold, beside `perf script`."""

import subprocess

from harness import TRACERCTL, Command, compare, installed, median_ms, run, temporary_folder
from sampling import compile_command, count_folded

RUNS = 3


def main() -> None:
    if not installed("perf"):
        return
    with temporary_folder() as folder:
        data, folded = folder / "perf.data", folder / "out.folded"
        run(["perf", "record", "-N", "-e", "cpu-clock", "-F", "4000", "-m", "64M", "-o", data,
             "--call-graph", "dwarf,32768", "--", *compile_command(folder)])
        ours = median_ms(RUNS, [TRACERCTL, "report", "--no-debuginfod", data, "-o", folded])
        # perf finds inlined frames with addr2line, which would make it many times slower still.
        script: Command = ["perf", "script", "--no-inline", "-i", data]
        theirs = median_ms(RUNS, script)
        expected = subprocess.check_output([*script, "-G", "-F", "tid"]).count(b"\n")
        samples, whole = count_folded(folded)
    if samples != expected:
        raise RuntimeError(f"folded {samples} samples, and perf has {expected}")
    print(f"{samples:,} samples, {100 * whole / samples:.1f}% with whole stacks")
    compare("a DWARF perf.data to folded stacks", ours, "perf script", theirs, "ms", at_most=0.2)


if __name__ == "__main__":
    main()
