"""How well `mem` finds the hot set of a large table, 90% of whose updates go to that set.

Run by itself, it takes the names of the cases to run.
"""

import json
import sys
from pathlib import Path
from subprocess import DEVNULL, check_output

from harness import NOBODY, TRACERCTL, Daemon, report, status_number

# The table in GiB, its hot part, and the threads.
CASES = {"4g": (4, "320M", 1), "uniform": (4, "0", 1), "13g": (13, "1G", 4)}


def hot_set(daemon: Daemon, length_gib: int, hot: str, threads: int) -> None:
    """As a plain user, for 10 s from when the table has been filled."""
    length = f"{length_gib}G"
    if status_number(Path("/proc/meminfo"), "MemAvailable") >> 20 < length_gib + 2:
        print(f"there is too little free memory for a table of {length}")
        return
    recording = daemon.folder / f"{length}-{hot}.tracer"
    # By relative paths, since that user may be unable to reach the checkout.
    printed = check_output(
        [*NOBODY, "./tracerctl", "--socket", daemon.socket, "mem", "-o", recording, "--",
         "workloads/gups", "--length", length, "--hot", hot, "--threads", str(threads),
         "--seconds", "10"], cwd=TRACERCTL.parent, text=True, stderr=DEVNULL)
    start, size = (int(part, 0) for part in printed.split()[3].split("+"))
    lines = check_output([TRACERCTL, "report", recording, "--format", "json"], stderr=DEVNULL)
    rows = [json.loads(line) for line in lines.splitlines()]
    memory = next(row for row in rows if row["type"] == "memory")
    regions = [row for row in rows if row["type"] == "region"]
    report(f"{length} table, {hot} hot, {threads} threads, {memory['method']}", memory["samples"],
           "samples")
    report("  with an address", 100 * memory["address_share"], "%")
    report("  hot regions", sum(row["hot"] for row in regions), "found")
    if size:
        found, found_size = int(regions[0]["start"], 16), regions[0]["length"]
        shared = max(0, min(start + size, found + found_size) - max(start, found))
        report("  the top region's share", 100 * regions[0]["share"], "%")
        report("  its error, as 1 - intersection over union",
               100 - 100 * shared / (size + found_size - shared), "%", at_most=10)


def main() -> None:
    with Daemon() as daemon:
        for name in sys.argv[1:] or CASES:
            hot_set(daemon, *CASES[name])


if __name__ == "__main__":
    main()
