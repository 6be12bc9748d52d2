"""What timing a function costs, beside bpftrace and funclatency doing the same job.

User functions are timed on this machine, in a private copy of the workload. Kernel functions are
timed in a guest, where emulation makes only the ratios meaningful.
"""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path

from harness import (MB, ROOT, Command, Daemon, Job, compare, family, installed, median_ms, run,
                     temporary_folder, wait_until, workload)

KERNEL_FUNCTION = "__task_pid_nr_ns"
ROUNDS = 7
GUEST_ROUNDS = 3


def bpftrace(entry: str, leave: str) -> list[str | Path]:
    return ["bpftrace", "-e", f"{entry} {{ @start[tid] = nsecs; }} {leave} /@start[tid]/ "
            "{ @ns = hist(nsecs - @start[tid]); delete(@start[tid]); }"]


def ns_per_call(command: Command, calls: int, prefix: Command = ()) -> float:
    """By the workload's own clock, which it prints as "took NANOSECONDS"."""
    done = subprocess.run([*prefix, *command, str(calls)], check=True, text=True,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return int(done.stdout.partition("took ")[2].split()[0]) / calls


@contextlib.contextmanager
def attached(tool: Command, ready: str) -> Iterator[int]:
    with tempfile.NamedTemporaryFile() as out, Job(["stdbuf", "-oL", *tool], out.fileno()) as job:
        wait_until(lambda: ready in Path(out.name).read_text(), f"{tool[0]} to attach", 120)
        yield job.pid
        job.stop()


def under(tool: Command, ready: str, measure: Callable[[], float]) -> float:
    with attached(tool, ready):
        return measure()


def least_of(runs: int, measure: Callable[[], float]) -> float:
    """Interference only ever adds to a time this short."""
    return min(measure() for _ in range(runs))


def distinct_resident_mb(pids: list[int]) -> float:
    """Each physical page once, however many of the processes map it."""
    page, present, frame_mask = os.sysconf("SC_PAGESIZE"), 1 << 63, (1 << 55) - 1
    frames: set[int] = set()
    for pid in pids:
        with open(f"/proc/{pid}/pagemap", "rb") as pagemap:
            for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
                first, end = (int(text, 16) // page for text in line.split()[0].split("-"))
                entries = array("Q", os.pread(pagemap.fileno(), 8 * (end - first), 8 * first))
                frames.update(entry & frame_mask for entry in entries if entry & present)
    return len(frames) * page / MB


def memory_while_attached(program: Path, peer: Command) -> None:
    with Job(["env", "WORKLOAD_GATE=1", program, "tick", "1"], stdin=subprocess.PIPE) as target:
        pid = str(target.pid)
        wait_until(lambda: Path(f"/proc/{pid}/exe").resolve() == program, "the workload")
        with Daemon() as daemon:
            ours = daemon.ctl("latency", f"{program}:tick", "-p", pid, "--format", "json")
            with attached(ours, "header") as client:
                our_mb = distinct_resident_mb([client, *family(daemon.pid)])
        with attached([*peer, "-p", pid], "Attaching") as tracer:
            wait_until(lambda: any("perf_event" in str(fd.resolve())
                                   for fd in Path(f"/proc/{tracer}/fd").iterdir()), "the probes")
            their_mb = distinct_resident_mb([tracer])
    compare("distinct resident pages of all three, attached", our_mb, "bpftrace", their_mb, "MB",
            at_most=0.5)


def start_and_stop(program: Path, peer: Command) -> None:
    theirs = [*peer, "-c", f"{program} tick 1"]
    with Daemon() as daemon:
        ours = daemon.ctl("latency", f"{program}:tick", "--", program, "tick", "1")
        client_bytes = run(ours).peak_rss_bytes
        our_bytes = client_bytes + daemon.rss_bytes(peak=True)
        compare("start and stop", median_ms(9, ours),
                "bpftrace", median_ms(5, theirs), "ms", at_most=0.25)
    their_mb = run(theirs).peak_rss_bytes / MB
    # The sum counts the libraries that these processes share once for each of them.
    compare("peak RSS, sum of client, daemon and helper", our_bytes / MB, "bpftrace", their_mb,
            "MB", at_most=0.5)
    compare("peak RSS, daemon and helper", (our_bytes - client_bytes) / MB, "bpftrace", their_mb,
            "MB")
    memory_while_attached(program, peer)


def user_functions() -> None:
    with temporary_folder() as folder:
        program = Path(shutil.copy(workload("call_shapes_O0"), folder))
        function = f"{program}:tick"
        peer = bpftrace(f"uprobe:{function}", f"uretprobe:{function}")
        start_and_stop(program, peer)

        def per_call(prefix: Command = (), calls: int = 30_000) -> float:
            return least_of(3, lambda: ns_per_call([program, "tick"], calls, prefix))

        bare = per_call()
        ticking = [*peer[:2], f'{peer[2]} i:ms:100 {{ printf("on\\n"); }}']
        with Daemon() as daemon:
            # In turns, since the machine's speed drifts by more than the tools differ.
            rounds = [(per_call(daemon.ctl("latency", function, "--uretprobe", "--")),
                       under(["funclatency", function], "Tracing", per_call),
                       per_call(daemon.ctl("latency", function, "--")),
                       under(ticking, "on\n", per_call))
                      for _ in range(ROUNDS)]
        uretprobe, funclatency, returns, theirs = (min(times) - bare for times in zip(*rounds))
        compare("per call, --uretprobe", uretprobe, "bpftrace", theirs, "ns", at_most=1)
        compare("per call, --uretprobe", uretprobe, "funclatency", funclatency, "ns", at_most=1)
        compare("per call, return instructions", returns, "bpftrace", theirs, "ns")


def kernel_functions() -> None:
    def per_call() -> float:
        return least_of(7, lambda: ns_per_call([workload("call_shapes"), "getppid"], 10_000))

    ticking = bpftrace(f'i:ms:500 {{ printf("on\\n"); }} kprobe:{KERNEL_FUNCTION}',
                       f"kretprobe:{KERNEL_FUNCTION}")
    with Daemon() as daemon:
        ours = daemon.ctl("latency", KERNEL_FUNCTION, "-a", "--method")
        rounds = [(per_call(), under([*ours, "fentry"], "Timing", per_call),
                   under(["funclatency", KERNEL_FUNCTION], "Tracing", per_call),
                   under([*ours, "kprobe"], "Timing", per_call), under(ticking, "on\n", per_call))
                  for _ in range(GUEST_ROUNDS)]
    bare, fentry, funclatency, kprobe, theirs = (min(times) for times in zip(*rounds))
    for name, peer in (("bpftrace", theirs), ("funclatency", funclatency)):
        compare("emulated, per kernel call, fentry (default)", fentry - bare, name, peer - bare,
                "ns", at_most=1)
        compare("emulated, per kernel call, kprobe", kprobe - bare, name, peer - bare, "ns")


def main() -> None:
    if not (installed("bpftrace") and installed("funclatency")):
        return
    if sys.argv[1:] == ["--in-guest"]:
        kernel_functions()
        return
    user_functions()
    subprocess.run([ROOT / "tests/guest/run", sys.executable, "-Bu", Path(__file__).resolve(),
                    "--in-guest"], check=True)


if __name__ == "__main__":
    main()
