"""Sizes that real hosts have: a very large program, many sessions at once, and many keys."""

import contextlib
import json
import os
import shutil
import subprocess
import time
from pathlib import Path

from harness import (LSEEK, MB, NOBODY, TRACERCTL, Command, Daemon, Job, family, report, run,
                     status_number, temporary_folder, wait_until, workload)

UNITS = 150
SESSIONS = 50
VALUES = 10_000_000

# Each copy of it has 2.7 MB of DWARF.
UNIT = r"""
#include <filesystem>
#include <future>
#include <map>
#include <random>
#include <regex>
#include <sstream>
#include <unordered_map>
extern "C" long unit(long rounds) {
  const std::regex narrow("(x|y)*z[0-9]+");
  const std::wregex wide(L"a+b");
  std::map<std::string, long> ordered;
  std::unordered_map<long, std::string> hashed;
  std::mt19937 random(rounds);
  long matches = 0;
  for (long i = 0; i < rounds; ++i) {
    std::ostringstream text;
    text << "xyxyz" << random();
    matches += std::regex_match(text.str(), narrow) + std::regex_search(L"aab", wide);
    hashed[ordered[text.str()] = i] = text.str();
  }
  return matches + ordered.size();
}
"""


def build_big_program(folder: Path) -> Path:
    """It runs all of its units in turn, for ever. Linking copies is far quicker than compiling."""
    def tool(*words: str, source: str = "") -> None:
        subprocess.run(words, input=source, text=True, cwd=folder, check=True)

    names = [f"unit{number}" for number in range(UNITS)]
    tool("g++", "-xc++", "-O2", "-g", "-c", "-", "-o", "a.o", source=UNIT)
    tool("ld", "-r", "--force-group-allocation", "a.o", "-o", "b.o")
    tool("objcopy", "-G", "unit", "b.o")
    for name in names:
        tool("objcopy", f"--redefine-sym=unit={name}", "b.o", f"{name}.o")
    calls = "".join(f"long {name}(long); {name}(200);" for name in names)
    tool("gcc", "-xc", "-c", "-", "-o", "main.o", source=f"int main() {{ for (;;) {{ {calls} }} }}")
    tool("g++", "main.o", *(f"{name}.o" for name in names), "-Wl,-z,muldefs", "-o", "big")
    return folder / "big"


def profile_big_program(daemon: Daemon, program: Path, seconds: int, what: str) -> None:
    out = daemon.folder / "out.tracer"
    helper_bytes: dict[int, int] = {}
    with Job([program]) as target, Job(daemon.ctl("profile", "--duration", f"{seconds}s", "-o", out,
                                                  "-p", str(target.pid))) as client:
        while not os.waitid(os.P_PID, client.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            for helper in family(daemon.pid)[1:]:
                with contextlib.suppress(OSError):
                    peak_bytes = 1024 * status_number(Path(f"/proc/{helper}/status"), "VmHWM")
                    helper_bytes[helper] = max(helper_bytes.get(helper, 0), peak_bytes)
            time.sleep(0.02)
        wall_s = client.wait().wall_s
    lines = subprocess.check_output([TRACERCTL, "report", out, "--format=json", "--view=images"],
                                    stderr=subprocess.DEVNULL).splitlines()
    totals = json.loads(lines[-1])["totals"][0]
    report(f"{what}: shed, of {totals['samples']:,}", totals.get("shed_stacks", 0), "stacks", 0)
    report("  time beyond the duration", wall_s - seconds, "s", at_most=1)
    report("  the helpers' peak memory", sum(helper_bytes.values()) / MB, "MB", at_most=200)
    wait_until(lambda: len(family(daemon.pid)) == 1, "the symbol helper to end")


def big_program() -> None:
    with temporary_folder() as folder:
        program = build_big_program(folder)
        name = f"a program of {program.stat().st_size / MB:.0f} MB"
        with Daemon() as daemon:
            profile_big_program(daemon, program, 3, f"{name}, 3 s")
            profile_big_program(daemon, program, 3, "again, with its index kept")
        with Daemon() as daemon:
            profile_big_program(daemon, program, 30, f"{name}, 30 s")
        subprocess.run(["objcopy", "--compress-debug-sections=zlib", program], check=True)
        with Daemon() as daemon:
            profile_big_program(daemon, program, 3, "with compressed DWARF, 3 s")


def many_sessions() -> None:
    count: Command = ["trace", "-e", LSEEK, "--view", "count", "--"]
    with Daemon() as daemon, contextlib.ExitStack() as stack:
        other = [*NOBODY, shutil.copy(TRACERCTL, daemon.folder), "--socket", daemon.socket, *count,
                 "true"]
        start = time.monotonic()
        jobs = [stack.enter_context(Job(daemon.ctl(*count, "sleep", "1"))) for _ in range(SESSIONS)]
        time.sleep(0.5)
        other_s = run(other).wall_s
        for job in jobs:
            job.wait()
        report(f"{SESSIONS} one-second traces at once", time.monotonic() - start, "s", at_most=4)
        report("  another user's trace of `true` among them", other_s, "s")
        report("  and just after them", run(other).wall_s, "s")


def many_keys() -> None:
    with Daemon() as daemon:
        for values in (VALUES // 10, VALUES):
            out = daemon.folder / "out.tracer"
            run(daemon.ctl("trace", "-e", LSEEK, "-o", out, "--", workload("lseek_loop"),
                           str(values)))
            cost = run([TRACERCTL, "report", out, "--view=count", "--by=offset", "--limit=3"])
            report(f"counting {values:,} different values", cost.peak_rss_bytes / MB, "MB")
            report("  CPU", cost.cpu_s, "s")


if __name__ == "__main__":
    # First, since a command's peak memory counts that of this interpreter.
    many_keys()
    many_sessions()
    big_program()
