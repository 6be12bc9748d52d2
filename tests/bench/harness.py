"""What the benchmarks share: a daemon, the cost of a command, and one way to print figures."""

import contextlib
import ctypes
import os
import shutil
import signal
import socket
import statistics
import subprocess
import tempfile
import time
from bisect import bisect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BUILD = ROOT / "build"
TRACERCTL = BUILD / "tracerctl"
MB = 1_000_000
LSEEK = "syscalls:sys_enter_lseek"
SWITCH = "sched:sched_switch"
NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

Command = Sequence[str | Path]

# A shell starts a background job with SIGINT ignored. The peers would inherit that, and never stop.
signal.signal(signal.SIGINT, signal.default_int_handler)
# A run that is ended must not leave its tracefs instance on, which would slow every later run.
signal.signal(signal.SIGTERM, signal.default_int_handler)


def workload(name: str) -> Path:
    return BUILD / "workloads" / name


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="tracerd-bench.", dir="/tmp") as folder:
        os.chmod(folder, 0o1777)
        yield Path(folder)


def wait_until(condition: Callable[[], object], what: str, limit_s: float = 30) -> None:
    deadline = time.monotonic() + limit_s
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited {limit_s} s for {what}")
        time.sleep(0.005)


@dataclass
class Cost:
    """Of a process and the children that it waited for, which include a COMMAND that it ran."""

    wall_s: float
    cpu_s: float
    # Never below the 15 MB or so of this interpreter, which the kernel carries over the exec.
    peak_rss_bytes: int


class Job:
    """A command in the background, killed at the end of a `with` block if it still runs.

    Its stdout goes to a file descriptor, such as a pipe or an open file, or else nowhere.
    """

    def __init__(self, command: Command, stdout: int = subprocess.DEVNULL,
                 stdin: int = subprocess.DEVNULL) -> None:
        self._errors = tempfile.TemporaryFile("a+b")
        self._start = time.perf_counter()
        self.process = subprocess.Popen(command, stdin=stdin, stdout=stdout, stderr=self._errors)
        self.pid = self.process.pid

    def __enter__(self) -> "Job":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        self._errors.close()

    def stderr(self) -> str:
        return os.pread(self._errors.fileno(), 1 << 20, 0).decode(errors="replace")

    def wait(self, allowed: Sequence[int] = (0,)) -> Cost:
        _, status, usage = os.wait4(self.pid, 0)
        wall_s = time.perf_counter() - self._start
        self.process.returncode = os.waitstatus_to_exitcode(status)
        if self.process.returncode not in allowed:
            raise RuntimeError(
                f"{self.process.args!r} ended with {self.process.returncode}:\n{self.stderr()}")
        return Cost(wall_s, usage.ru_utime + usage.ru_stime, usage.ru_maxrss * 1024)

    def stop(self, how: signal.Signals = signal.SIGINT) -> Cost:
        os.kill(self.pid, how)
        return self.wait(allowed=(0, -how, 128 + how))


def run(command: Command, stdout: int = subprocess.DEVNULL) -> Cost:
    with Job(command, stdout) as job:
        return job.wait()


def median_of(runs: int, measure: Callable[[], float]) -> float:
    return statistics.median(measure() for _ in range(runs))


def median_ms(runs: int, command: Command) -> float:
    return median_of(runs, lambda: run(command).wall_s * 1e3)


def output(command: Command) -> str:
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def family(pid: int) -> list[int]:
    """A process and its living descendants."""
    children: list[int] = []
    for file in Path(f"/proc/{pid}/task").glob("*/children"):
        # A thread can end between the listing and the read.
        with contextlib.suppress(FileNotFoundError, ProcessLookupError):
            children += map(int, file.read_text().split())
    return [pid] + [member for child in children for member in family(child)]


def status_number(status: Path, key: str) -> int:
    """A number from a status file under /proc, or 0 if it has no such key."""
    return int((status.read_text().partition(f"\n{key}:")[2] or "0").split()[0])


def cpu_seconds(pid: int) -> float:
    """Used so far by a process and its descendants, living or not."""
    total = 0.0
    for member in family(pid):
        # The clock that clock_getcpuclockid(3) names; /proc counts only in ticks.
        total += time.clock_gettime(~member << 3 | 2)
        fields = Path(f"/proc/{member}/stat").read_text().rpartition(")")[2].split()
        total += (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")
    return total


def rss_bytes(pid: int, peak: bool = False) -> int:
    """Of a process and its living descendants."""
    key = "VmHWM" if peak else "VmRSS"
    return 1024 * sum(status_number(Path(f"/proc/{member}/status"), key) for member in family(pid))


class Daemon:
    """`with Daemon() as daemon`: the built tracerd, or that in `prefix`, on a socket of its own."""

    def __init__(self, config: str = "", prefix: Path | None = None) -> None:
        self._config = config
        self._tracerd = prefix / "sbin/tracerd" if prefix else BUILD / "tracerd"
        self._tracerctl = prefix / "bin/tracerctl" if prefix else TRACERCTL

    def __enter__(self) -> "Daemon":
        with contextlib.ExitStack() as stack:
            self.folder = stack.enter_context(temporary_folder())
            self.socket = self.folder / "tracerd.sock"
            command: list[str | Path] = ["env", f"STATE_DIRECTORY={self.folder}/state",
                                         self._tracerd, "--socket", self.socket]
            if self._config:
                (self.folder / "tracerd.toml").write_text(self._config)
                command += ["--config", self.folder / "tracerd.toml"]
            self._job = stack.enter_context(Job(command))
            self.pid = self._job.pid
            wait_until(self._accepts, "tracerd to listen")
            stack.callback(self._job.stop, signal.SIGTERM)
            self._cleanup = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    def _accepts(self) -> bool:
        if self._job.process.poll() is not None:
            raise RuntimeError(f"tracerd did not start:\n{self._job.stderr()}")
        with socket.socket(socket.AF_UNIX) as client:
            return client.connect_ex(str(self.socket)) == 0

    def ctl(self, *args: str | Path) -> Command:
        """A tracerctl command line, for `run` or `Job`."""
        return [self._tracerctl, "--socket", self.socket, *args]

    def log(self) -> str:
        return self._job.stderr()

    def cpu_seconds(self) -> float:
        return cpu_seconds(self.pid)

    def rss_bytes(self, peak: bool = False) -> int:
        return rss_bytes(self.pid, peak)


def remote_config(keys: Path) -> str:
    """A `[remote]` table for loopback. Its keys, and those of the client "admin", go in `keys`."""
    run([ROOT / "scripts/make-certs", keys, "127.0.0.1", "admin"])
    return f"""
        [remote]
        listen = "127.0.0.1:0"
        cert = "{keys}/127.0.0.1.pem"
        key = "{keys}/127.0.0.1.key"
        ca = "{keys}/ca.pem"
        identities = [{{name = "admin", scope = "host"}}]"""


@contextlib.contextmanager
def tracefs_instance() -> Iterator[Path]:
    """A new instance for a peer to read, under a mount of tracefs that nobody else sees."""
    libc = ctypes.CDLL(None, use_errno=True)
    cloexec, create = 1, 6
    context = libc.fsopen(b"tracefs", cloexec)
    libc.fsconfig(context, create, None, None, 0)
    mount = libc.fsmount(context, cloexec, 0)
    if mount < 0:
        raise OSError(ctypes.get_errno(), "cannot mount tracefs")
    os.close(context)
    instance = Path(f"/proc/{os.getpid()}/fd/{mount}/instances/bench-{os.getpid()}")
    instance.mkdir()
    try:
        yield instance
    finally:
        instance.rmdir()
        os.close(mount)


def installed(program: str) -> bool:
    """Says so if a peer is missing."""
    found = shutil.which(program) is not None
    if not found:
        print(f"{program} is not installed, so nothing is compared with it")
    return found


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def _verdict(value: float, at_most: float | None) -> str:
    if at_most is None:
        return ""
    return f"  (target {at_most:.3g}: {'met' if value <= at_most else 'MISSED'})"


def report(what: str, value: float, unit: str, at_most: float | None = None) -> None:
    print(f"{what:<48} {_amount(value, unit)}{_verdict(value, at_most)}")


def compare(what: str, ours: float, peer: str, theirs: float, unit: str,
            at_most: float | None = None) -> None:
    """Prints two costs and their ratio; `at_most` is the target for ours / theirs."""
    ratio = ours / theirs
    print(f"{what:<48} {_amount(ours, unit)}; {peer} {_amount(theirs, unit)}; "
          f"ratio {ratio:.3g}{_verdict(ratio, at_most)}")


def report_slowdown(command: Command) -> None:
    """Of a program that prints the monotonic clock's nanoseconds after each equal round of work.

    A virtual CPU's speed drifts by several percent within seconds. So one profile is paused and
    resumed in short turns, and each turn is compared with the paused one before it.
    """
    pairs, turn_s, warm_up_s = 100, 0.1, 3
    with Daemon() as daemon:
        ticks = daemon.folder / "ticks"
        turns = []
        with ticks.open("wb") as file, Job(command, file.fileno()) as target:
            run(daemon.ctl("profile", "-F", "99", "--detach", "turns", "-p", str(target.pid)))
            time.sleep(warm_up_s)
            for action in ("pause", "resume") * pairs:
                run(daemon.ctl("session", action, "turns"))
                start_ns = time.monotonic_ns()
                time.sleep(turn_s)
                turns.append((start_ns, time.monotonic_ns()))
        ends_ns = [int(line) for line in ticks.read_text().split()]
    inside = [ends_ns[bisect(ends_ns, start):bisect(ends_ns, stop)] for start, stop in turns]
    round_ns = [(ends[-1] - ends[0]) / (len(ends) - 1) for ends in inside]
    ratio = statistics.median(on / off for off, on in zip(round_ns[::2], round_ns[1::2]))
    report("the target's slowdown at 99 Hz", 100 * (ratio - 1), "%", at_most=1)
