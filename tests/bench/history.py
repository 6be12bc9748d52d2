"""What the history on disk costs on pgbench and a Python service, and how quickly it answers.

usage: history.py [cost [SECONDS] | churn [SECONDS] | week [FULL_HOURS]]
The daemon is kept to a cgroup that this makes, and so samples nothing else.
"""

import contextlib
import json
import os
import random
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import postgres
from harness import (BUILD, MB, NOBODY, Command, Daemon, Job, median_ms, output, report, run,
                     temporary_folder, wait_until)

DAY_S = 86400
SERVICE = """
import http.server, json, threading, urllib.request
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        body = json.dumps(sorted(({"id": n * 7919 % 251, "name": str(n)} for n in range(200)),
                                 key=lambda item: item["id"]), indent=1).encode()
        self.send_response(200)
        self.end_headers()
        self.wfile.write(body)
    def log_message(self, *_):
        pass
server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever).start()
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
while True:
    json.load(opener.open(f"http://127.0.0.1:{server.server_port}/"))
"""


@contextlib.contextmanager
def own_slice() -> Iterator[Path]:
    mount = output(["findmnt", "-nt", "cgroup2", "-o", "TARGET"]).split()[0]
    root = Path(mount) / f"tracerd_bench_{os.getpid()}.slice"
    root.mkdir()
    try:
        yield root
    finally:
        (root / "cgroup.kill").write_text("1")
        wait_until(lambda: "populated 0" in (root / "cgroup.events").read_text(), "its processes")
        for folder in [*root.glob("*.service"), root]:
            folder.rmdir()


def in_unit(root: Path, unit: str, command: Command) -> Command:
    (root / unit).mkdir(exist_ok=True)
    return ["sh", "-c", f'echo $$ >{root / unit}/cgroup.procs; exec "$@"', "sh", *NOBODY, *command]


def config(state: Path, root: Path, keys: str = "") -> str:
    return (f'state_directory = "{state}"\n[history]\nenabled = true\n'
            f'target.cgroup = "{root}"\n{keys}')


def disk_bytes(state: Path) -> int:
    return sum(file.stat().st_size for file in state.glob("history/*/*"))


def busy_seconds(root: Path) -> float:
    return int((root / "cpu.stat").read_text().split()[1]) / 1e6


def cost(seconds: int = 900) -> None:
    """A file lasts 900 s and starts by naming its frames, so a shorter run overstates the disk."""
    with temporary_folder() as folder, own_slice() as root, contextlib.ExitStack() as jobs:
        jobs.enter_context(
            postgres.server(folder, lambda words: in_unit(root, "postgres.service", words)))
        pgbench = postgres.pgbench(folder, "-c", "4", "-T", "100000")
        jobs.enter_context(Job(in_unit(root, "pgbench.service", pgbench)))
        jobs.enter_context(Job(in_unit(root, "shop.service", ["/usr/bin/python3", "-c", SERVICE])))
        with Daemon(config(folder, root)) as daemon:
            # It reads each binary's tables once.
            time.sleep(30)
            cpu_s, busy_s = daemon.cpu_seconds(), busy_seconds(root)
            time.sleep(seconds - 30)
            cpu_s, busy_s = daemon.cpu_seconds() - cpu_s, busy_seconds(root) - busy_s
            report("busy CPUs", busy_s / (seconds - 30), "CPUs")
            report("CPU, of the busy CPUs", 100 * cpu_s / busy_s, "%", at_most=0.2)
            report("resident, daemon and helpers", daemon.rss_bytes() / MB, "MB", at_most=80)
            core_days = busy_s * seconds / (seconds - 30) / DAY_S
        # The last file is packed as the daemon stops, as each is when it ends.
        report("disk, for a busy core and a day", disk_bytes(folder) / MB / core_days, "MB",
               at_most=13)


def churn(seconds: int = 3600) -> None:
    loop = "while :; do /bin/true; /usr/bin/python3 -Sc pass; ls / | wc -l; sleep 0.01; done"
    with temporary_folder() as folder, own_slice() as root, \
            Daemon(config(folder, root)) as daemon, \
            Job(in_unit(root, "churn.service", ["sh", "-c", loop])):
        for quarter in range(1, 5):
            time.sleep(seconds / 4)
            when = f"after {quarter * seconds // 4} s of churn"
            report(f"resident {when}", daemon.rss_bytes() / MB, "MB", at_most=80)
            report(f"the daemon's fds {when}", len(os.listdir(f"/proc/{daemon.pid}/fd")), "fds")
        usage = output(daemon.ctl("history", "--show", "usage", "--format", "json")).splitlines()
        report("programs started", sum(json.loads(row).get("starts", 0) for row in usage), "execs")


def queries(state: Path, end_s: int, full_hours: int) -> None:
    with own_slice() as root, Daemon(config(state, root, 'keep = "8d"\ndisk = "20G"')) as daemon:
        def window(since_s: int, length_s: int, *args: str | Path) -> Command:
            return daemon.ctl("history", "--since", f"@{since_s}", "--until",
                              f"@{since_s + length_s}", *args)

        starts = random.Random(1).sample(range(end_s - 3600 * full_hours, end_s - 300), 9)
        stacks = len(output(window(starts[0], 300, "--format", "folded")).splitlines())
        report("distinct stacks in five minutes", stacks, "stacks")
        report("five minutes, the slowest of nine",
               max(median_ms(3, window(start, 300)) for start in starts), "ms", at_most=200)
        day = window(end_s - DAY_S - 1234, DAY_S, "-o", daemon.folder / "day.html")
        report("a day's flame graph", median_ms(3, day), "ms", at_most=2000)
        report("the week's timeline", median_ms(3, daemon.ctl("history")), "ms", at_most=500)


def week(full_hours: int = 25) -> None:
    """Each hour that has every sample takes about a minute to generate."""
    if not (BUILD / "history_week").exists():
        subprocess.run(["cmake", "--build", BUILD, "-t", "history_week"], check=True,
                       stdout=sys.stderr)
    with temporary_folder() as state:
        if shutil.disk_usage(state).free < 4000 * MB:
            sys.exit("the generated week needs 4 GB of disk")
        end_s = int(time.time())
        run([BUILD / "history_week", state / "history/history", str(end_s), "7", str(full_hours)])
        queries(state, end_s, full_hours)


def main() -> None:
    parts = sys.argv[1:2] or ["week", "cost", "churn"]
    numbers = [int(word) for word in sys.argv[2:]]
    if "week" in parts:
        week(*numbers)
    if "cost" in parts:
        cost(*numbers)
    if "churn" in parts:
        churn(*numbers)


if __name__ == "__main__":
    main()
