"""One command over 100 daemons, a scrape of 10,000 series, and 50 subscribers on one session."""

import contextlib
import json
import re
import subprocess
import time
import urllib.request

from harness import (LSEEK, TRACERCTL, Command, Daemon, Job, compare, median_of, output,
                     remote_config, report, run, temporary_folder, wait_until, workload)


def address(daemon: Daemon, what: str) -> str:
    pattern = re.compile(what + r" on port (\d+)")
    wait_until(lambda: pattern.search(daemon.log()), f"the {what} port")
    return f"127.0.0.1:{pattern.findall(daemon.log())[0]}"


def many_hosts(count: int) -> None:
    with temporary_folder() as keys, Job(["sleep", "600"]) as target, \
            contextlib.ExitStack() as stack:
        config = f"""
            sessions = [{{name = "app", target.pids = {target.pid}, sources.counters = {{}}}}]
            {remote_config(keys)}"""
        hosts = [address(stack.enter_context(Daemon(config)), "TLS") for _ in range(count)]

        def command(some: list[str]) -> Command:
            return [TRACERCTL, "--host", ",".join(some), "--tls-ca", keys / "ca.pem", "--tls-cert",
                    keys / "admin.pem", "--tls-key", keys / "admin.key",
                    "session", "snapshot", "app", "--format", "json"]

        answered = output(command(hosts)).count('"type":"summary"')
        together = median_of(3, lambda: run(command(hosts)).wall_s)
        in_turn = sum(run(command([host])).wall_s for host in hosts)
        compare(f"counters of {answered} hosts, in one command", together * 1e3, "one by one",
                in_turn * 1e3, "ms")


def scrape(series: int) -> None:
    events = ", ".join(f'"software/config=2,name=e{number}/"' for number in range(series // 20))
    with Job(["sleep", "600"]) as target:
        config = 'http.listen = "127.0.0.1:0"\n' + "".join(f"""
            [[sessions]]
            name = "s{number}"
            publish = true
            keep = "1M"
            target.pids = {target.pid}
            sources.counters.events = [{events}]\n""" for number in range(20))
        with Daemon(config) as daemon:
            url = f"http://{address(daemon, 'HTTP')}/metrics"
            opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

            def lines() -> int:
                return int(opener.open(url).read().count(b"\ntracerd_"))

            def milliseconds() -> float:
                start = time.perf_counter()
                lines()
                return (time.perf_counter() - start) * 1e3

            wait_until(lambda: lines() >= series, "the series")
            report(f"a scrape of {lines():,} series", median_of(11, milliseconds), "ms",
                   at_most=100)


def subscribers(count: int, events: int) -> float:
    """The daemon's CPU time for each event."""
    command: Command = ["env", "WORKLOAD_GATE=1", workload("lseek_loop"), str(events)]
    with Daemon() as daemon, Job(command, stdin=subprocess.PIPE) as target, \
            contextlib.ExitStack() as stack:
        run(daemon.ctl("trace", "-e", LSEEK, "-p", str(target.pid), "--buffer-size", "64M",
                       "--detach", "shared"))

        def session() -> dict[str, int]:
            return dict(json.loads(output(daemon.ctl("session", "list", "--format", "json"))))

        files = [daemon.folder / f"{number}.tracer" for number in range(count)]
        jobs = [stack.enter_context(Job(daemon.ctl("session", "attach", "shared", "-o", file)))
                for file in files]
        wait_until(lambda: session()["subscribers"] == count, "the subscribers")
        before = daemon.cpu_seconds()
        assert target.process.stdin
        target.process.stdin.close()
        for job in jobs:
            job.wait()
        used = daemon.cpu_seconds() - before
        whole = sum(f'"delivered":{events},' in output(
            [TRACERCTL, "report", file, "--view", "count", "--format", "json"]) for file in files)
        print(f"{whole} of {count} subscribers got every event; "
              f"the daemon read {session()['rows']:,} from the kernel")
    return used / events * 1e9


def main() -> None:
    many_hosts(100)
    scrape(10_000)
    compare("daemon CPU an event, 50 subscribers", subscribers(50, 1_000_000),
            "50 times one subscriber", 50 * subscribers(1, 1_000_000), "ns")


if __name__ == "__main__":
    main()
