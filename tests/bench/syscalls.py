"""What `tracerctl syscalls` costs its target and the rest of the host, beside strace."""

import contextlib
import ctypes
import os
import re
import signal
import struct
import subprocess
import sys
from collections.abc import Iterator
from statistics import median

import postgres
from harness import (NOBODY, Command, Daemon, Job, compare, installed, median_ms, report, run,
                     workload)

ROUNDS = 3
BLOCKS = 100_000
DD: Command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=64", f"count={BLOCKS}"]


def added_ns_a_call(tracer: Command, untraced_ms: float) -> float:
    """Until the last line is in the file, less what the tracer takes to start and stop."""
    whole_ms = median_ms(ROUNDS, [*tracer, *DD])
    return (whole_ms - median_ms(ROUNDS, [*tracer, "true"]) - untraced_ms) * 1e6 / (2 * BLOCKS)


def every_call_to_a_file(daemon: Daemon) -> None:
    lines = daemon.folder / "calls.txt"
    untraced_ms = median_ms(ROUNDS, DD)
    tracer = [*NOBODY, *daemon.ctl("syscalls", "-o", lines, "--")]
    ours = added_ns_a_call(tracer, untraced_ms)
    run([*tracer, *DD])
    report("dd bs=64: calls missing from the file",
           2 * BLOCKS - len(re.findall(r", 64\) = 64 <", lines.read_text())), "calls", at_most=0)
    if installed("strace"):
        strace: Command = ["strace", "-f", "-T", "-o", daemon.folder / "strace.txt"]
        compare("dd bs=64: time added to a call", ours, "strace -f -T",
                added_ns_a_call(strace, untraced_ms), "ns", at_most=1 / 10)


@contextlib.contextmanager
def empty_programs() -> Iterator[None]:
    """The least that a tracer on these tracepoints can cost: programs that only return."""
    libbpf = ctypes.CDLL("libbpf.so.1")
    raw_tracepoint, move, leave = 17, 0xb7, 0x95
    code = struct.pack("B7xB7x", move, leave)
    with contextlib.ExitStack() as stack:
        def held(fd: int) -> int:
            if fd < 0:
                raise OSError(-fd, os.strerror(-fd))
            stack.callback(os.close, fd)
            return fd

        for tracepoint in (b"sys_enter", b"sys_exit"):
            program = held(libbpf.bpf_prog_load(raw_tracepoint, None, b"GPL", code,
                                                ctypes.c_size_t(2), None))
            held(libbpf.bpf_raw_tracepoint_open(tracepoint, program))
        yield


@contextlib.contextmanager
def tracing(daemon: Daemon, pid: int, *options: str) -> Iterator[None]:
    run(daemon.ctl("syscalls", *options, "-p", str(pid), "--detach", "bench"))
    try:
        yield
    finally:
        run(daemon.ctl("session", "stop", "bench"))


def outside_the_target(daemon: Daemon) -> None:
    calls = 3_000_000
    loop: Command = [workload("lseek_loop"), str(calls)]

    def ns_a_call() -> float:
        return median(run(loop).cpu_s for _ in range(ROUNDS)) * 1e9 / calls

    untraced_ns = ns_a_call()
    report("lseek with no session", untraced_ns, "ns")
    with empty_programs():
        report("  added by empty programs", ns_a_call() - untraced_ns, "ns")
    with Job(["sleep", "infinity"]) as target:
        for what, options in (("selected", ()), ("not selected", ("-e", "openat"))):
            with tracing(daemon, target.pid, *options):
                report(f"  added outside the target, if {what}", ns_a_call() - untraced_ns, "ns")


def pgbench_slowdown(daemon: Daemon) -> None:
    if not installed("pgbench"):
        return
    with postgres.under_selects() as load:
        for option in ("--failed", "-c"):
            percent, _ = load.slowdown(daemon.ctl("syscalls", option, "-p", str(load.server)))
            report(f"pgbench -S under syscalls {option}", percent, "% slower", at_most=5)
        percent, _ = load.slowdown([sys.executable, "-B", __file__, "--empty-programs"])
        report("pgbench -S under empty programs", percent, "% slower")


def start_and_stop(daemon: Daemon) -> None:
    for verb in (["syscalls"], ["trace", "-e", "syscalls:*"]):
        report(f"start and stop: {' '.join(verb)} -- true",
               median_ms(11, [*NOBODY, *daemon.ctl(*verb, "--", "true")]), "ms", at_most=100)
    with subprocess.Popen([*NOBODY, "env", "WORKLOAD_GATE=1", workload("syscall_shapes"), "threads",
                           "2000"], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
        assert target.stdout is not None
        target.stdout.readline()
        trace = daemon.ctl("trace", "-e", "syscalls:*", "--duration", "1ms", "-p", str(target.pid))
        report("  the same trace on 2,000 threads", median_ms(5, [*NOBODY, *trace]), "ms")


def main() -> None:
    if sys.argv[1:] == ["--empty-programs"]:
        with empty_programs(), contextlib.suppress(KeyboardInterrupt):
            signal.pause()
        return
    with Daemon() as daemon:
        every_call_to_a_file(daemon)
        pgbench_slowdown(daemon)
        start_and_stop(daemon)
        outside_the_target(daemon)


if __name__ == "__main__":
    main()
