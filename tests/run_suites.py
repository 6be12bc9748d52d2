"""Runs the built test programs here and in guests, and sums up their journals. See scripts/test."""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

import sanitizer_reports

HOST_LIMIT_S = 25 * 60
GUEST_LIMIT_S = 40 * 60
SUITES_AT_ONCE = 2
BOOT_TRACE = "trace_event=initcall:initcall_level,sched:sched_process_exec"


@dataclass
class Suite:
    """One test program in one place: on this machine, or in a guest with these options."""

    place: str
    program: str
    guest: tuple[str, ...] = ()
    # Of the tests that match the pattern, only those whose suite's name starts like this, unless
    # another place has a longer prefix for them.
    prefix: str = ""
    pattern: str = "*"
    env: tuple[str, ...] = ()
    # In place of one prefix: any of these, whichever other places run them too.
    prefixes: tuple[str, ...] = ()
    # A pattern of tests to leave out.
    without: str = ""
    # In place of the usual limit on its time.
    limit_s: int = 0


def on_host(build: str) -> list[Suite]:
    return [Suite("unit", f"{build}/unit_tests"), Suite("host", f"{build}/integration_tests")]


def on_arm64(place: str, guest: tuple[str, ...], *prefixes: str) -> Suite:
    return Suite(place, "build-arm64/integration_tests", ("-A", "arm64", *guest),
                 env=("TRACERD_TEST_ARM64=1",), prefixes=prefixes)


# The Host* suites that depend on the architecture, which a guest runs in place of an arm64 host.
ARM64_HOST_SUITES = ("HostCalls", "HostNames", "HostRunningNames", "HostSampling", "HostStat",
                     "HostStrippedNames", "HostTraceEvents", "HostUnwindEvery", "HostUserLatency")

# The suites of the verbs that Linux 5.10 can serve.
OLD_KERNEL_SUITES = ("Access", "BothScopes", "Calls", "Descendants", "GuestContainer",
                     "GuestDescendants", "GuestHistory", "GuestKernelLatency", "GuestKernelText",
                     "GuestLabels", "GuestMemoryTest", "GuestPerfReaderTest", "GuestProbeLifecycle",
                     "GuestSamplingTest", "GuestSchedView", "GuestStat", "GuestTraceOutput",
                     "GuestTracing", "HttpScopes", "Labels", "MemoryTest", "Names",
                     "PerfReaderTest", "ProbeLifecycle", "ProbeValues", "ProfileReportTest",
                     "PythonCapture", "ReturnProbes", "SamplingTest", "SessionLife", "Stat",
                     "TraceEvents", "UserLatency", "WholeStacks")

# What each option of scripts/test runs.
FLAVOURS = {
    "plain": [
        # In this order, the two CPUs finish together.
        *on_host("build"),
        Suite("guest-manual", "build/integration_tests", ("-s", "-c", "1", "-a", BOOT_TRACE),
              "SystemdManual"),
        Suite("guest-systemd", "build/integration_tests", ("-s", "-a", BOOT_TRACE), "Systemd"),
        Suite("guest-hotplug", "build/integration_tests",
              ("-k", "6.1", "-c", "4,maxcpus=8", "-a", "possible_cpus=8"), "GuestHotplug"),
        Suite("guest-6.1", "build/integration_tests", ("-k", "6.1")),
        Suite("guest-6.12", "build/integration_tests", ("-k", "6.12")),
        Suite("guest-new-boot", "build/integration_tests", ("-k", "6.1"), "GuestNewBoot"),
    ],
    "asan": [
        *on_host("build-asan"),
        Suite("guest-6.12", "build-asan/integration_tests", ("-k", "6.12"),
              prefixes=("Guest", "Scopes")),
    ],
    # The package is made only of the plain build.
    "gcc": [Suite("unit", "build-gcc/unit_tests"),
            Suite("host", "build-gcc/integration_tests", without="HostPackage.*")],
    "slow": [
        Suite("host", "build/integration_tests", prefix="Release", env=("TRACERD_TEST_RELEASE=1",),
              without="*ReleasePackage*", limit_s=60 * 60),
        Suite("guest-2-cpus", "build/integration_tests", ("-c", "2"), "ReleaseGuest",
              env=("TRACERD_TEST_RELEASE=1",)),
        Suite("guest-32-cpus", "build/integration_tests", ("-c", "32", "-m", "6G"), "ReleaseGuest",
              env=("TRACERD_TEST_RELEASE=1",)),
    ],
    "package": [
        # These boot their own guests.
        Suite("host", "build/integration_tests", prefix="ReleasePackage",
              env=("TRACERD_TEST_RELEASE=1",), limit_s=90 * 60),
        Suite("guest-5.10", "build/integration_tests", ("-k", "5.10"), prefixes=OLD_KERNEL_SUITES),
    ],
    "tsan": [
        Suite("host", "build/integration_tests", env=("TRACERD_TEST_SANITIZED_DAEMON=build-tsan",)),
    ],
    "arm64": [
        Suite("cross", "build/integration_tests", prefix="Cross", env=("TRACERD_TEST_ARM64=1",)),
        Suite("arm64-6.12", "build-arm64/integration_tests", ("-A", "arm64")),
        on_arm64("arm64-host", (), *ARM64_HOST_SUITES),
        Suite("arm64-runtimes", "build-arm64/integration_tests", ("-A", "arm64"),
              "ReleaseEmulatedRuntimes", env=("TRACERD_TEST_RELEASE=1",)),
        Suite("arm64-unit", "build-arm64/unit_tests", ("-A", "arm64")),
        # QEMU's counters also count what the other CPUs do in their turns. Only here can an
        # interrupt follow any instruction, as the timer of `mem` needs.
        on_arm64("arm64-pmu", ("-k", "6.1", "-p", "-c", "1"), "GuestPmu", "HostMemory"),
        on_arm64("arm64-16k", ("-k", "6.12-16k"), "MemoryTest", "Names", "PerfReaderTest",
                 "SamplingTest", "TraceEvents", "UserLatency", "GuestLatencyMethod"),
    ],
}


@dataclass
class Result:
    place: str
    test: str
    state: str
    milliseconds: int = 0
    reason: str = ""


def read_journal(place: str, journal: Path) -> tuple[list[Result], bool]:
    """The results so far, and whether every test has run. See tests/rig/journal.h."""
    lines = journal.read_text(errors="replace").splitlines()
    results = {}
    for state, test, milliseconds, reason in (
            line.split("\t") for line in lines if line.count("\t") == 3):
        if state == "started":
            results[test] = Result(place, test, "failed", reason="crashed or hung")
        else:
            results[test] = Result(place, test, state, int(milliseconds), reason)
    return list(results.values()), "finished" in lines


def command_for(suite: Suite, folder: Path, limit_s: int) -> list[str]:
    out = Path("/out") if suite.guest else folder
    tests = ["env", f"TRACERD_TEST_JOURNAL={out}/journal", *sanitizer_reports.environment(out),
             *suite.env, suite.program, f"--gtest_filter={suite.pattern}"]
    if suite.guest:
        return ["tests/guest/run", *suite.guest, "-o", str(folder), "-t", str(limit_s), *tests]
    return ["timeout", "--foreground", "--signal=KILL", str(limit_s), *tests]


def run_suite(suite: Suite, logs: Path) -> list[Result]:
    """After a test that ends the program or its guest, starts again with the next test."""
    folder = logs / suite.place
    folder.mkdir()
    (folder / "journal").touch()
    sanitizer_reports.prepare(folder)
    start = time.monotonic()
    limit_s = suite.limit_s or (GUEST_LIMIT_S if suite.guest else HOST_LIMIT_S)
    results: list[Result] = []
    while True:
        left_s = int(start + limit_s - time.monotonic())
        with (folder / "log").open("ab") as log:
            status = subprocess.call(command_for(suite, folder, max(left_s, 1)),
                                     stdin=subprocess.DEVNULL, stdout=log, stderr=log)
        known = len(results)
        results, finished = read_journal(suite.place, folder / "journal")
        if finished or len(results) == known or time.monotonic() > start + limit_s - 1:
            break
    failed = [result for result in results if result.state == "failed"]
    report = f"{suite.place}: {len(results)} tests in {time.monotonic() - start:.0f} s\n"
    output = (folder / "log").read_text(errors="replace")
    report += "".join(output_of_test(output, result.test) for result in failed)
    if not finished or (status != 0 and not failed):
        reason = f"ended with status {status}" + ("" if finished else " before every test had run")
        results.append(Result(suite.place, suite.program, "failed", reason=reason))
        report += output[-8000:]
    print(report, end="", flush=True)
    return results


def lint_failures() -> list[Result]:
    """Waits for scripts/lint, which has been running beside the tests, and shows what it wrote."""
    output = sys.stdin.buffer.read().decode(errors="replace")
    print(output, end="")
    if re.search(r"^Linted \d+ files: clean\n\Z", output, re.MULTILINE):
        return []
    return [Result("host", "lint", "failed", reason="see above")]


def output_of_test(output: str, test: str) -> str:
    start = "[ RUN      ] "
    text = output.partition(f"{start}{test}\n")[2]
    text = text.partition(start)[0].partition("Note: Google Test filter")[0]
    return f"{start}{test}\n{text[:20000].rstrip()}\n"


def excluding(pattern: str, unwanted: str) -> str:
    return pattern + (":" if "-" in pattern else "-") + unwanted if unwanted else pattern


def narrowed(suite: Suite, pattern: str, suites: list[Suite]) -> Suite:
    """With the pattern that selects its tests, which is empty if it has none."""
    pattern = excluding(pattern, suite.without)
    if not suite.prefix and not suite.prefixes:
        return replace(suite, pattern=pattern)
    taken = tuple(other.prefix for other in suites
                  if suite.prefix and other.prefix.startswith(suite.prefix)
                  and other.prefix != suite.prefix)
    # A cross build cannot run here, and has the same tests as the native one.
    program = suite.program.replace("build-arm64/", "build/")
    listing = subprocess.check_output(
        [program, "--gtest_list_tests", f"--gtest_filter={pattern}"], text=True)
    group, tests = "", []
    for line in filter(str.strip, listing.splitlines()):
        if not line.startswith(" "):
            group = line.split()[0]
        elif any(part.startswith(suite.prefixes or suite.prefix) and not part.startswith(taken)
                 for part in group.split("/")):
            tests.append(group + line.split()[0])
    return replace(suite, pattern=":".join(tests))


def sanitizer_failures(logs: Path, build: Path) -> list[Result]:
    """Apart from the tests' own results, so that a test that passes does not hide one."""
    failures = []
    for folder in sorted(logs.iterdir()):
        for report in sanitizer_reports.collect(folder, build):
            print(f"--- {report.name} ({folder.name})\n{report.text}")
            failures.append(Result(folder.name, report.name, "failed", reason=report.summary))
    return failures


def summarise(results: list[Result]) -> None:
    print("\nSlowest:")
    for result in sorted(results, key=lambda result: -result.milliseconds)[:5]:
        print(f"  {result.milliseconds / 1000:5.1f} s  {result.test} ({result.place})")
    for state in ("skipped", "failed"):
        for result in results:
            if result.state == state:
                print(f"{state.upper()} {result.test} ({result.place}): {result.reason}")
    ran = {result.test for result in results if result.state != "skipped"}
    for test in sorted({result.test for result in results} - ran):
        print(f"GAP {test}: skipped everywhere, so what it covers is untested")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flavour", choices=FLAVOURS, default="plain")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--filter", default="*")
    parser.add_argument("--lint-from-stdin", action="store_true",
                        help="count the output of scripts/lint as one more result")
    options = parser.parse_args()
    os.chdir(Path(__file__).resolve().parent.parent)
    logs = Path(tempfile.mkdtemp(prefix="tracerd-test-logs."))
    # Every user's processes must be able to leave a sanitizer's report.
    logs.chmod(0o711)
    pattern = excluding(options.filter, "Host*:*/Host*.*" if options.quick else "")

    results = []
    flavour = FLAVOURS[options.flavour]
    suites = [narrowed(suite, pattern, flavour) for suite in flavour]
    # To the test program, an empty pattern means every test.
    suites = [suite for suite in suites if suite.pattern and not (suite.guest and options.quick)]
    # The other flavours' tests on the host are too slow, or too exact, to share it with a guest.
    alone = [suite for suite in suites if not suite.guest and options.flavour != "plain"]
    for suite in alone:
        results += run_suite(suite, logs)
    with ThreadPoolExecutor(SUITES_AT_ONCE) as pool:
        shared = [suite for suite in suites if suite not in alone]
        for more in pool.map(lambda suite: run_suite(suite, logs), shared):
            results += more
    results += sanitizer_failures(logs, Path(f"build-{options.flavour}"))
    if options.lint_from_stdin:
        results += lint_failures()

    summarise(results)
    passed, failed, skipped = (sum(result.state == state for result in results)
                               for state in ("passed", "failed", "skipped"))
    if failed:
        print(f"The full logs are in {logs}")
    else:
        shutil.rmtree(logs)
    print(f"{passed} passed, {failed} failed, {skipped} skipped")
    return 0 if passed and not failed else 1


if __name__ == "__main__":
    sys.exit(main())
