"""Gathers what sanitizers report, from every process of a test run. See tests/rig/sanitizers.h."""

import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

FOLDER = "sanitizers"
LONGEST_TEXT = 12000


@dataclass
class Report:
    # The test, the program and its pid.
    name: str
    summary: str
    text: str


def prepare(logs: Path) -> None:
    (logs / FOLDER).mkdir()
    logs.chmod(0o711)
    (logs / FOLDER).chmod(0o1733)


def environment(logs: Path) -> list[str]:
    """The path comes last, because the rig adds the name of the running test to it."""
    return [f"{sanitizer}_OPTIONS=log_exe_name=1:log_path={logs / FOLDER}/report"
            for sanitizer in ("ASAN", "UBSAN", "TSAN")]


def with_names(text: str, build: Path) -> str:
    """Names the bare frames of our programs: in its sandbox the helper cannot run a symbolizer."""
    def name(frame: re.Match[str]) -> str:
        lines = subprocess.run(["addr2line", "-Cfp", "-e", build / frame[2], frame[3]], text=True,
                               stdout=subprocess.PIPE, stderr=subprocess.DEVNULL).stdout
        return f"{frame[1]} {lines.strip()}" if lines else frame[0]

    return re.sub(r"(#\d+ 0x\w+) +\(\S*/(tracer[\w-]+)\+(0x\w+)\).*", name, text)


def collect(logs: Path, build: Path) -> list[Report]:
    """An empty file is no report: the symbol helper opens its own before entering its sandbox."""
    reports = []
    for file in sorted((logs / FOLDER).iterdir()):
        if text := file.read_text(errors="replace").strip():
            summary = re.search(r"^SUMMARY: (.*)", text, re.MULTILINE)
            reports.append(Report(file.name, summary[1] if summary else text.splitlines()[0],
                                  with_names(text[:LONGEST_TEXT], build)))
    return reports
