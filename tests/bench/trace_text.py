"""The CPU that daemon plus client take for each event printed into a pipe, beside trace_pipe."""

import contextlib
import os
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from harness import (LSEEK, MB, SWITCH, Command, Daemon, Job, compare, report, tracefs_instance,
                     wait_until, workload)

EVENTS = 3_000_000


@dataclass
class Result:
    lines: int
    cpu_s: float
    peak_rss_bytes: int = 0

    @property
    def ns_each(self) -> float:
        return self.cpu_s * 1e9 / self.lines


@contextlib.contextmanager
def gated(command: Command) -> Iterator[subprocess.Popen[bytes]]:
    """A workload on one CPU, which starts when its stdin is closed."""
    cpu = str(min(os.sched_getaffinity(0)))
    with subprocess.Popen(["taskset", "-c", cpu, "env", "WORKLOAD_GATE=1", *command],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdout and process.stdout.readline() == b"ready\n"
        yield process


def ours(event: str, command: Command) -> Result:
    with Daemon() as daemon, gated(command) as target:
        before_s = daemon.cpu_seconds()
        reader, writer = os.pipe()
        trace = daemon.ctl("trace", "-e", event, "--buffer-size", "16M", "-p", str(target.pid))
        with Job(trace, stdout=writer) as client:
            os.close(writer)
            # The header comes once the session is armed, in one write.
            if not os.read(reader, 1 << 16):
                raise RuntimeError(client.stderr())
            with subprocess.Popen(["wc", "-l"], stdin=reader, stdout=subprocess.PIPE) as counter:
                os.close(reader)
                target.communicate()
                cost = client.wait()
                lines = int(counter.communicate()[0])
            return Result(lines, cost.cpu_s + daemon.cpu_seconds() - before_s,
                          cost.peak_rss_bytes + daemon.rss_bytes(peak=True))


def trace_pipe(event: str, command: Command) -> Result:
    with tracefs_instance() as instance, gated(command) as target:
        cpu = instance / f"per_cpu/cpu{min(os.sched_getaffinity(0))}"
        # Room for every event, since the reader is slower than the workload.
        (cpu / "buffer_size_kb").write_text(str(EVENTS * 80 // 1024))
        (instance / "trace_clock").write_text("mono")
        (instance / "options/event-fork").write_text("1")
        (instance / "set_event_pid").write_text(str(target.pid))
        (instance / "set_event").write_text(event)
        reader, writer = os.pipe()
        with (subprocess.Popen(["wc", "-l"], stdin=reader, stdout=subprocess.PIPE) as counter,
              Job(["cat", instance / "trace_pipe"], stdout=writer) as cat):
            os.close(reader)
            os.close(writer)
            target.communicate()
            wait_until(lambda: (cpu / "stats").read_text().startswith("entries: 0\n"), "cat")
            cpu_s = cat.stop().cpu_s
            return Result(int(counter.communicate()[0]), cpu_s)


def lseeks(count: int, per_second: int = 0) -> Command:
    return [workload("lseek_loop"), str(count), str(per_second)]


def main() -> None:
    once = ours(LSEEK, lseeks(EVENTS))
    compare("live text, lseek", once.ns_each, "cat trace_pipe",
            trace_pipe(LSEEK, lseeks(EVENTS)).ns_each, "ns", at_most=0.1)
    ping_pong: Command = [workload("ping_pong"), str(EVENTS // 2)]
    switches = ours(SWITCH, ping_pong)
    compare("live text, sched_switch", switches.ns_each, "cat trace_pipe",
            trace_pipe(SWITCH, ping_pong).ns_each, "ns", at_most=0.1)

    sustained = ours(LSEEK, lseeks(20_000_000, per_second=2_000_000))
    report("missing of 2,000,000 a second for 10 s", 20_000_000 - sustained.lines, "events",
           at_most=0)

    tenfold = ours(LSEEK, lseeks(10 * EVENTS))
    compare("ten times the events, cost of each", tenfold.ns_each, "once", once.ns_each, "ns")
    compare("ten times the events, peak memory", tenfold.peak_rss_bytes / MB, "once",
            once.peak_rss_bytes / MB, "MB")
    report("missing in the unthrottled lseek runs", 11 * EVENTS - once.lines - tenfold.lines,
           "events")


if __name__ == "__main__":
    main()
